//! Recognizes the activation after a value.

use unjit_graph::ValueId;
use unjit_graph::ops::ElementwiseOp;

use super::follower::Follower;
use crate::backend::Activation;
use crate::fuse::{At, Editor};

/// The activation that alone reads the value, and its nodes.
pub(super) fn activation_after(e: &Editor, value: ValueId) -> Option<(Activation, Vec<At>)> {
    use ElementwiseOp::*;
    let Some(follower) = Follower::after(e, value) else { return self_gate_after(e, value) };
    let number = |input| e.number(input).filter(|number| !number.is_nan());
    let bound = |input, absent| if e.is_none(input) { Some(absent) } else { number(input) };
    let activation = match (follower.op, &follower.inputs[..]) {
        (Relu, _) => Activation::RELU,
        (Hardtanh | Clamp, &[_, low, high]) => {
            let (low, high) = (bound(low, f64::NEG_INFINITY)?, bound(high, f64::INFINITY)?);
            (low <= high && (low.is_finite() || high.is_finite())).then_some(Activation::Clamp(low, high))?
        }
        (LeakyRelu, &[_, slope]) => Activation::LeakyRelu(number(slope)?),
        (Sigmoid, _) => Activation::Sigmoid,
        (Tanh, _) => Activation::Tanh,
        (Silu, _) => Activation::Silu,
        (Gelu, _) => Activation::Gelu,
        (GeluTanh, _) => Activation::GeluTanh,
        (Hardsigmoid, _) => Activation::Hardsigmoid,
        (Hardswish, _) => Activation::Hardswish,
        _ => return None,
    };
    Some((activation, follower.nodes))
}

/// `x * sigmoid(x)` and `x * hardsigmoid(x)`, as older models spell them.
fn self_gate_after(e: &Editor, value: ValueId) -> Option<(Activation, Vec<At>)> {
    let gate = *e.users(value).iter().min()?;
    let activations = [(ElementwiseOp::Sigmoid, Activation::Silu), (ElementwiseOp::Hardsigmoid, Activation::Hardswish)];
    let (_, activation) = activations.into_iter().find(|(op, _)| e.node(gate).op.is(*op))?;
    let product = e.only_user(e.output(gate)).filter(|&at| e.node(at).op.is(ElementwiseOp::Mul))?;
    let product = Follower::at(e, ElementwiseOp::Mul, product);
    let is_gated = product.other(e.output(gate)) == Some(value) && product.reads(e, value) + 1 == e.use_count(value);
    is_gated.then(|| (activation, [vec![gate], product.nodes].concat()))
}
