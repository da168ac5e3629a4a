//! Sorting and searching, and the statistics that are read from a sorted tensor.

use unjit_graph::DType;
use unjit_graph::ops::ElementwiseOp::{Equal, Floor, FloorDiv, Greater, Less, Where};
use unjit_graph::ops::{
    ContainerOp, ElementwiseOp, FactoryOp, GradientOp, IndexOp, ReduceOp, SortOp, TensorOp, ViewOp,
};

use super::Table;
use super::arranging::{flat, sizes};
use crate::convert::{Builder, IntoVar, Var};

fn sorted<'b>(x: Var<'b>, dim: impl IntoVar) -> [Var<'b>; 2] {
    x.op(SortOp::Sort, (dim, false, ())).unpack()
}

/// How many elements along `dim` are not NaN, with that dimension kept.
fn count_numbers<'b>(x: Var<'b>, dim: impl IntoVar) -> Var<'b> {
    x.op(Equal, x).op(ReduceOp::Sum, (dim, true, ()))
}

fn length<'b>(b: &'b Builder, x: Var<'b>, dim: Var<'b>) -> Var<'b> {
    b.call("atleast_1d", x).op(TensorOp::Size, dim)
}

/// The elements at one place of the sorted `dim`, and their indices. `place` gets the sorted tensor, and keeps `dim`.
fn order_statistic<'b>(b: &'b Builder, x: Var<'b>, place: impl FnOnce(Var<'b>, Var<'b>) -> Var<'b>) -> Var<'b> {
    let (dim, keep) = (b.arg_or("dim", 0), b.arg_or("keepdim", false));
    let results = sorted(x, dim);
    let place = place(results[0], dim);
    let pick = |all: Var<'b>| {
        let picked = all.op(IndexOp::Gather, (dim, place));
        b.when(keep, || picked, || picked.op(ViewOp::Squeeze, dim))
    };
    b.tuple(results.map(pick).to_vec())
}

/// The lower of the middle elements. Unless NaNs are ignored, the first of them.
fn median<'b>(b: &'b Builder, x: Var<'b>) -> Var<'b> {
    order_statistic(b, x, |sorted, dim| {
        let (count, length) = (count_numbers(sorted, dim), length(b, x, dim));
        let middle = |count: Var<'b>| (count - 1).op(FloorDiv, 2);
        match b.schema.name.contains("nan") {
            true => middle(count.op(Equal, 0).op(Where, (length, count))),
            false => count.op(Less, length).op(Where, (count, middle(count))),
        }
    })
}

fn quantile<'b>(b: &'b Builder) -> Var<'b> {
    let [x, q, dim, keep, interpolation] = b.args("self q dim keepdim interpolation");
    let dtype = x.apply(TensorOp::DType);
    let q =
        if b.schema.overload.starts_with("scalar") { q.op(TensorOp::FromData, dtype) } else { b.of_rank("q", 0..=1) };
    b.require(b.call("equal", (q, q.op(ElementwiseOp::Clamp, (0, 1)))), "quantiles must lie between 0 and 1");
    let rows = b.when(dim.is_none(), || flat(x), || b.call("atleast_1d", x).op(ViewOp::MoveDims, (dim, -1)));
    let [rows, _] = sorted(rows, -1);
    let (count, length) = (count_numbers(rows, -1), rows.op(TensorOp::Size, -1));
    let mut ranks = (count - 1).op(ElementwiseOp::Maximum, 0) * flat(q);
    if !b.schema.name.contains("nan") {
        ranks = count.op(Less, length).op(Where, (count.op(ViewOp::To, dtype), ranks));
    }
    let at = |ranks: Var<'b>| rows.op(IndexOp::Gather, (-1, ranks.op(ViewOp::To, DType::I64)));
    let (lower, higher) = (at(ranks), at(ranks.apply(ElementwiseOp::Ceil)));
    let choices = [
        ("lower", lower),
        ("higher", higher),
        ("nearest", at(ranks.apply(ElementwiseOp::Round))),
        ("midpoint", lower.op(ElementwiseOp::Lerp, (higher, 0.5))),
        ("linear", lower.op(ElementwiseOp::Lerp, (higher, ranks - ranks.apply(Floor)))),
    ];
    let names = b.tuple(choices.map(|(name, _)| b.constant(name)).to_vec());
    let chosen =
        b.tuple(choices.map(|(_, values)| values).to_vec()).item(names.op(ContainerOp::IndexOf, interpolation));
    let reduced = sizes(x.op(ReduceOp::Amax, (dim, keep)));
    chosen.op(ViewOp::MoveDims, (-1, 0)).op(ViewOp::Reshape, sizes(q).op(ContainerOp::Join, reduced))
}

