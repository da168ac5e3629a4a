//! The blocks of mobile networks: expand, depthwise and project, and the gate of a squeeze-and-excitation.

use unjit_graph::ValueId;
use unjit_graph::ops::arguments::{pool, reduce};
use unjit_graph::ops::{ContainerOp, ElementwiseOp};

use super::free_convolution;
use crate::backend::{Bottleneck, Ending, Layer, Region};
use crate::fuse::{At, Editor};
use crate::ir::{Op, ReplayInput};
use crate::{Ints, Result, wrap_dims};

/// The rank of a batch of 2-D images, and of the weight that convolves one.
const IMAGE_RANK: usize = 4;

/// A node that runs a layer.
#[derive(Clone)]
struct LayerNode {
    at: At,
    layer: Layer,
}

impl LayerNode {
    fn input(&self, e: &Editor) -> ValueId {
        e.node(self.at).inputs[0]
    }

    fn residual(&self, e: &Editor) -> Option<ValueId> {
        e.node(self.at).inputs.get(1).copied()
    }
}

/// A 2-D convolution with no residual.
fn image_convolution(e: &Editor, at: At) -> Option<LayerNode> {
    let layer = free_convolution(e, at).filter(|layer| !layer.has_residual && layer.weight.rank() == IMAGE_RANK)?;
    Some(LayerNode { at, layer: layer.clone() })
}

/// The convolution of one group that makes a value which nothing else reads.
fn expansion_of(e: &Editor, value: ValueId) -> Option<LayerNode> {
    let expand = image_convolution(e, e.producer(value).filter(|_| e.use_count(value) == 1)?)?;
    (expand.layer.plain_convolution()?.groups == 1).then_some(expand)
}

/// The pointwise convolution that alone reads a value, as its input.
fn projection_of(e: &Editor, value: ValueId) -> Option<LayerNode> {
    let at = e.only_user(value).filter(|_| e.use_count(value) == 1)?;
    let project = LayerNode { at, layer: free_convolution(e, at).filter(|layer| layer.is_pointwise())?.clone() };
    (project.input(e) == value).then_some(project)
}

/// Whether the node averages all the pixels of a 2-D image, and keeps their dimensions.
fn is_squeeze(e: &Editor, at: At) -> bool {
    let ints = |value| e.get::<Ints>(value).unwrap_or_default();
    if let Some(pool::AdaptiveAverage { rank, sizes, .. }) = e.named_inputs(at) {
        return e.get(rank) == Some(2i64) && matches!(ints(sizes)[..], [1] | [1, 1]);
    }
    let Some(reduce::Mean { dims, keep, dtype, .. }) = e.named_inputs(at) else { return false };
    let is_over_pixels = wrap_dims(&ints(dims), IMAGE_RANK).is_ok_and(|dims| matches!(dims[..], [2, 3] | [3, 2]));
    is_over_pixels && e.get(keep) == Some(true) && e.is_none(dtype)
}

pub(in crate::fuse) fn fuse_bottleneck(e: &mut Editor, at: At) -> Result<()> {
    let Some(depthwise) = image_convolution(e, at).filter(|node| node.layer.is_depthwise()) else { return Ok(()) };
    // A back end that declines the whole block may still take its second part.
    if let Some(expand) = expansion_of(e, depthwise.input(e))
        && fuse_block(e, Some(expand), &depthwise)?
    {
        return Ok(());
    }
    fuse_block(e, None, &depthwise).map(drop)
}

/// Joins these layers with what follows them, and says whether it did.
fn fuse_block(e: &mut Editor, expand: Option<LayerNode>, depthwise: &LayerNode) -> Result<bool> {
    let (input, filtered) = (expand.as_ref().unwrap_or(depthwise).input(e), e.output(depthwise.at));
    let mut nodes: Vec<At> = expand.iter().chain([depthwise]).map(|node| node.at).collect();
    let region = |ending| {
        let (expand, depthwise) = (expand.map(|node| node.layer), depthwise.layer.clone());
        Region::Bottleneck(Box::new(Bottleneck { expand, depthwise, ending }))
    };

    let squeeze = e.users(filtered).iter().copied().find(|&at| is_squeeze(e, at) && !e.shows_strides(e.output(at)));
    if let Some(squeeze) = squeeze {
        nodes.push(squeeze);
        return fuse_pair(e, region(Ending::ImageAndMean), &nodes, input);
    }
    let (ending, residual) = match projection_of(e, filtered) {
        Some(project) => {
            nodes.push(project.at);
            let residual = project.residual(e);
            (Ending::Projection(project.layer), residual)
        }
        None if nodes.len() > 1 => (Ending::Image, None),
        None => return Ok(false),
    };
    let is_fused = e.fuse(region(ending), &nodes, [input].into_iter().chain(residual).collect())?;
    if is_fused {
        e.attribute_to(nodes[nodes.len() - 1], depthwise.at);
    }
    Ok(is_fused)
}

/// As [`Editor::fuse`], for a region that gives the results of its last two nodes as a pair.
fn fuse_pair(e: &mut Editor, region: Region, nodes: &[At], input: ValueId) -> Result<bool> {
    let (&[.., first, second], Some(mut replay)) = (nodes, e.record(nodes, &[input])) else { return Ok(false) };
    replay.nodes.push((Op::MakeTuple, (nodes.len() - 2..nodes.len()).map(ReplayInput::Result).collect()));
    let Some(step) = e.prepare(region, replay)? else { return Ok(false) };
    let pair = e.insert(first, step, vec![input]);
    for (index, node) in [(0i64, first), (1, second)] {
        let index = e.add_constant(index);
        e.replace(node, ContainerOp::GetItem.into(), vec![pair, index]);
    }
    Ok(true)
}

/// A product of two computed tensors, and the pointwise convolution of it.
pub(in crate::fuse) fn fuse_gate(e: &mut Editor, at: At) -> Result<()> {
    if let Some(factors) = e.inputs_of::<2>(at, ElementwiseOp::Mul)
        && factors.iter().all(|&factor| e.constant(factor).is_none())
        && let Some(project) = projection_of(e, e.output(at))
        && project.layer.weight.rank() >= IMAGE_RANK
    {
        let arguments = factors.into_iter().chain(project.residual(e)).collect();
        e.fuse(Region::Gated(project.layer), &[at, project.at], arguments)?;
    }
    Ok(())
}
