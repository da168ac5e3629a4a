//! The blocks of mobile networks: expand, depthwise and project, and the gate of a squeeze-and-excitation.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use unjit_cpu::conv::Stage;
use unjit_graph::ValueId;
use unjit_graph::ops::{ContainerOp, ElementwiseOp, PoolOp, ReduceOp};

use super::{Kind, Layer, Replay, float32, host};
use crate::fuse::{At, Editor};
use crate::host::dense::{image, pixels};
use crate::ir::{Fused, Op};
use crate::ops::Args;
use crate::{Buffer, Context, Ints, Result, Tensor, Value, wrap_dims};

const MOST_STEM_INPUTS: usize = 8;

impl Layer {
    /// The convolution at a node, if its result may be channels-last.
    pub(super) fn free_at(e: &Editor, at: At) -> Option<Arc<Layer>> {
        let Op::Fused(fused) = &e.node(at).op else { return None };
        let layer = (fused.clone() as Arc<dyn Any + Send + Sync>).downcast::<Layer>().ok()?;
        (!layer.keeps_strides && !matches!(layer.kind, Kind::Linear(_))).then_some(layer)
    }

    fn is_pointwise(&self) -> bool {
        let Kind::Convolution(settings, _) = &self.kind else { return false };
        let in_place =
            settings.stride.iter().all(|&step| step == 1) && settings.padding.iter().flatten().all(|&pad| pad == 0);
        in_place
            && settings.groups == 1
            && settings.output_padding.is_none()
            && self.weight.sizes()[2..].iter().all(|&size| size == 1)
    }

    /// Like a network's first layer, it makes far more than it reads, and has too few inputs for Winograd's algorithm.
    fn is_stem(&self) -> bool {
        let Kind::Convolution(settings, _) = &self.kind else { return false };
        settings.groups == 1 && settings.output_padding.is_none() && self.weight.sizes()[1] <= MOST_STEM_INPUTS
    }

    fn is_depthwise(&self) -> bool {
        let Kind::Convolution(settings, _) = &self.kind else { return false };
        settings.groups > 1 && settings.output_padding.is_none() && self.weight.sizes()[..2] == [settings.groups, 1]
    }

    fn stage<'a>(&'a self, cx: &Context) -> Result<Stage<'a>> {
        Ok(Stage { filter: self.filter(cx)?, bias: self.bias.as_deref(), activation: self.activation })
    }
}

/// The pointwise convolution that alone reads a value, as its input.
fn projection_of(e: &Editor, value: ValueId) -> Option<(At, Arc<Layer>)> {
    let at = e.only_user(value).filter(|&at| e.use_count(value) == 1 && e.node(at).inputs[0] == value)?;
    Some((at, Layer::free_at(e, at).filter(|layer| layer.is_pointwise())?))
}

/// Its arguments are the input and, if it has one, the projection's residual.
struct Bottleneck {
    expand: Option<Arc<Layer>>,
    depthwise: Arc<Layer>,
    ending: Ending,
    replay: Replay,
}

enum Ending {
    Image,
    Projection(Arc<Layer>),
    /// It gives a pair: the image, and its average pixel, which this node computes from it.
    Squeeze(Replay),
}

/// The node that averages all the pixels of a 2-D image and keeps their dimensions.
fn squeeze_of(e: &Editor, value: ValueId) -> Option<At> {
    let ints = |id| e.get::<Ints>(id).unwrap_or_default();
    let squeezes = |&at: &At| {
        let pools = e
            .inputs_of(at, PoolOp::AdaptiveAverage)
            .is_some_and(|[_, rank, sizes]| e.get(rank) == Some(2i64) && matches!(ints(sizes)[..], [1] | [1, 1]));
        let averages = e.inputs_of(at, ReduceOp::Mean).is_some_and(|[_, dims, keep, dtype]| {
            let over_pixels = wrap_dims(&ints(dims), 4).is_ok_and(|dims| matches!(dims[..], [2, 3] | [3, 2]));
            over_pixels && e.get(keep) == Some(true) && e.constant(dtype).is_some_and(Value::is_none)
        });
        (pools || averages) && !e.is_observed(e.output(at))
    };
    e.users(value).iter().copied().find(squeezes)
}