fn search<'b>(b: &'b Builder, sorted: Var<'b>, right: Var<'b>) -> Var<'b> {
    let places = sorted.op(SortOp::Search, (b.arg("self"), right));
    b.when(b.arg("out_int32"), || places.op(ViewOp::To, DType::I32), || places)
}

/// Where the equals of each value start and end in a sorted tensor.
fn equal_range<'b>(sorted: Var<'b>, values: Var<'b>) -> [Var<'b>; 2] {
    [false, true].map(|right| sorted.op(SortOp::Search, (values, right)))
}

pub(super) fn register(t: &mut Table) {
    t.row("sort sort.stable argsort argsort.stable msort", |b| {
        b.ignore("stable");
        let both = b.at(0).op(SortOp::Sort, (b.arg_or("dim", 0), b.arg_or("descending", false), ()));
        match b.schema.name.as_str() {
            "aten::msort" => both.item(0),
            "aten::argsort" => both.item(1),
            _ => both,
        }
    });
    t.row("topk", |b| {
        b.ignore("sorted");
        b.op(SortOp::Sort, &b.args::<4>("self dim largest k")[..])
    });
    t.row("kthvalue", |b| {
        order_statistic(b, b.at(0), |sorted, dim| {
            count_numbers(sorted, dim).op(FactoryOp::FullLike, (b.arg("k"), (), ())) - 1
        })
    });
    t.row("median.dim nanmedian.dim", |b| median(b, b.at(0)));
    t.row("median nanmedian", |b| {
        let nothing = || b.constant(f64::NAN).op(TensorOp::FromData, b.at(0).apply(TensorOp::DType));
        // As the largest of the elements that equal it, it shares its gradient among them as PyTorch's does.
        let among_equals = || {
            let (x, middle) = (flat(b.at(0)), median(b, flat(b.at(0).apply(GradientOp::Detach))).item(0));
            let is_middle = x.op(Equal, middle).op(
                ElementwiseOp::LogicalOr,
                x.op(ElementwiseOp::NotEqual, x)
                    .op(ElementwiseOp::LogicalAnd, middle.op(ElementwiseOp::NotEqual, middle)),
            );
            x.op(IndexOp::Index, [is_middle]).op(ReduceOp::Amax, ((), false))
        };
        let alone = || median(b, flat(b.at(0))).item(0);
        let found = || b.when(b.at(0).apply(GradientOp::RequiresGrad), among_equals, alone);
        b.when(b.at(0).apply(TensorOp::Numel).equals(0), nothing, found)
    });
    t.row("mode", |b| {
        order_statistic(b, b.at(0), |sorted, dim| {
            let rows = b.call("atleast_1d", sorted).op(ViewOp::Transpose, (dim, -1));
            let [starts, ends] = equal_range(rows, rows);
            let last = ends.op(IndexOp::Gather, (-1, (ends - starts).op(ReduceOp::ArgMax, (-1, true)))) - 1;
            last.op(ViewOp::Transpose, (dim, -1)).op(ViewOp::Reshape, sizes(count_numbers(sorted, dim)))
        })
    });
    t.row("quantile quantile.scalar nanquantile nanquantile.scalar", quantile);

    t.row("_unique _unique2 unique_dim unique_consecutive unique_dim_consecutive", |b| {
        b.ignore("sorted return_inverse return_counts");
        let results = b.at(0).op(SortOp::Unique, (b.arg_or("dim", ()), b.schema.name.contains("consecutive")));
        b.tuple(&results.unpack::<3>()[..b.schema.returns.len()])
    });
    t.row("bucketize.{Tensor,Scalar}", |b| search(b, b.arg("boundaries"), b.arg("right")));
    t.row("searchsorted.{Tensor,Scalar}", |b| {
        let [x, sorter, side, right] = b.args("sorted_sequence sorter side right");
        let x = b.when(sorter.is_none(), || x, || x.op(IndexOp::Gather, (-1, sorter)));
        let named = || b.tuple(("left", "right")).op(ContainerOp::IndexOf, side).equals(1);
        search(b, x, b.when(side.is_none(), || right, named))
    });
    t.row("isin.{Tensor_Tensor,Scalar_Tensor,Tensor_Scalar}", |b| {
        b.ignore("assume_unique");
        let found = if b.schema.overload == "Tensor_Scalar" {
            b.at(0).op(Equal, b.at(1))
        } else {
            let set = flat(b.at(1));
            let [starts, ends] = equal_range(sorted(set.op(IndexOp::Index, [set.op(Equal, set)]), 0)[0], b.at(0));
            ends.op(Greater, starts)
        };
        found.op(ElementwiseOp::NotEqual, b.arg("invert"))
    });
}
