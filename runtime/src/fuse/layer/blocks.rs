//! The blocks of mobile networks: expand, depthwise and project, and the gate of a squeeze-and-excitation.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use unjit_cpu::conv::Stage;
use unjit_graph::ValueId;
use unjit_graph::ops::ElementwiseOp;

use super::{Kind, Layer, Replay, float32, host};
use crate::fuse::{At, Editor};
use crate::host::dense::{image, pixels};
use crate::ir::{Fused, Op};
use crate::ops::Args;
use crate::{Buffer, Context, Result, Tensor, Value};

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
    project: Option<Arc<Layer>>,
    replay: Replay,
}

pub(in crate::fuse) fn fuse_bottleneck(e: &mut Editor, at: At) -> Result<()> {
    let plain = |at: At| Layer::free_at(e, at).filter(|layer| !layer.has_residual && layer.weight.rank() == 4);
    let Some(depthwise) = plain(at).filter(|layer| layer.is_depthwise()) else { return Ok(()) };
    let expanded = e.node(at).inputs[0];
    let before = e.producer(expanded).filter(|_| e.use_count(expanded) == 1);
    let (before, expand) = before.and_then(|at| Some((at, plain(at).filter(|layer| layer.is_pointwise())?))).unzip();
    let (after, project) = projection_of(e, e.output(at)).unzip();
    let (first, last) = (before.unwrap_or(at), after.unwrap_or(at));
    let inputs = [&e.node(first).inputs[..1], &e.node(last).inputs[1..]].concat();
    let nodes: Vec<_> = [before, Some(at), after].into_iter().flatten().collect();
    if let Some(replay) = Replay::record(e, &nodes, &inputs).filter(|_| nodes.len() > 1) {
        e.replace(last, Op::Fused(Arc::new(Bottleneck { expand, depthwise, project, replay })), inputs);
        e.attribute_to(last, at);
    }
    Ok(())
}

impl Bottleneck {
    fn layers(&self) -> impl Iterator<Item = &Layer> {
        [self.expand.as_deref(), Some(&*self.depthwise), self.project.as_deref()].into_iter().flatten()
    }

    fn run_in_bands(&self, cx: &Context, values: &[&Value]) -> Result<Option<Tensor>> {
        let Some(x) = float32(values[0]).filter(|x| x.numel() > 0) else { return Ok(None) };
        let (mut sizes, mut window, mut flops) = (crate::Dims::from_slice(x.sizes()), None, 0usize);
        for layer in self.layers() {
            let Some(shape) = layer.shape(&sizes).filter(|_| layer.ranks.contains(&x.rank())) else { return Ok(None) };
            window = if layer.is_depthwise() { Some(shape.window) } else { window };
            (flops, sizes) = (flops.saturating_add(shape.flops(layer.weight.numel())), shape.sizes);
        }
        let (host, residual) = (host(cx), self.depthwise.residual(values, &sizes));
        let pays = |window: &_| {
            unjit_cpu::conv::Bottleneck::pays(cx.threads, window) && residual.is_some() == (values.len() > 1)
        };
        let Some(window) = window.filter(pays) else { return Ok(None) };

        let (x, residual) = (host.as_pixels(x)?, residual.map(|residual| host.as_pixels(residual)).transpose()?);
        let Some(input) = pixels(&x) else { return Ok(None) };
        let [expand, project] =
            [&self.expand, &self.project].map(|layer| layer.as_ref().map(|layer| layer.stage(cx)).transpose());
        let (depthwise, residual, mut out) =
            (self.depthwise.stage(cx)?, residual.as_ref().and_then(pixels), Buffer::new(&sizes)?);
        unjit_cpu::conv::Bottleneck { expand: expand?, depthwise, window: &window, project: project?, residual }
            .convolve(cx.threads, input, &mut out);
        cx.count_flops(flops);
        image(out, &sizes).map(Some)
    }
}

impl Fused for Bottleneck {
    fn run(&self, cx: &Context, args: Args) -> Result<Value> {
        self.run_in_bands(cx, args.values)?.map_or_else(|| self.replay.run(cx, args.values), |result| Ok(result.into()))
    }

    fn changes_layout(&self) -> bool {
        true
    }
}

impl fmt::Display for Bottleneck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "bottleneck({})", self.layers().map(Layer::to_string).collect::<Vec<_>>().join(", "))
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
