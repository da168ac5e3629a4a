//! A convolution that runs the `Map` after it on each block of its result, while that is in cache.

use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;
use unjit_cpu::gemm::Epilogue;

use super::{Layer, Replay, float32};
use crate::fuse::map::MapStep;
use crate::fuse::{At, Editor};
use crate::host::dense::image;
use crate::host::map::MapEpilogue;
use crate::ir::{Fused, Op};
use crate::map::{Expression, Map, Term};
use crate::ops::Args;
use crate::{Buffer, Context, Result, Tensor, Value};

/// Its arguments are the convolution's input, and then the map's other operands.
struct Mapped {
    layer: Arc<Layer>,
    /// Operand 0 is the convolution's result.
    map: Map,
    epilogue: MapEpilogue,
    replay: Replay,
}

pub(in crate::fuse) fn fuse_map_epilogue(e: &mut Editor, at: At) -> Result<()> {
    let Some(layer) = Layer::free_at(e, at).filter(|layer| !layer.has_residual) else { return Ok(()) };
    let user =
        e.only_user(e.output(at)).filter(|&user| e.use_count(e.output(at)) == 1 && !e.is_observed(e.output(user)));
    let Some((user, step)) = user.and_then(|user| Some((user, e.node(user).op.as_fused::<MapStep>()?))) else {
        return Ok(());
    };
    let mut inputs = e.node(user).inputs.clone();
    let Some(own) = inputs.iter().position(|&input| input == e.output(at)) else { return Ok(()) };

    let mut expression = Expression::default();
    let mut operands: Vec<_> = (0..inputs.len()).map(|operand| expression.push(Term::Operand(operand))).collect();
    operands.swap(0, own);
    inputs.swap(0, own);
    expression.append(step.map.expression(), &operands);
    inputs[0] = e.node(at).inputs[0];
    let map = Map::new(expression);
    if let Some((epilogue, replay)) = MapEpilogue::new(&map, inputs.len()).zip(Replay::record(e, &[at, user], &inputs))
    {
        e.replace(user, Op::Fused(Arc::new(Mapped { layer, map, epilogue, replay })), inputs);
        e.attribute_to(user, at);
    }
    Ok(())
}

impl Mapped {
    fn run_together(&self, cx: &Context, values: &[&Value]) -> Result<Option<Tensor>> {
        let layer = &self.layer;
        let Some((x, shape)) = layer.input(values).and_then(|x| Some((x, layer.shape(x.sizes())?))) else {
            return Ok(None);
        };
        let alike = |value: &&'_ Value| {
            float32(value).is_some_and(|other| other.sizes() == &shape.sizes[..] && other.is_channels_last())
        };
        if !values[1..].iter().all(alike) {
            return Ok(None);
        }
        let others = values[1..].iter().filter_map(|value| value.as_tensor()).map(Tensor::elements);
        let others = others.collect::<Result<SmallVec<[&[f32]; 4]>>>()?;
        let finish = |start: usize, run: &mut [f32]| {
            let others: SmallVec<[_; 4]> = others.iter().map(|other| &other[start..][..run.len()]).collect();
            self.epilogue.run(run, &others);
        };
        let (epilogue, mut out) =
            (Epilogue { finish: Some(&finish), ..layer.epilogue(None) }, Buffer::new(&shape.sizes)?);
        layer.convolve_into(cx, x, &epilogue, &shape, &mut out, shape.sizes[1])?;
        image(out, &shape.sizes).map(Some)
    }
}

impl Fused for Mapped {
    fn run(&self, cx: &Context, args: Args) -> Result<Value> {
        self.run_together(cx, args.values)?.map_or_else(|| self.replay.run(cx, args.values), |result| Ok(result.into()))
    }

    fn changes_layout(&self) -> bool {
        true
    }
}

impl fmt::Display for Mapped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}+map[{}]", self.layer, self.map.expression())
    }
}
