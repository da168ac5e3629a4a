//! Matrix products with a sparse operand.

use unjit_graph::DType;
use unjit_graph::ops::methods::{Arrange, Container, Factory, Index, Reduce, Scalar, Sort, Tensor, View};

use super::form::{CSR, Sparse, as_dense, compressed, decompressed, is_sparse};
use super::{SparseRows, sparse_argument, support_only};
use crate::convert::{Builder, Var};
use crate::operators::Table;
use crate::operators::dense::add_product;
use crate::operators::factories::count_to;

/// Checks that `a` is a matrix that can multiply one of these sizes and this dtype.
fn check_factors<'b>(a: Sparse<'b>, sizes: Var<'b>, dtype: Var<'b>) {
    let are_matrices = a.sizes.length().equals(2).scalar_and(sizes.length().equals(2));
    a.b.need(are_matrices.scalar_and(a.values.rank().equals(1)), "two matrices, not {} and {}", &[a.sizes, sizes]);
    a.b.need(a.sizes.item(1).equals(sizes.item(0)), "matrices that fit, not {} and {}", &[a.sizes, sizes]);
    a.b.need(a.values.dtype().equals(dtype), "matrices of one dtype", &[]);
}

/// A matrix with its entries grouped by row: where each row starts, and the columns and values. Places may repeat.
fn by_rows(a: Sparse) -> [Var; 3] {
    let b = a.b;
    let grouped = || {
        let a = a.to_coo();
        let [rows, columns] = a.indices.unbind(0).unpack();
        let sorted = || {
            let [rows, order] = rows.sort(0, false, ()).unpack();
            b.tuple((rows, columns.take(order), a.values.take(order)))
        };
        let [rows, columns, values] = b.when(a.is_ordered, || b.tuple((rows, columns, a.values)), sorted).unpack();
        b.tuple((compressed(b, rows, a.sizes.item(0)), columns, values))
    };
    let as_it_is = || b.tuple((a.indices.to(DType::I64), a.places.to(DType::I64), a.values));
    let [starts, columns, values] = b.when(a.layout.equals(CSR), as_it_is, grouped).unpack();
    let covers_all =
        starts.select(0, 0).to_int().equals(0).scalar_and(starts.select(0, -1).to_int().equals(values.size(0)));
    let fits = covers_all.scalar_and(starts.size(0).equals(a.sizes.item(0).scalar_add(1)));
    b.need(fits, "a sparse matrix's indices to lie within its sizes {}", &[a.sizes]);
    [starts, columns, values]
}

/// Each row of the result is a weighted sum of rows of `x`, as a bag of embeddings is.
fn sparse_by_dense<'b>(a: Sparse<'b>, x: Var<'b>) -> Var<'b> {
    check_factors(a, x.sizes(), x.dtype());
    let [starts, columns, values] = by_rows(a);
    let (sum, has_last_offset, padding_index) = (0, true, ());
    x.embedding_bag(columns, starts, sum, values, has_last_offset, padding_index).item(0)
}

/// Pairs each entry of `a` with each entry in the row of `other` that its column names.
fn sparse_by_sparse<'b>(a: Sparse<'b>, other: Sparse<'b>) -> Var<'b> {
    let b = a.b;
    check_factors(a, other.sizes, other.values.dtype());
    let ([rows, inner], [starts, columns, values]) = (a.coordinates().unbind(0).unpack(), by_rows(other));
    let firsts = starts.index_select(0, inner);
    let pair_starts = (starts.index_select(0, inner + 1) - firsts).cumulative_sum(0, ()).pad([1, 0], "constant", 0);
    let lefts = decompressed(b, pair_starts);
    let rights = firsts.take(lefts) + count_to(b, lefts.size(0)) - pair_starts.take(lefts);
    let (sizes, indices) =
        (b.list((a.sizes.item(0), other.sizes.item(1))), b.list((rows.take(lefts), columns.take(rights))));
    let terms = Sparse::coo(b, sizes, indices.stack(0), a.values.take(lefts) * values.take(rights), false);
    terms.coalesced().in_layout(a.layout).tuple()
}

