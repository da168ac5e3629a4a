//! Operators on runs of neighbouring slices, whose bounds a tensor gives.

use unjit_graph::DType;
use unjit_graph::ops::methods::{Arrange, Container, Elementwise, Factory, Index, Reduce, Scalar, Sort, Tensor, View};

use super::Table;
use super::factories::count_to;
use crate::convert::{Builder, Var};

/// Where each segment starts along the last dimension, and then where the last one ends.
fn segment_bounds<'b>(b: &'b Builder, size: Var<'b>) -> Var<'b> {
    let [lengths, offsets] = ["lengths", "offsets"].map(|name| b.of_dtype(name, &[DType::I32, DType::I64]));
    b.need(lengths.is_none().scalar_and(offsets.is_none()).not(), "`lengths` or `offsets`", &[]);
    let of_lengths = || {
        let bounds = lengths.cumulative_sum(-1, ()).pad([1, 0], "constant", 0);
        let is_whole = || bounds.select(-1, -1).eq(size).all((), false).to_bool();
        b.need(b.when(b.arg("unsafe"), || b.constant(true), is_whole), "`lengths` to add up to {}", &[size]);
        bounds
    };
    b.when(offsets.is_none(), of_lengths, || offsets.to(DType::I64))
}

fn segment_reduce<'b>(b: &'b Builder<'b>) -> Var<'b> {
    let [data, reduction, axis, initial] = b.args("data reduce axis initial");
    let size = data.size(axis);
    let (axis, bounds) = (axis.scalar_remainder(data.rank()), segment_bounds(b, size));
    let leading = bounds.sizes().sequence_slice((), -1, 1);
    let fits = leading.equals(data.sizes().sequence_slice((), axis, 1));
    b.need(fits, "a row of segments for each place before `axis`, unlike {}", &[bounds.sizes()]);
    let lengths = bounds.slice(-1, 1, (), 1) - bounds.slice(-1, (), -1, 1);
    let is_valid = lengths.ge(0).all((), false).logical_and(bounds.clamp(0, size).eq(bounds).all((), false));
    b.need(is_valid.to_bool(), "segments that follow one another within {} elements", &[size]);

    let trailing = data.sizes().sequence_slice(axis.scalar_add(1), (), 1);
    let broadcasting = |x: Var<'b>| x.reshape(x.sizes().sequence_join(b.list(1).sequence_repeat(trailing.length())));
    // A spare segment at each end takes the slices that lie outside all the others.
    let places = count_to(b, size).expand(leading.sequence_join([size]));
    let segments = broadcasting(bounds.search(places, true)).expand(data.sizes());
    let sizes = leading.sequence_join([lengths.size(-1).scalar_add(2)]).sequence_join(trailing);

    let names = b.tuple(("sum", "mean", "prod", "max", "amax", "min", "amin"));
    b.need(names.contains(reduction), "`reduce` to be one of {}, not {}", &[names, reduction]);
    let identities = b.tuple((0.0, 0.0, 1.0, f64::NEG_INFINITY, f64::NEG_INFINITY, f64::INFINITY, f64::INFINITY));
    let start = sizes.full(initial.or_else(|| identities.item(names.index_of(reduction))), data.dtype(), ());
    let reduced = |reduction| start.scatter(axis, segments, data, reduction, true).slice(axis, 1, -1, 1);
    let mean = || {
        // An empty segment has the initial value, or else NaN.
        let counts = b.when(initial.is_none(), || lengths, || lengths.maximum(1));
        reduced(b.constant("sum")) / broadcasting(counts)
    };
    b.when(reduction.equals("mean"), mean, || reduced(reduction)).contiguous(0)
}

/// A matrix product for each group. A batch has a matrix for each; a lone matrix is cut into them at the ends in `offs`.
fn grouped_product<'b>(b: &'b Builder<'b>) -> Var<'b> {
    let [left, right] = ["self", "mat2"].map(|name| b.of_rank(name, 2..=3));
    let [is_left_cut, is_right_cut] = [left, right].map(|x| x.rank().equals(2));
    let ends = b.of_rank("offs", 1..=1);
    let is_cut = is_left_cut.scalar_or(is_right_cut);
    b.need(ends.is_none().not_equal(is_cut), "`offs` if an operand is one matrix, and only then", &[]);
    let dtype = b.arg("out_dtype").or_else(|| left.dtype());
    b.need(dtype.equals(left.dtype()), "`out_dtype` to be that of its operands", &[]);

    let by_groups = || {
        let bounds = b.list(0).sequence_join(b.of_dtype("offs", &[DType::I32]).to_list(1));
        let groups = b.call("prim::rangelist", ends.size(0));
        let piece = |x: Var<'b>, dim: i64, group: Var<'b>| {
            x.slice(dim, bounds.item(group), bounds.item(group.scalar_add(1)), 1)
        };
        let member = |batch: Var<'b>, group: Var<'b>| {
            b.need(batch.size(0).equals(ends.size(0)), "an end in `offs` for each of {} matrices", &[batch.size(0)]);
            batch.select(0, group)
        };
        let products =
            |operands: &dyn Fn(Var<'b>) -> (Var<'b>, Var<'b>)| groups.map_items(|group| b.call("mm", operands(group)));
        // What lies past the last end belongs to no group, and gives zeros.
        let joined = |parts: Var<'b>, dim: i64, whole: Var<'b>| {
            let joined = parts.concat(dim);
            let missing = whole.size(dim).scalar_sub(joined.size(dim));
            joined.pad(if dim == 0 { b.list((0, 0, 0, missing)) } else { b.list((0, missing)) }, "constant", 0)
        };
        let of_rows = || joined(products(&|group| (piece(left, 0, group), member(right, group))), 0, left);
        let of_columns = || joined(products(&|group| (member(left, group), piece(right, 1, group))), 1, right);
        let of_terms = || products(&|group| (piece(left, 1, group), piece(right, 0, group))).stack(0);
        b.when(is_left_cut, || b.when(is_right_cut, of_terms, of_rows), of_columns)
    };
    b.when(is_cut, by_groups, || b.call("bmm", (left, right)))
}

pub(super) fn register(t: &mut Table) {
    t.row("segment_reduce", segment_reduce);
    t.row("_grouped_mm", grouped_product);
}
