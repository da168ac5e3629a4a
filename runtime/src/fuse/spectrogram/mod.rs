//! Finds padding, STFT, magnitude or power, a filter bank and a logarithm, to run as one tiled kernel.
//!
//! Models spell that chain in many ways, with views between its links. So the pass follows what each value *means*
//! ([`meaning`]), which settles the arithmetic. The step then follows, for each call, which dimension is which.

mod arithmetic;
mod chain;
mod meaning;

use std::collections::BTreeSet;
use std::sync::Arc;

use chain::{Chain, Member};
use unjit_graph::ops::{ArrangeOp, ElementwiseOp, SpectralOp, TensorOp, ViewOp};
use unjit_graph::{DType, ValueId};

use super::{At, Editor};
use crate::ir::Op;
use crate::steps::spectrogram::{Goal, Levels, SpectrogramStep};
use crate::{Ints, Result, Value};

/// Real chains are far shorter. It bounds the work of the pass, and the terms of its maps.
const MOST_NODES: usize = 48;

pub(super) fn fuse(e: &mut Editor, root: At) -> Result<()> {
    let node = e.node(root);
    let is_root = node.op.is(SpectralOp::Stft) || node.op.is(ArrangeOp::Pad);
    if !is_root || e.fact(node.inputs[0]).dtype().is_some_and(|dtype| dtype != DType::F32) {
        return Ok(());
    }
    let (mut chain, mut pending) = (Chain::default(), BTreeSet::from([root]));
    while let Some(at) = pending.pop_first().filter(|_| chain.members.len() < MOST_NODES) {
        if chain.absorb(e, at) {
            pending.extend(e.users(e.output(at)));
        }
    }

    // The longest stretch of the chain that can be one step becomes one.
    for last in chain.members.iter().rev().filter(|member| member.at != root) {
        let nodes = chain.ancestors(e, last.at);
        let is_private = |&at: &At| {
            let (value, may_be_measured) = (e.output(at), !chain.member(at).follows_peak);
            let is_allowed = |user: &At| nodes.contains(user) || may_be_measured && reads_sizes(e, *user);
            at == last.at || e.users(value).len() == e.use_count(value) && e.users(value).iter().all(is_allowed)
        };
        if !e.shows_strides(e.output(last.at))
            && nodes.iter().all(is_private)
            && let Some(goal) = goal_of(e, &chain, last)?
        {
            rewrite(e, &chain, &nodes, goal);
            break;
        }
    }
    Ok(())
}

/// What a step must do to make this member, if the back end has a kernel for that.
fn goal_of(e: &Editor, chain: &Chain, last: &Member) -> Result<Option<Goal>> {
    if chain.is_padded_stft(last) {
        return Ok(Some(Goal::Spectrum));
    }
    let Some(region) = chain.spectrogram(last) else { return Ok(None) };
    let kernel = e.target.prepare_spectrogram(e.cx, &region)?;
    Ok(kernel.map(|kernel| Goal::Levels(Box::new(Levels::new(region, kernel, last.scale)))))
}

fn reads_sizes(e: &Editor, at: At) -> bool {
    [TensorOp::Size, TensorOp::Sizes, TensorOp::Rank, TensorOp::Numel].into_iter().any(|op| e.node(at).op.is(op))
}

/// Replaces the last of `nodes` by the step. Whatever reads the sizes of the others gets a stand-in that has them.
fn rewrite(e: &mut Editor, chain: &Chain, nodes: &[At], goal: Goal) {
    let (&last, inner) = nodes.split_last().expect("a node is its own ancestor");
    for &at in inner {
        let mut readers: Vec<_> = e.users(e.output(at)).iter().copied().filter(|&user| reads_sizes(e, user)).collect();
        readers.sort_unstable();
        let Some(&first) = readers.first() else { continue };
        let (op, inputs) = step_for(e, &chain.ancestors(e, at), Goal::Sizes);
        let stand_in = e.insert(first, op, inputs);
        for reader in readers {
            let (op, inputs) = (e.node(reader).op.clone(), [&[stand_in], &e.node(reader).inputs[1..]].concat());
            e.replace(reader, op, inputs);
        }
    }
    let (op, inputs) = step_for(e, nodes, goal);
    if let Some(&stft) = nodes.iter().find(|&&at| e.node(at).op.is(SpectralOp::Stft)) {
        e.attribute_to(last, stft);
    }
    e.replace(last, op, inputs);
}

fn step_for(e: &Editor, nodes: &[At], goal: Goal) -> (Op, Vec<ValueId>) {
    let mut arguments = Vec::new();
    for &input in nodes.iter().flat_map(|&at| &e.node(at).inputs) {
        let is_inner = e.producer(input).is_some_and(|producer| nodes.contains(&producer));
        if !is_inner && e.constant(input).is_none() && !arguments.contains(&input) {
            arguments.push(input);
        }
    }
    let replay = e.record(nodes, &arguments).expect("every other input is an argument");
    (Op::Fused(Arc::new(SpectrogramStep { replay, goal })), arguments)
}

/// Turns `rfft(x.unfold(-1, n, hop) * window)` into an STFT, which needs no frames in memory.
pub(super) fn recognize_stft(e: &mut Editor, at: At) -> Result<()> {
    let Some((x, len, hop, window)) = framing_of(e, at) else { return Ok(()) };
    let [none, no, yes, last, second_last, mode] =
        [Value::None, false.into(), true.into(), (-1i64).into(), (-2i64).into(), "constant".into()]
            .map(|value| e.add_constant(value));
    let stft = e.insert(at, SpectralOp::Stft.into(), vec![x, len, hop, none, window, no, mode, no, none, yes, none]);
    e.replace(at, ViewOp::Transpose.into(), vec![stft, second_last, last]);
    Ok(())
}

fn framing_of(e: &Editor, at: At) -> Option<(ValueId, ValueId, ValueId, ValueId)> {
    let [product, points, dims, norm, inverse] = e.inputs_of(at, SpectralOp::RealFft)?;
    let [a, b] = e.made_by(product, ElementwiseOp::Mul)?;
    let (frames, window) = if e.constant(a).is_some() { (b, a) } else { (a, b) };
    let [x, dim, len, hop] = e.made_by(frames, ViewOp::Windows)?;
    let (rank, size) = (e.fact(x).rank()? as i64, e.get::<usize>(len).filter(|&size| size > 0)?);
    let is_last = |dim, rank: i64| e.get::<Ints>(dim).is_some_and(|dim| dim[..] == [-1] || dim[..] == [rank - 1]);
    let weights = e.get::<&crate::Tensor>(window)?;
    let fits = (1..=2).contains(&rank)
        && is_last(dim, rank)
        && is_last(dims, rank + 1)
        && (e.fact(x).dtype(), weights.dtype(), weights.sizes()) == (Some(DType::F32), DType::F32, &[size])
        && e.get::<Option<usize>>(points)?.is_none_or(|points| points == size)
        && e.get::<Option<&str>>(norm)?.is_none_or(|norm| norm == "backward")
        && !e.get::<bool>(inverse)?;
    (fits && !e.shows_strides(e.output(at))).then_some((x, len, hop, window))
}
