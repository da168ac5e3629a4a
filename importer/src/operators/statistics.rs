//! Covariances, distances, differences and areas.

use unjit_graph::ops::StatisticsOp::*;
use unjit_graph::ops::{ElementwiseOp, ReduceOp, TensorOp, ViewOp};
use unjit_graph::{DType, Literal};

use super::Table;
use crate::convert::{Builder, Var};

fn trapezoids<'b>(b: &'b Builder) -> Var<'b> {
    b.op(Trapezoids, b.rest(0))
}

pub(super) fn register(t: &mut Table) {
    t.direct("cov", Covariance, "self correction fweights aweights");
    t.direct("corrcoef", Correlation, "self");
    t.row("trapezoid.{x,dx} trapz.{x,dx}", |b| trapezoids(b).op(ReduceOp::Sum, (b.arg("dim"), false, ())));
    t.row("cumulative_trapezoid.{x,dx}", |b| trapezoids(b).op(ReduceOp::CumulativeSum, (b.arg("dim"), ())));
    t.row("diff", |b| {
        let (order, [x, dim, before, after]) = (b.not_negative("n"), b.args("self dim prepend append"));
        let x = b.when(before.is_none(), || x, || b.call("cat", ([before, x], dim)));
        let x = b.when(after.is_none(), || x, || b.call("cat", ([x, after], dim)));
        let step = |x| {
            let (next, previous) = (b.op(ViewOp::Slice, (x, dim, 1, (), 1)), b.op(ViewOp::Slice, (x, dim, 0, -1, 1)));
            let is_bool = next.apply(TensorOp::DType).equals(DType::Bool);
            b.when(is_bool, || next.op(ElementwiseOp::LogicalXor, previous), || next - previous)
        };
        if order.literal() == Some(Literal::Int(1)) {
            return step(x);
        }
        b.when(order.equals(0), || b.arg("self").op(TensorOp::Clone, ()), || b.repeat(order, x, |_, x| step(x)))
    });

    t.direct("cdist _cdist_forward _euclidean_dist", Distances, "x1 x2 p|2 compute_mode|1");
    t.direct("pdist _pdist_forward", PairDistances, "self p");
    t.row("cosine_similarity", |b| {
        let [x, y, dim, eps] = b.args("x1 x2 dim eps");
        let sizes = x.apply(TensorOp::Sizes).op(TensorOp::BroadcastSizes, y.apply(TensorOp::Sizes));
        let [x, y] = [x, y].map(|x| {
            let x = x.op(ViewOp::Expand, sizes);
            x / x.op(ReduceOp::VectorNorm, (dim, true, (), 2)).op(ElementwiseOp::Maximum, eps)
        });
        (x * y).op(ReduceOp::Sum, (dim, false, ()))
    });
    t.row("renorm", |b| {
        let [x, order, dim, limit] = b.args("self p dim maxnorm");
        let norms = x.op(SliceNorms, (order, dim));
        x.op(ViewOp::Contiguous, 0)
            * norms.op(ElementwiseOp::Greater, limit).op(ElementwiseOp::Where, (limit / (norms + 1e-7), 1.0))
    });
}
