//! A pointwise convolution that multiplies its input by a squeeze-and-excitation's gates as it reads it.

use super::{PackedLayer, float32};
use crate::backend::Kernel;
use crate::cpu::dense::{image, pixels};
use crate::{Buffer, Context, Result, Tensor, Value};

pub(super) struct GatedLayer(pub PackedLayer);

/// Whether `gates` has one pixel for each image of `x`.
fn is_gate(gates: &Tensor, x: &Tensor) -> bool {
    gates.rank() == x.rank() && gates.sizes()[..2] == x.sizes()[..2] && gates.sizes()[2..].iter().all(|&size| size == 1)
}

impl Kernel for GatedLayer {
    fn run(&self, cx: &Context, arguments: &[&Value]) -> Result<Option<Value>> {
        let (packed, residual) = (&self.0, arguments.get(2).copied());
        let (Some(first), Some(second)) = (float32(arguments[0]), float32(arguments[1])) else { return Ok(None) };
        let (x, gates) = if first.numel() >= second.numel() { (first, second) } else { (second, first) };
        let Some(shape) = packed.layer.shape(x.sizes()) else { return Ok(None) };
        if !is_gate(gates, x) || !PackedLayer::can_add(residual, &shape.sizes) {
            return Ok(None);
        }

        let (x, gates, residual) = (packed.cpu.as_pixels(x)?, packed.cpu.as_pixels(gates)?, packed.residual(residual)?);
        let (Some(input), Some(gates)) = (pixels(&x), pixels(&gates)) else { return Ok(None) };
        let mut out = Buffer::new(&shape.sizes)?;
        packed.filter(cx)?.convolve_gated(cx.threads, input, gates, &mut out, &packed.epilogue(residual.as_ref())?);
        cx.count_flops(shape.flops(packed.layer.weight.numel()));
        Ok(Some(image(out, &shape.sizes)?.into()))
    }
}
