//! Products of vectors and tensors, other than `matmul` and its like.

use unjit_graph::Literal;
use unjit_graph::ops::ProductOp::*;
use unjit_graph::ops::methods::{Container, Scalar, Tensor, View};
use unjit_graph::ops::{ContainerOp, ReduceOp, ScalarOp, TensorOp, ViewOp};

use super::Table;
use crate::convert::{Builder, Var};

/// The argument at `index`, which must have this rank.
fn of_rank<'b>(b: &'b Builder, index: usize, rank: i64) -> Var<'b> {
    b.of_rank(&b.schema.arguments[index].name, rank..=rank)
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
    let (x, beta, product) = (b.fitting("self", product), b.arg("beta"), scaled(product, b.arg("alpha")));
    b.when(beta.equals(0), || product, || scaled(x, beta) + product)
}

/// A list of einsum's numbered labels as the letters of an equation.
fn letters<'b>(b: &'b Builder, labels: Var<'b>) -> Var<'b> {
    let alphabet = b.constant("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz");
    b.repeat(labels.length(), b.constant(""), |index, text| {
        let label = labels.item(index);
        b.need(b.constant(0).less_equal(label).scalar_and(label.less(52)), "labels from 0 to 51, not {}", &[label]);
        text.sequence_join(alphabet.item(label))
    })
}

pub(super) fn register(t: &mut Table) {
    t.row("einsum", |b| {
        b.ignore("path");
        let [equation, tensors] = b.args("equation tensors");
        b.when(tensors.length().equals(1), || tensors.item(0).relabel(equation), || b.op(Einsum, (equation, tensors)))
    });
    t.row("einsum.sublist", |b| {
        let arguments = b.rest(0);
        let pairs = arguments.chunks_exact(2);
        let result = pairs.remainder().first().map(|labels| b.constant("->").sequence_join(letters(b, *labels)));
        let terms = pairs.clone().map(|pair| letters(b, pair[1]));
        let terms = terms.reduce(|before, term| before.sequence_join(",").sequence_join(term));
        let equation = terms.into_iter().chain(result).fold(b.constant(""), Container::sequence_join);
        b.call("einsum", (equation, b.list(pairs.map(|pair| pair[0]).collect::<Vec<_>>())))
    });
    t.direct("tensordot", TensorDot, "self other dims_self dims_other");
    t.direct("kron", Kronecker, "self other");
    t.direct("cross linalg_cross", Cross, "self other dim");
    t.row("inner", |b| {
        let [x, y] = b.args("self other");
        let is_number = x.apply(TensorOp::Rank).op(ScalarOp::Min, y.apply(TensorOp::Rank)).equals(0);
        let contracted = || {
            b.need(x.size(-1).equals(y.size(-1)), "equal last sizes, not {} and {}", &[x.sizes(), y.sizes()]);
            x.op(TensorDot, (y, [-1], [-1]))
        };
        b.when(is_number, || x * y, contracted)
    });
    t.row("bilinear", |b| {
        let (x, weight) = (b.arg("input1"), b.of_rank("weight", 3..=3));
        let rows = x.sizes().sequence_slice((), -1, 1);
        let [x, y] =
            [("input1", 1), ("input2", 2)].map(|(name, dim)| b.of_sizes(name, rows.sequence_join([weight.size(dim)])));
        let bias = b.of_sizes("bias", [weight.size(0)]);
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
    t.row("addbmm", |b| {
        added_to_self(b, of_rank(b, 1, 3).op(TensorDot, (of_rank(b, 2, 3), [0, 2], [0, 1]))).contiguous(0)
    });
    t.row("linalg_multi_dot chain_matmul", |b| {
        let (factors, first) = (b.at(0), b.at(0).item(0).op(TensorOp::Clone, ()));
        let rest = factors.apply(ContainerOp::Length).op(ScalarOp::Sub, 1);
        b.need_rank(first, "the first tensor", 1..=2);
        b.repeat(rest, first, |index, product| {
            let (factor, is_last) = (factors.item(index.scalar_add(1)), index.scalar_add(1).equals(rest));
            let fits = factor.rank().equals(2).scalar_or(factor.rank().equals(1).scalar_and(is_last));
            b.need(fits, "matrices, with a vector only at an end, not the sizes {}", &[factor.sizes()]);
            b.call("matmul", (product, factor))
        })
    });
    t.row("linalg_vander vander", |b| {
        let x = b.call("atleast_1d", b.at(0));
        let count = b.arg("N").or_else(|| x.op(TensorOp::Size, -1));
        let powers = b.call("pow.Tensor_Tensor", (x.contiguous(0).unsqueeze(-1), b.call("arange", count)));
        b.when(b.arg_or("increasing", true), || powers, || b.call("flip", (powers, [-1])))
    });
}