pub(in crate::fuse) fn fuse_bottleneck(e: &mut Editor, at: At) -> Result<()> {
    let plain = |at: At| Layer::free_at(e, at).filter(|layer| !layer.has_residual && layer.weight.rank() == 4);
    let Some(depthwise) = plain(at).filter(|layer| layer.is_depthwise()) else { return Ok(()) };
    let (expanded, filtered) = (e.node(at).inputs[0], e.output(at));
    let before = e.producer(expanded).filter(|_| e.use_count(expanded) == 1);
    let (before, expand) =
        before.and_then(|at| Some((at, plain(at).filter(|layer| layer.is_pointwise() || layer.is_stem())?))).unzip();
    let (after, project) = projection_of(e, filtered).unzip();
    let squeeze = squeeze_of(e, filtered).and_then(|at| Some((at, Replay::record(e, &[at], &[filtered])?)));
    let (first, last) = (before.unwrap_or(at), after.unwrap_or(at));
    let inputs = [&e.node(first).inputs[..1], &e.node(last).inputs[1..]].concat();
    let nodes: Vec<_> = [before, Some(at), after].into_iter().flatten().collect();
    let Some(replay) = Replay::record(e, &nodes, &inputs) else { return Ok(()) };
    let step = |ending| Op::Fused(Arc::new(Bottleneck { expand, depthwise, ending, replay }));
    if let Some((squeezed, squeeze)) = squeeze {
        let pair = e.insert(at, step(Ending::Squeeze(squeeze)), inputs);
        for (index, item) in [(0i64, at), (1, squeezed)] {
            let index = e.add_constant(index);
            e.replace(item, ContainerOp::GetItem.into(), vec![pair, index]);
        }
    } else if nodes.len() > 1 {
        e.replace(last, step(project.map_or(Ending::Image, Ending::Projection)), inputs);
        e.attribute_to(last, at);
    }
    Ok(())
}

impl Bottleneck {
    fn layers(&self) -> impl Iterator<Item = &Layer> {
        let project = if let Ending::Projection(layer) = &self.ending { Some(&**layer) } else { None };
        [self.expand.as_deref(), Some(&*self.depthwise), project].into_iter().flatten()
    }

    fn run_in_pieces(&self, cx: &Context, values: &[&Value]) -> Result<Option<Value>> {
        let Some(x) = float32(values[0]).filter(|x| x.numel() > 0) else { return Ok(None) };
        let (mut sizes, mut window, mut flops) = (crate::Dims::from_slice(x.sizes()), None, 0usize);
        let mut first_window = None;
        for layer in self.layers() {
            let Some(shape) = layer.shape(&sizes).filter(|_| layer.ranks.contains(&x.rank())) else { return Ok(None) };
            first_window.get_or_insert(shape.window);
            window = if layer.is_depthwise() { Some(shape.window) } else { window };
            (flops, sizes) = (flops.saturating_add(shape.flops(layer.weight.numel())), shape.sizes);
        }
        let (host, residual) = (host(cx), self.depthwise.residual(values, &sizes));
        let Some(window) = &window.filter(|_| residual.is_some() == (values.len() > 1)) else { return Ok(None) };

        let (x, residual) = (host.as_pixels(x)?, residual.map(|residual| host.as_pixels(residual)).transpose()?);
        let Some(input) = pixels(&x) else { return Ok(None) };
        let (expand, depthwise) =
            (self.expand.as_ref().map(|layer| layer.stage(cx)).transpose()?, self.depthwise.stage(cx)?);
        let expand = expand.zip(first_window.as_ref());
        let (kernel, mut out) =
            (unjit_cpu::conv::Bottleneck { input, expand, depthwise, window }, Buffer::new(&sizes)?);
        cx.count_flops(flops);
        match &self.ending {
            Ending::Image => kernel.convolve(cx.threads, &mut out, &mut []),
            Ending::Projection(layer) => {
                kernel.project(
                    cx.threads,
                    layer.filter(cx)?,
                    &mut out,
                    &layer.epilogue(residual.as_ref().and_then(pixels)),
                );
            }
            Ending::Squeeze(_) => {
                let mut means = Buffer::new(&sizes[..2])?;
                kernel.convolve(cx.threads, &mut out, &mut means);
                return Ok(Some((image(out, &sizes)?, image(means, &[sizes[0], sizes[1], 1, 1])?).into()));
            }
        }
        Ok(Some(image(out, &sizes)?.into()))
    }
}