/// `torch.matmul`, where one operand or both are sparse matrices.
fn product<'b>(b: &'b Builder<'b>, left: Var<'b>, right: Var<'b>) -> Var<'b> {
    let with_sparse_left = || {
        let a = Sparse::of(b, left);
        let by_dense = || {
            let is_vector = right.rank().equals(1);
            let result = sparse_by_dense(a, b.when(is_vector, || right.unsqueeze(1), || right));
            b.when(is_vector, || result.squeeze(1), || result)
        };
        b.when(is_sparse(b, right), || sparse_by_sparse(a, Sparse::of(b, right)), by_dense)
    };
    let with_dense_left = || {
        let a = Sparse::of(b, right);
        let result = sparse_by_dense(a.transposed(), left.unsqueeze(0).flatten(0, -2).transpose(0, 1));
        let sizes = left.sizes().sequence_slice((), -1, 1).sequence_join([a.sizes.item(1)]);
        result.transpose(0, 1).contiguous(0).view(sizes)
    };
    b.when(is_sparse(b, left), with_sparse_left, with_dense_left)
}

/// The same, for an operator that has no ordinary row to take two dense matrices.
fn any_product<'b>(b: &'b Builder<'b>, left: Var<'b>, right: Var<'b>) -> Var<'b> {
    let is_any_sparse = is_sparse(b, left).scalar_or(is_sparse(b, right));
    b.when(is_any_sparse, || product(b, left, right), || b.call("mm", (left, right)))
}

/// A batch of sparse matrices is one matrix, with each of them on its diagonal.
fn batched_product<'b>(b: &'b Builder<'b>) -> Var<'b> {
    support_only(b, is_sparse(b, b.arg("mat2")).not(), "with a sparse `mat2`");
    let (a, x) = (sparse_argument(b, "self"), b.of_rank("mat2", 3..=3));
    b.need(a.sizes.length().equals(3), "a batch of sparse matrices, not the sizes {}", &[a.sizes]);
    let ([batch, height, width], keys) = (a.sizes.unpack(), a.keys());
    b.of_sizes("mat2", [batch, width, x.size(2)]);
    let [members, _, columns] = a.coordinates().unbind(0).unpack();
    let indices = b.list((b.call("floor_divide.Scalar", (keys, width)), members * width + columns)).stack(0);
    let diagonal =
        Sparse::coo(b, b.list((batch.scalar_mul(height), batch.scalar_mul(width))), indices, a.values, a.is_ordered);
    sparse_by_dense(diagonal, x.flatten(0, 1)).unflatten(0, [batch, height])
}

pub(super) fn register(t: &mut Table) {
    t.row("_sparse_mm _sparse_sparse_matmul", |b| any_product(b, b.at(0), b.at(1)));
    t.row("_sparse_addmm", |b| add_product(b, as_dense(b, any_product(b, b.at(1), b.at(2)))));
    t.row("_sparse_mm.reduce", |b| {
        let (a, [x, reduction]) = (sparse_argument(b, "sparse"), b.args("dense reduce"));
        check_factors(a, x.sizes(), x.dtype());
        let [rows, columns] = a.coordinates().unbind(0).unpack();
        let zeros = b.list((a.sizes.item(0), x.size(1))).full(0, x.dtype(), ());
        zeros.index_update(0, rows, x.index_select(0, columns) * a.values.unsqueeze(1), reduction, false)
    });
    t.row("sparse_sampled_addmm", |b| {
        let (mask, [left, right]) = (sparse_argument(b, "self"), ["mat1", "mat2"].map(|name| b.of_rank(name, 2..=2)));
        b.need(mask.sizes.equals([left.size(0), right.size(1)]), "a product of the sizes {}", &[mask.sizes]);
        b.of_sizes("mat2", [left.size(1), right.size(1)]);
        let ([rows, columns], [beta, alpha]) = (mask.coordinates().unbind(0).unpack(), b.args("beta alpha"));
        let terms = left.index_select(0, rows) * right.transpose(0, 1).index_select(0, columns);
        mask.with_values(terms.sum(1, false, ()) * alpha + mask.values * beta)
    });
}

pub(super) fn register_sparse(t: &mut SparseRows) {
    t.row("mm mv matmul", |b| product(b, b.at(0), b.at(1)));
    t.row("bmm", batched_product);
    t.row("addmm addmv", |b| {
        support_only(b, is_sparse(b, b.arg("self")).not(), "with a sparse `self`");
        add_product(b, as_dense(b, product(b, b.at(1), b.at(2))))
    });
    t.row("linear", |b| {
        let [x, weight, bias] = b.args("input weight bias");
        let transposed =
            b.when(is_sparse(b, weight), || Sparse::of(b, weight).transposed().tuple(), || weight.transpose(0, -1));
        let result = product(b, x, transposed);
        b.when(bias.is_none(), || result, || result + bias)
    });
}
