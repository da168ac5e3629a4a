//! Attention that is spelled out as products and a softmax, and the copies that models make for attention's sake.

use std::sync::Arc;

use unjit_graph::ValueId;
use unjit_graph::ops::{AttentionOp, DenseOp, ElementwiseOp, NormOp, TensorOp, ViewOp};

use super::{At, Editor};
use crate::Result;
use crate::ir::Op;
use crate::steps::{Masking, Scaling, SpelledAttention};

/// Walks from a value back through the ops that made it.
struct Trail<'t, 'a> {
    e: &'t Editor<'a>,
    value: ValueId,
    /// The nodes passed so far.
    nodes: Vec<At>,
    /// The other operands of the elementwise ops passed so far, in the order of the ops.
    operands: Vec<ValueId>,
}

impl Trail<'_, '_> {
    /// Steps over this op if it made the value, and returns its inputs.
    fn pass<const N: usize>(&mut self, op: impl Into<unjit_graph::Primitive>) -> Option<[ValueId; N]> {
        let inputs = self.e.made_by(self.value, op)?;
        self.nodes.extend(self.e.producer(self.value));
        self.value = inputs[0];
        Some(inputs)
    }

    /// Steps over one of these ops, in place or not, if one made the value.
    fn pass_adjustment(&mut self, ops: [ElementwiseOp; 2]) -> Option<ElementwiseOp> {
        let e = self.e;
        let outer = e.producer(self.value)?;
        let old = matches!(e.node(outer).op, Op::Updated).then(|| e.node(outer).inputs[0]);
        let inner = if old.is_some() { e.producer(e.node(outer).inputs[1])? } else { outer };
        let op = ops.into_iter().find(|&op| e.node(inner).op.is(op))?;
        let mut inputs = e.node(inner).inputs.clone();
        if matches!(op, ElementwiseOp::Add | ElementwiseOp::Mul) && !looks_like_scores(e, inputs[0]) {
            inputs.reverse();
        }
        if old.is_some_and(|old| old != inputs[0]) {
            return None;
        }
        self.value = inputs[0];
        self.nodes.extend([outer, inner]);
        self.operands.splice(0..0, inputs.drain(1..));
        Some(op)
    }

    /// Whether nothing but the nodes passed, and `last`, uses what they make.
    fn is_private(&self, last: At) -> bool {
        self.nodes.iter().map(|&node| self.e.output(node)).all(|value| {
            let users = self.e.users(value);
            !self.operands.contains(&value)
                && users.len() == self.e.use_count(value)
                && users.iter().all(|user| *user == last || self.nodes.contains(user))
        })
    }
}

/// Whether the value is a matrix product, or at most two scalings or updates away from one.
fn looks_like_scores(e: &Editor, value: ValueId) -> bool {
    let first_input = |at: &At| {
        let node = e.node(*at);
        let follows =
            matches!(node.op, Op::Updated) || node.op.is(ElementwiseOp::Mul) || node.op.is(ElementwiseOp::Div);
        node.inputs.iter().filter(|_| follows).find_map(|&input| e.producer(input))
    };
    std::iter::successors(e.producer(value), first_input).take(3).any(|at| e.node(at).op.is(DenseOp::MatMul))
}

/// `softmax(mask(scale(query @ key))) @ value`, where the scale and the mask are optional.
pub(super) fn recognize(e: &mut Editor, at: At) -> Result<()> {
    if let Some((step, inputs)) = spelled_at(e, at) {
        e.replace(at, Op::Fused(Arc::new(step)), inputs);
    }
    Ok(())
}

fn spelled_at(e: &Editor, at: At) -> Option<(SpelledAttention, Vec<ValueId>)> {
    let [weights, value] = e.inputs_of(at, DenseOp::MatMul).filter(|_| !e.shows_strides(e.output(at)))?;
    let mut trail = Trail { e, value: weights, nodes: Vec::new(), operands: Vec::new() };
    let [_, dim] = trail.pass(NormOp::Softmax)?;
    let masking = trail.pass_adjustment([ElementwiseOp::Add, ElementwiseOp::MaskedFill]);
    let scaling = trail.pass_adjustment([ElementwiseOp::Mul, ElementwiseOp::Div]);
    let [query, key] = trail.pass(DenseOp::MatMul)?;
    trail.operands.splice(0..0, [query, key, value]);
    if !trail.is_private(at) {
        return None;
    }
    trail.nodes.push(at);
    trail.nodes.sort();
    trail.nodes.dedup();
    let replay = e.record(&trail.nodes, &trail.operands)?;
    let scaling = scaling.map(|op| if op == ElementwiseOp::Mul { Scaling::Multiply } else { Scaling::Divide });
    let masking = masking.map(|op| if op == ElementwiseOp::Add { Masking::Add } else { Masking::Fill });
    Some((SpelledAttention { scaling, masking, dim: e.get(dim)?, replay }, trail.operands))
}

/// The kernel reads heads where the projections left them, and lays out its result as the next projection wants it.
pub(super) fn drop_copies(e: &mut Editor, at: At) -> Result<()> {
    let Some([x, _]) = e.inputs_of(at, ViewOp::Contiguous) else { return Ok(()) };
    let copy = e.output(at);
    let attends = |user: &At| {
        let op = &e.node(*user).op;
        (op.is(AttentionOp::Attention) || op.as_fused::<SpelledAttention>().is_some())
            && !e.shows_strides(e.output(*user))
    };
    let measures = |user: &At| e.node(*user).op.is(TensorOp::Size) || e.node(*user).op.is(TensorOp::Sizes);
    let users = e.users(copy);
    if users.len() == e.use_count(copy) && users.iter().any(attends) && users.iter().all(|u| attends(u) || measures(u))
    {
        e.replace(at, ViewOp::Alias.into(), vec![x]);
    }
    Ok(())
}
