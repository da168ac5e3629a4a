//! Products of vectors and tensors, other than `matmul` and its like.

use unjit_graph::Literal;
use unjit_graph::ops::ProductOp::*;
use unjit_graph::ops::{ContainerOp, ReduceOp, ScalarOp, TensorOp, ViewOp};

use super::Table;
use crate::convert::{Builder, Var};

/// The argument at `index`, which must have this rank.
fn of_rank<'b>(b: &'b Builder, index: usize, rank: i64) -> Var<'b> {
    let message = format!("`{}` of {} must have rank {rank}", b.schema.arguments[index].name, b.schema.name);
    b.require(b.at(index).apply(TensorOp::Rank).equals(rank), &message);
    b.at(index)
}

fn outer<'b>(b: &'b Builder, first: usize) -> Var<'b> {
    of_rank(b, first, 1).op(ViewOp::Unsqueeze, 1) * of_rank(b, first + 1, 1)
}

/// `beta * self + alpha * product`. Both factors take the product's dtype, and a `beta` of 0 hides NaN.
fn added_to_self<'b>(b: &'b Builder, product: Var<'b>) -> Var<'b> {
    let scaled = |x: Var<'b>, factor: Var<'b>| match factor.literal() {
        Some(Literal::Int(1)) => x,
        _ => x * factor.op(TensorOp::FromData, product.apply(TensorOp::DType)),
    };
    let ([x, beta], product) = (b.args("self beta"), scaled(product, b.arg("alpha")));
    b.when(beta.equals(0), || product, || scaled(x, beta) + product)
}

pub(super) fn register(t: &mut Table) {
    t.row("einsum", |b| {
        b.ignore("path");
        b.op(Einsum, (b.arg("equation"), b.arg("tensors")))
    });
    t.direct("tensordot", TensorDot, "self other dims_self dims_other");
    t.direct("kron", Kronecker, "self other");
    t.direct("cross linalg_cross", Cross, "self other dim");
    t.row("inner", |b| {
        let [x, y] = b.args("self other");
        let is_number = x.apply(TensorOp::Rank).op(ScalarOp::Min, y.apply(TensorOp::Rank)).equals(0);
        b.when(is_number, || x * y, || x.op(TensorDot, (y, [-1], [-1])))
    });
    t.row("bilinear", |b| {
        let [x, y, weight, bias] = b.args("input1 input2 weight bias");
        let product = b.op(Einsum, ("...i,oij,...j->...o", [x, weight, y]));
        b.when(bias.is_none(), || product, || product + bias)
    });
    t.row("dot", |b| b.call("matmul", (of_rank(b, 0, 1), of_rank(b, 1, 1))));
    t.row("vdot", |b| b.call("dot", (b.call("conj", b.at(0)), b.at(1))));
    t.row("linalg_vecdot", |b| {
        let products = b.call("conj", b.at(0)) * b.at(1);
        products.op(ReduceOp::Sum, (b.arg("dim"), false, products.apply(TensorOp::DType)))
    });
    t.row("mv", |b| b.call("matmul", (of_rank(b, 0, 2), of_rank(b, 1, 1))));
    t.row("outer ger", |b| outer(b, 0));
    t.row("addr", |b| added_to_self(b, outer(b, 1)));
    t.row("addmv", |b| added_to_self(b, b.call("mv", (b.at(1), b.at(2)))));
    t.row("addbmm", |b| added_to_self(b, of_rank(b, 1, 3).op(TensorDot, (of_rank(b, 2, 3), [0, 2], [0, 1]))));
    t.row("linalg_multi_dot chain_matmul", |b| {
        let (factors, first) = (b.at(0), b.at(0).item(0).op(TensorOp::Clone, ()));
        let rest = factors.apply(ContainerOp::Length).op(ScalarOp::Sub, 1);
        b.repeat(rest, first, |index, product| b.call("matmul", (product, factors.item(index.op(ScalarOp::Add, 1)))))
    });
    t.row("linalg_vander vander", |b| {
        let x = b.call("atleast_1d", b.at(0));
        let count = b.arg("N").or_else(|| x.op(TensorOp::Size, -1));
        let powers = b.call("pow.Tensor_Tensor", (x.op(ViewOp::Unsqueeze, -1), b.call("arange", count)));
        b.when(b.arg_or("increasing", true), || powers, || b.call("flip", (powers, [-1])))
    });
}