impl Fused for Bottleneck {
    fn run(&self, cx: &Context, args: Args) -> Result<Value> {
        if let Some(result) = self.run_in_pieces(cx, args.values)? {
            return Ok(result);
        }
        let result = self.replay.run(cx, args.values)?;
        let Ending::Squeeze(squeeze) = &self.ending else { return Ok(result) };
        squeeze.run(cx, &[&result]).map(|means| (result, means).into())
    }

    fn changes_layout(&self) -> bool {
        true
    }
}

impl fmt::Display for Bottleneck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let squeeze = matches!(self.ending, Ending::Squeeze(_)).then(|| "mean".to_owned());
        write!(f, "bottleneck({})", self.layers().map(Layer::to_string).chain(squeeze).collect::<Vec<_>>().join(", "))
    }
}

/// A pointwise convolution of a product, one of whose factors may have one pixel for each image. Its arguments are the
/// factors and, if it has one, the residual.
struct Gated {
    layer: Arc<Layer>,
    replay: Replay,
}

pub(in crate::fuse) fn fuse_gate(e: &mut Editor, at: At) -> Result<()> {
    if let Some(factors @ [first, second]) = e.inputs_of(at, ElementwiseOp::Mul)
        && e.constant(first).or(e.constant(second)).is_none()
        && let Some((last, layer)) = projection_of(e, e.output(at))
        && layer.weight.rank() > 3
    {
        let inputs = [&factors, &e.node(last).inputs[1..]].concat();
        if let Some(replay) = Replay::record(e, &[at, last], &inputs) {
            e.replace(last, Op::Fused(Arc::new(Gated { layer, replay })), inputs);
        }
    }
    Ok(())
}

impl Gated {
    fn run_gated(&self, cx: &Context, values: &[&Value]) -> Result<Option<Tensor>> {
        let (layer, host) = (&self.layer, host(cx));
        let (Some(a), Some(b)) = (layer.input(values), layer.input(&values[1..])) else { return Ok(None) };
        let (x, gates) = if a.numel() >= b.numel() { (a, b) } else { (b, a) };
        let Some(shape) = layer.shape(x.sizes()) else { return Ok(None) };
        let residual = layer.residual(&values[1..], &shape.sizes);
        let is_gate = gates.rank() == x.rank()
            && gates.sizes()[..2] == x.sizes()[..2]
            && gates.sizes()[2..].iter().all(|&size| size == 1);
        if !is_gate || residual.is_some() != layer.has_residual {
            return Ok(None);
        }
        let (x, gates, residual) = (
            host.as_pixels(x)?,
            host.as_pixels(gates)?,
            residual.map(|residual| host.as_pixels(residual)).transpose()?,
        );
        let (Some(input), Some(gates)) = (pixels(&x), pixels(&gates)) else { return Ok(None) };
        let (epilogue, mut out) = (layer.epilogue(residual.as_ref().and_then(pixels)), Buffer::new(&shape.sizes)?);
        layer.filter(cx)?.convolve_gated(cx.threads, input, gates, &mut out, &epilogue);
        cx.count_flops(shape.flops(layer.weight.numel()));
        image(out, &shape.sizes).map(Some)
    }
}

impl Fused for Gated {
    fn run(&self, cx: &Context, args: Args) -> Result<Value> {
        self.run_gated(cx, args.values)?.map_or_else(|| self.replay.run(cx, args.values), |result| Ok(result.into()))
    }

    fn changes_layout(&self) -> bool {
        true
    }
}

impl fmt::Display for Gated {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "gated({})", self.layer)
    }
}
