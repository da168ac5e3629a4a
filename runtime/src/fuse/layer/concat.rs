//! A concatenation of channels, with the convolutions that make its parts.

use unjit_graph::ops::ArrangeOp;

use super::free_convolution;
use crate::Result;
use crate::backend::Region;
use crate::fuse::{At, Editor};
use crate::ir::Op;

pub(in crate::fuse) fn fuse_concat(e: &mut Editor, at: At) -> Result<()> {
    let Some([tensors, dim]) = e.inputs_of(at, ArrangeOp::Concat) else { return Ok(()) };
    let is_own_list = |&list: &At| matches!(e.node(list).op, Op::MakeList) && e.use_count(tensors) == 1;
    let Some(list) = e.producer(tensors).filter(is_own_list) else { return Ok(()) };
    if e.get::<i64>(dim) != Some(1) || e.shows_strides(e.output(at)) {
        return Ok(());
    }

    let (mut nodes, mut layers, mut arguments) = (Vec::new(), Vec::new(), Vec::new());
    for &part in &e.node(list).inputs {
        let with_layer = |at| Some((at, free_convolution(e, at).filter(|layer| !layer.has_residual)?.clone()));
        let (node, layer) = e.producer(part).filter(|_| e.use_count(part) == 1).and_then(with_layer).unzip();
        arguments.push(node.map_or(part, |node| e.node(node).inputs[0]));
        nodes.extend(node);
        layers.push(layer);
    }
    if !nodes.is_empty() {
        nodes.extend([list, at]);
        e.fuse(Region::Concat(layers), &nodes, arguments)?;
    }
    Ok(())
}
