//! A convolution that runs the map after it on each block of its result, while that is in cache.

use smallvec::SmallVec;
use unjit_kernels::gemm::Epilogue;

use super::{PackedLayer, float32};
use crate::backend::Kernel;
use crate::cpu::dense::image;
use crate::cpu::map::MapEpilogue;
use crate::expr::Expression;
use crate::{Buffer, Context, Result, Value};

pub(super) struct MappedLayer {
    packed: PackedLayer,
    map: MapEpilogue,
}

impl MappedLayer {
    pub fn new(packed: PackedLayer, map: &Expression, operands: usize) -> Option<Self> {
        Some(Self { packed, map: MapEpilogue::new(map, operands)? })
    }
}

impl Kernel for MappedLayer {
    fn run(&self, cx: &Context, arguments: &[&Value]) -> Result<Option<Value>> {
        let Some(x) = float32(arguments[0]) else { return Ok(None) };
        let Some(shape) = self.packed.layer.shape(x.sizes()) else { return Ok(None) };
        let mut operands = SmallVec::<[&[f32]; 4]>::new();
        for &operand in &arguments[1..] {
            match float32(operand) {
                Some(operand) if *operand.sizes() == *shape.sizes && operand.is_channels_last() => {
                    operands.push(operand.elements()?);
                }
                _ => return Ok(None),
            }
        }

        let finish = |start: usize, run: &mut [f32]| {
            let operands: SmallVec<[_; 4]> = operands.iter().map(|operand| &operand[start..][..run.len()]).collect();
            self.map.run(run, &operands);
        };
        let epilogue = Epilogue { finish: Some(&finish), ..self.packed.epilogue(None)? };
        let mut out = Buffer::new(&shape.sizes)?;
        self.packed.convolve_into(cx, x, &epilogue, &shape, &mut out, shape.sizes[1])?;
        Ok(Some(image(out, &shape.sizes)?.into()))
    }
}
