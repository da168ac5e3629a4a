//! Reductions and scans.

use unjit_graph::ops::ReduceOp::*;
use unjit_graph::ops::methods::{Scalar, Tensor};
use unjit_graph::ops::{ElementwiseOp, ScalarOp, TensorOp, ViewOp};

use super::Table;
use crate::convert::{Builder, Var};

/// `dims` and `keep`, in an overload that may have neither.
fn along<'b>(b: &'b Builder) -> (Var<'b>, Var<'b>) {
    (b.arg_or("dim", ()), b.arg_or("keepdim", false))
}

fn vector_norm<'b>(
    b: &'b Builder,
    x: Var<'b>,
    (dims, keep): (Var<'b>, Var<'b>),
    dtype: Var<'b>,
    order: Var<'b>,
) -> Var<'b> {
    let order = b.when(order.is_none(), || b.constant(2), || order);
    let has_identity = b.constant(0).less_equal(order).scalar_and(order.not_equal(f64::INFINITY));
    let norm = x.op(VectorNorm, (dims, keep, dtype, order));
    let had_elements = b.constant(1).less_equal(x.numel()).scalar_or(norm.numel().equals(0));
    let is_defined = b.when(has_identity, || b.constant(true), || had_elements);
    b.need(is_defined, "elements for a norm of order {}", &[order]);
    norm
}

fn nan_sum<'b>(b: &'b Builder) -> Var<'b> {
    let (x, (dims, keep)) = (b.at(0), along(b));
    x.op(ElementwiseOp::MaskedFill, (x.apply(ElementwiseOp::IsNan), 0)).op(Sum, (dims, keep, b.arg("dtype")))
}

fn is_all_true(x: Var) -> Var {
    x.op(All, ((), false)).apply(ScalarOp::ToBool)
}

pub(super) fn register(t: &mut Table) {
    let with_dtype = "self dim|None keepdim|False dtype";
    t.direct("sum sum.dim_IntList", Sum, with_dtype);
    t.direct("prod prod.dim_int", Prod, with_dtype);
    t.direct("mean mean.dim", Mean, with_dtype);
    t.direct("sum_to_size", SumToSize, "self size");
    t.row("nansum", nan_sum);
    t.row("nanmean", |b| {
        let (dims, keep) = along(b);
        nan_sum(b) / b.at(0).op(ElementwiseOp::Equal, b.at(0)).op(Sum, (dims, keep, ()))
    });
    t.row("count_nonzero count_nonzero.dim_IntList", |b| {
        b.at(0).op(ElementwiseOp::NotEqual, 0).op(Sum, (b.arg("dim"), false, ()))
    });
    t.row("trace", |b| {
        b.require(b.at(0).apply(TensorOp::Rank).equals(2), "trace takes a matrix");
        b.at(0).op(ViewOp::Diagonal, (0, 0, 1)).op(Sum, ((), false, ()))
    });

    for (names, op) in [
        ("amax max", Amax),
        ("amin min", Amin),
        ("argmax", ArgMax),
        ("argmin", ArgMin),
        ("max.dim", MaxWithIndex),
        ("min.dim", MinWithIndex),
        ("any any.{dim,dims}", Any),
        ("all all.{dim,dims}", All),
        ("logsumexp special_logsumexp", LogSumExp),
    ] {
        t.direct(names, op, "self dim|None keepdim|False");
    }
    t.row("aminmax _aminmax _aminmax.dim", |b| b.tuple((b.at(0).op(Amin, along(b)), b.at(0).op(Amax, along(b)))));
    t.row("equal", |b| {
        let [x, y] = b.args("self other");
        b.when(b.call("is_same_size", (x, y)), || is_all_true(x.op(ElementwiseOp::Equal, y)), || b.constant(false))
    });
    t.row("allclose", |b| is_all_true(b.call("isclose", b.rest(0))));

    for (name, op) in [("var", Variance), ("std", StandardDeviation)] {
        // `unbiased` is a correction of 1 or 0.
        t.direct(&format!("{name} {name}.{{dim,correction}}"), op, "self dim|None keepdim|False correction|unbiased");
        t.row(&format!("{name}_mean {name}_mean.{{dim,correction}}"), move |b| {
            let (x, (dims, keep)) = (b.at(0), along(b));
            b.tuple((x.op(op, (dims, keep, b.arg("correction|unbiased"))), x.op(Mean, (dims, keep, ()))))
        });
    }
    let norms = "linalg_vector_norm norm.{Scalar,ScalarOpt_dim,ScalarOpt_dim_dtype,ScalarOpt_dtype} frobenius_norm.dim";
    t.row(norms, |b| {
        let order = b.try_arg("ord").unwrap_or_else(|| b.arg_or("p", 2));
        vector_norm(b, b.at(0), along(b), b.arg_or("dtype", ()), order)
    });
    t.row("dist", |b| {
        vector_norm(b, b.at(0) - b.at(1), (b.constant(()), b.constant(false)), b.constant(()), b.arg("p"))
    });
    t.row("pairwise_distance", |b| {
        vector_norm(b, b.at(0) - b.at(1) + b.arg("eps"), (b.constant(-1), b.arg("keepdim")), b.constant(()), b.arg("p"))
    });

    t.direct("cumsum", CumulativeSum, "self dim dtype");
    t.direct("cumprod", CumulativeProd, "self dim dtype");
    t.direct("logcumsumexp _logcumsumexp", CumulativeLogSumExp, "self dim");
    t.direct("cummax", CumulativeMax, "self dim");
    t.direct("cummin", CumulativeMin, "self dim");
}
