//! Convolutions that write straight into their channels of a concatenation.

use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;
use unjit_graph::ops::ArrangeOp;

use super::{Layer, Replay, float32, host};
use crate::fuse::{At, Editor};
use crate::host::dense::{image, pixels};
use crate::ir::{Fused, Op};
use crate::ops::Args;
use crate::{Buffer, Context, Dims, Result, Tensor, Value};

/// It has an argument for each part: the input of that part's layer, or else the part itself.
struct Concat {
    layers: Vec<Option<Arc<Layer>>>,
    replay: Replay,
}

pub(in crate::fuse) fn fuse_concat(e: &mut Editor, at: At) -> Result<()> {
    let Some([list, dim]) = e.inputs_of(at, ArrangeOp::Concat) else { return Ok(()) };
    let made = e.producer(list).filter(|&made| matches!(e.node(made).op, Op::MakeList) && e.use_count(list) == 1);
    let Some(made) = made.filter(|_| e.get::<i64>(dim) == Some(1) && !e.is_observed(e.output(at))) else {
        return Ok(());
    };
    let (mut nodes, mut layers, mut inputs) = (Vec::new(), Vec::new(), Vec::new());
    for &part in &e.node(made).inputs {
        let producer = e.producer(part).filter(|_| e.use_count(part) == 1);
        let (producer, layer) =
            producer.and_then(|at| Some((at, Layer::free_at(e, at).filter(|layer| !layer.has_residual)?))).unzip();
        inputs.push(producer.map_or(part, |producer| e.node(producer).inputs[0]));
        nodes.extend(producer);
        layers.push(layer);
    }
    if !nodes.is_empty()
        && let Some(replay) = Replay::record(e, &[&nodes[..], &[made, at]].concat(), &inputs)
    {
        e.replace(at, Op::Fused(Arc::new(Concat { layers, replay })), inputs);
    }
    Ok(())
}

impl Concat {
    fn run_in_place(&self, cx: &Context, values: &[&Value]) -> Result<Option<Tensor>> {
        let (mut parts, mut sizes) = (SmallVec::<[_; 4]>::new(), Dims::new());
        for (layer, &value) in self.layers.iter().zip(values) {
            let part = match layer {
                Some(layer) => layer.input(&[value]).and_then(|x| Some((x, Some((layer, layer.shape(x.sizes())?))))),
                None => float32(value).filter(|x| x.rank() > 1 && x.numel() > 0).map(|x| (x, None)),
            };
            let Some((x, convolution)) = part else { return Ok(None) };
            let own = convolution.as_ref().map_or(x.sizes(), |(_, shape)| &shape.sizes);
            if parts.is_empty() {
                sizes = own.into();
            } else if own[0] == sizes[0] && own[2..] == sizes[2..] {
                sizes[1] = sizes[1].saturating_add(own[1]);
            } else {
                return Ok(None);
            }
            parts.push((x, own[1], convolution));
        }
        let (mut out, mut first) = (Buffer::new(&sizes)?, 0);
        for (x, channels, convolution) in parts {
            match convolution {
                Some((layer, shape)) => {
                    layer.convolve_into(cx, x, &layer.epilogue(None), &shape, &mut out[first..], sizes[1])?
                }
                None => {
                    let x = host(cx).as_pixels(x)?;
                    let Some(part) = pixels(&x) else { return Ok(None) };
                    part.copy_in_parallel(cx.threads, &mut out[first..], sizes[1]);
                }
            }
            first += channels;
        }
        image(out, &sizes).map(Some)
    }
}

impl Fused for Concat {
    fn run(&self, cx: &Context, args: Args) -> Result<Value> {
        self.run_in_place(cx, args.values)?.map_or_else(|| self.replay.run(cx, args.values), |result| Ok(result.into()))
    }

    fn changes_layout(&self) -> bool {
        true
    }
}

impl fmt::Display for Concat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = self.layers.iter().map(|layer| layer.as_ref().map_or("_".into(), |layer| layer.to_string()));
        write!(f, "concat_channels({})", parts.collect::<Vec<_>>().join(", "))
    }
}
