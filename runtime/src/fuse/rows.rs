//! Computes only the rows that a later slice keeps, as when a language model takes the logits of its last token.

use unjit_graph::ValueId;
use unjit_graph::ops::arguments::{dense, norm};
use unjit_graph::ops::{Primitive, ViewOp};

use super::{At, Editor};
use crate::ir::Op;
use crate::ops::Fact;
use crate::{Dims, Result, Tensor};

pub(super) fn slice_first(e: &mut Editor, at: At) -> Result<()> {
    let node = e.node(at);
    let Op::Primitive(Primitive::View(view @ (ViewOp::Select | ViewOp::Slice | ViewOp::Narrow))) = node.op else {
        return Ok(());
    };
    let (whole, settings) = (node.inputs[0], node.inputs[1..].to_vec());
    let rank = e.fact(whole).rank().map(|rank| rank as i64);
    let keeps_rows =
        e.get::<i64>(settings[0]).is_some_and(|dim| dim < -1 || rank.is_some_and(|rank| (0..rank - 1).contains(&dim)));
    if !keeps_rows || e.shows_strides(e.output(at)) {
        return Ok(());
    }
    // The nodes that work row by row, from the last to the first.
    let chain: Vec<At> =
        std::iter::successors(by_rows(e, whole), |&later| by_rows(e, e.node(later).inputs[0])).collect();
    let Some(&first) = chain.last() else { return Ok(()) };
    let (mut op, mut inputs) = (Op::from(view), [vec![e.node(first).inputs[0]], settings].concat());
    for &step in chain.iter().rev() {
        let rows = e.insert(at, op, inputs);
        (op, inputs) = (e.node(step).op.clone(), [&[rows], &e.node(step).inputs[1..]].concat());
    }
    e.replace(at, op, inputs);
    Ok(())
}

/// The node that makes the value, if nothing else reads that and each of its rows comes from one row of the first input.
fn by_rows(e: &Editor, value: ValueId) -> Option<At> {
    let at = e.producer(value).filter(|_| e.use_count(value) == 1)?;
    let is_one_size = |sizes| e.get::<Dims>(sizes).is_some_and(|sizes| sizes.len() == 1);
    let works_by_rows = if let Some(dense::Linear { weight, bias, .. }) = e.named_inputs(at) {
        e.get::<&Tensor>(weight)?.rank() == 2 && e.get::<Option<&Tensor>>(bias)?.is_none_or(|bias| bias.rank() == 1)
    } else if let Some(norm::LayerNorm { sizes, .. }) = e.named_inputs(at) {
        is_one_size(sizes)
    } else if let Some(norm::RmsNorm { sizes, .. }) = e.named_inputs(at) {
        is_one_size(sizes)
    } else {
        let is_on_tensor = matches!(e.node(at).inputs[..], [x] if matches!(e.fact(x), Fact::Tensor { .. }));
        is_on_tensor && matches!(e.node(at).op, Op::Primitive(Primitive::Elementwise(_)))
    };
    works_by_rows.then_some(at)
}
