//! Dropout, which is its input itself unless it trains.

use unjit_graph::ops::{ContainerOp, ElementwiseOp, FactoryOp, ScalarOp, TensorOp};

use super::Table;
use crate::convert::{Builder, Var};

/// The value that SELU tends to below zero, negated.
const SELU_LIMIT: f64 = 1.758_099_340_847_376_6;

/// Ones with probability `1 - p`, and otherwise zeros: for each element, or for each channel.
fn kept<'b>(b: &'b Builder, x: Var<'b>, p: Var<'b>) -> Var<'b> {
    let mut sizes = x.apply(TensorOp::Sizes);
    if b.schema.name.contains("feature") {
        let ones = b.list(1).op(ContainerOp::Repeat, x.apply(TensorOp::Rank).op(ScalarOp::Sub, 2));
        sizes = sizes.op(ContainerOp::Slice, ((), 2, 1)).op(ContainerOp::Join, ones);
    }
    let like = sizes.op(FactoryOp::Full, (0, x.apply(TensorOp::DType), ()));
    b.call("bernoulli.p", (like, b.op(ScalarOp::Sub, (1.0, p))))
}

fn dropped<'b>(b: &'b Builder, x: Var<'b>, kept: Var<'b>, p: Var<'b>) -> Var<'b> {
    let share = b.op(ScalarOp::Sub, (1.0, p));
    let rescaled = || {
        if !b.schema.name.contains("alpha") {
            return x * (kept / share);
        }
        // The mean and the variance stay what they were.
        let variance = p.op(ScalarOp::Mul, SELU_LIMIT * SELU_LIMIT).op(ScalarOp::Add, 1.0).op(ScalarOp::Mul, share);
        (x * kept + (kept - share) * SELU_LIMIT) * variance.op(ScalarOp::Pow, -0.5)
    };
    b.when(p.equals(1.0), || x * kept, rescaled)
}

pub(super) fn register(t: &mut Table) {
    for name in ["dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout"] {
        t.row(&format!("{name} {name}_"), |b| {
            let [x, p, train] = b.args("input|self p train");
            let drop = || {
                let result = dropped(b, x, kept(b, x, p), p);
                if !b.schema.arguments[0].is_written {
                    return result;
                }
                x.op(TensorOp::WriteBack, result);
                x
            };
            b.when(train, || b.when(p.equals(0.0), || x, drop), || x)
        });
    }
    t.row("native_dropout", |b| {
        let [x, p, train] = b.args("input p train");
        let p = b.when(train.or_else(|| b.constant(true)), || p, || b.constant(0.0));
        let kept = kept(b, x, p);
        b.tuple((dropped(b, x, kept, p), kept.op(ElementwiseOp::NotEqual, 0)))
    });
}
