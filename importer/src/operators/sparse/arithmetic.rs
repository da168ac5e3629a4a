//! Elementwise operators on sparse tensors.

use unjit_graph::ops::methods::{Arrange, Elementwise, Index, Scalar, Sort, Tensor, View};

use super::form::{Sparse, as_dense, is_sparse};
use super::{SparseRows, on_dense, sparse_argument};
use crate::convert::{Builder, Var};
use crate::operators::Table;

fn sizes_of<'b>(b: &'b Builder<'b>, x: Var<'b>) -> Var<'b> {
    b.when(is_sparse(b, x), || Sparse::of(b, x).sizes, || x.sizes())
}

/// Both operands, which must be sparse tensors that are laid out alike.
fn sparse_operands<'b>(b: &'b Builder<'b>) -> [Sparse<'b>; 2] {
    let [x, y] = ["self", "other"].map(|name| sparse_argument(b, name));
    let fits = x.sizes.equals(y.sizes).scalar_and(x.sparse_rank().equals(y.sparse_rank()));
    b.need(fits, "sparse tensors of equal sizes and sparse dimensions, not {} and {}", &[x.sizes, y.sizes]);
    [x, y]
}

fn are_both_sparse<'b>(b: &'b Builder) -> Var<'b> {
    is_sparse(b, b.arg("self")).scalar_and(is_sparse(b, b.arg("other")))
}

/// `self + alpha * other`, or the same with a minus. It is sparse if both are.
fn sum<'b>(b: &'b Builder<'b>) -> Var<'b> {
    let [left, right, alpha] = b.args("self other alpha");
    let of_entries = || {
        let [x, y] = sparse_operands(b);
        let added = on_dense(b, vec![x.zero_values(y.values.size(0)), y.values, alpha]);
        let (indices, values) = (b.list((x.coordinates(), y.coordinates())), b.list((x.values, added)));
        Sparse::coo(b, x.sizes, indices.concat(1), values.concat(0), false).coalesced().in_layout(x.layout).tuple()
    };
    let of_elements = || {
        let sizes = [left, right].map(|x| sizes_of(b, x));
        b.need(sizes[0].equals(sizes[1]), "a dense and a sparse tensor of equal sizes, not {} and {}", &sizes);
        on_dense(b, vec![as_dense(b, left), as_dense(b, right), alpha])
    };
    b.when(are_both_sparse(b), of_entries, of_elements)
}

/// The product has an entry wherever each sparse operand has one.
fn product<'b>(b: &'b Builder<'b>) -> Var<'b> {
    let [left, right] = b.args("self other");
    let of_common_entries = || {
        let [x, y] = sparse_operands(b);
        let (layout, x, y) = (x.layout, x.coalesced(), y.coalesced());
        let (keys, other_keys) = (x.keys(), y.keys());
        let found = other_keys.search(keys, false);
        let common = other_keys.pad([0, 1], "constant", -1).take(found).eq(keys).nonzero().select(1, 0);
        let values = x.values.index_select(0, common) * y.values.index_select(0, found.take(common));
        Sparse::coo(b, x.sizes, x.indices.index_select(1, common), values, true).in_layout(layout).tuple()
    };
    let scaled = |x: Sparse<'b>, dense: Var<'b>| {
        x.with_values(x.values * b.when(dense.rank().equals(0), || dense, || x.pick(dense)))
    };
    let with_dense =
        || b.when(is_sparse(b, left), || scaled(Sparse::of(b, left), right), || scaled(Sparse::of(b, right), left));
    b.when(are_both_sparse(b), of_common_entries, with_dense)
}

/// The ordinary operator on the values of `x`, with the other arguments as they are.
fn on_each_value<'b>(b: &'b Builder<'b>, x: Sparse<'b>) -> Var<'b> {
    x.with_values(on_dense(b, [vec![x.values], b.rest(1)].concat()))
}

/// The argument `self` with one entry for each place, as a function that is not linear needs it.
fn without_repeats<'b>(b: &'b Builder<'b>) -> Sparse<'b> {
    let x = sparse_argument(b, "self");
    x.unless(x.is_coo(), || x.coalesced())
}

pub(super) fn register(t: &mut Table) {
    t.row("sparse_mask", |b| {
        let (x, mask) = (as_dense(b, b.arg("self")), sparse_argument(b, "mask"));
        b.need(x.sizes().equals(mask.sizes), "a mask of the sizes {}, not {}", &[x.sizes(), mask.sizes]);
        mask.with_values(mask.pick(x))
    });
}

pub(super) fn register_sparse(t: &mut SparseRows) {
    t.row("add.Tensor sub.Tensor", sum);
    t.row("mul.Tensor", product);
    t.row("neg mul.Scalar div.Scalar", |b| on_each_value(b, sparse_argument(b, "self")));
    t.row("div.Tensor", |b| {
        b.of_rank("other", 0..=0);
        on_each_value(b, sparse_argument(b, "self"))
    });
    // These take 0 to 0.
    t.row("abs sign relu sqrt square tanh sin log1p expm1 ceil floor trunc", |b| on_each_value(b, without_repeats(b)));
    t.row("pow.Tensor_Scalar", |b| {
        b.need(b.arg("exponent").not_equal(0), "an exponent other than 0 for a sparse tensor", &[]);
        on_each_value(b, without_repeats(b))
    });
}
