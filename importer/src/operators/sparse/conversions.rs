//! Making sparse tensors, and reading their parts.

use unjit_graph::DType;
use unjit_graph::ops::methods::{Arrange, Container, Factory, Reduce, Scalar, Tensor, View};

use super::form::{COO, CSC, CSR, Sparse, compressed, decompressed, is_sparse};
use super::{sparse_argument, support_only};
use crate::convert::{Builder, Var};
use crate::operators::Table;

/// One more than the greatest index of each row, or 0 if there are none, as a list.
fn least_sizes(indices: Var) -> Var {
    (indices.pad([1, 0], "constant", -1).amax(1, false) + 1).to_list(1)
}

fn dense_sizes(values: Var) -> Var {
    values.sizes().sequence_slice(1, (), 1)
}

/// Checks what PyTorch checks of any new sparse tensor, which is not whether its indices are in range.
fn checked(x: Sparse) -> Var {
    let wanted = x.b.list(x.b.when(x.is_coo(), || x.indices, || x.places).size(-1));
    let wanted = wanted.sequence_join(x.sizes.sequence_slice(x.sparse_rank(), (), 1));
    let fits = x.values.sizes().equals(wanted).scalar_and(x.sparse_rank().less_equal(x.sizes.length()));
    x.b.need(
        fits,
        "indices and values that fit the sizes {}, not {} and {}",
        &[x.sizes, x.indices.sizes(), x.values.sizes()],
    );
    x.tuple()
}

fn from_coordinates<'b>(b: &'b Builder<'b>) -> Var<'b> {
    // The indices and the values say all that these would.
    b.ignore("sparse_dim dense_dim layout");
    b.of_dtype("indices", &[DType::I64]);
    let (indices, values) = (b.of_rank("indices", 2..=2), b.call("atleast_1d", b.arg("values")));
    let sizes = b.try_arg("size").unwrap_or_else(|| least_sizes(indices).sequence_join(dense_sizes(values)));
    let is_ordered = b.arg("is_coalesced").or_else(|| b.constant(false));
    checked(Sparse::coo(b, sizes, indices, values.to(b.arg("dtype")), is_ordered))
}

fn from_compressed<'b>(b: &'b Builder<'b>, layout: Var<'b>) -> Var<'b> {
    let [indices, places, values] = [0, 1, 2].map(|index| b.at(index));
    support_only(b, indices.rank().equals(1), "for a batch of matrices");
    support_only(b, b.tuple((CSR, CSC)).contains(layout), "with a layout other than CSR or CSC");
    let inferred = || {
        let (outer, inner) = (indices.size(0).scalar_sub(1), least_sizes(places.unsqueeze(0)).item(0));
        let sizes = b.when(layout.equals(CSR), || b.list((outer, inner)), || b.list((inner, outer)));
        sizes.sequence_join(dense_sizes(values))
    };
    let (sizes, values) = (b.try_arg("size").unwrap_or_else(inferred), values.to(b.arg("dtype")));
    checked(Sparse { b, layout, sizes, indices, places, values, is_ordered: b.constant(true) })
}

fn to_sparse<'b>(b: &'b Builder<'b>, layout: Var<'b>) -> Var<'b> {
    let x = b.arg("self");
    let of_dense = || {
        let all_but_dense = || x.rank().scalar_sub(b.arg_or("dense_dim", ()).or_else(|| b.constant(0)));
        Sparse::from_dense(b, x, b.try_arg("sparse_dim").unwrap_or_else(all_but_dense)).tuple()
    };
    Sparse::of(b, b.when(is_sparse(b, x), || x, of_dense)).in_layout(layout).tuple()
}

/// The argument `self`, which must have one of these layouts.
fn of_layout<'b>(b: &'b Builder<'b>, layout: i64, name: &str) -> Sparse<'b> {
    let x = sparse_argument(b, "self");
    b.need(x.layout.equals(layout), &format!("a tensor of the layout {name}"), &[]);
    x
}

/// The argument `self`, whose entries must be in order.
fn already_coalesced<'b>(b: &'b Builder<'b>) -> Sparse<'b> {
    let x = sparse_argument(b, "self");
    b.need(x.is_coalesced(), "a coalesced tensor; call coalesce() first", &[]);
    x
}

pub(super) fn register(t: &mut Table) {
    t.row(
        "sparse_coo_tensor.{indices,indices_size} _sparse_coo_tensor_unsafe _sparse_coo_tensor_with_dims_and_tensors",
        from_coordinates,
    );
    t.row("sparse_coo_tensor.size", |b| {
        b.ignore("layout");
        let (sizes, dtype) = (b.arg("size"), b.arg("dtype").or_else(|| b.constant(DType::F32)));
        let indices = b.list((sizes.length(), 0)).full(0, DType::I64, ());
        Sparse::coo(b, sizes, indices, b.list(0).full(0, dtype, ()), true).tuple()
    });
    for (overloads, layout) in [
        ("sparse_csr_tensor.{crow_col_value,crow_col_value_size} _sparse_csr_tensor_unsafe", CSR),
        ("sparse_csc_tensor.{ccol_row_value,ccol_row_value_size} _sparse_csc_tensor_unsafe", CSC),
        ("sparse_compressed_tensor.{comp_plain_value,comp_plain_value_size} _sparse_compressed_tensor_unsafe", CSR),
    ] {
        t.row(overloads, move |b| from_compressed(b, b.arg("layout").or_else(|| b.constant(layout))));
    }
    for (overloads, layout) in [
        ("to_sparse.{,sparse_dim} _to_sparse.{,sparse_dim}", COO),
        ("to_sparse_csr _to_sparse_csr", CSR),
        ("to_sparse_csc _to_sparse_csc", CSC),
    ] {
        t.row(overloads, move |b| to_sparse(b, b.arg_or("layout", ()).or_else(|| b.constant(layout))));
    }

    t.row("coalesce _coalesce", |b| of_layout(b, COO, "COO").coalesced().tuple());
    t.row("is_coalesced", |b| of_layout(b, COO, "COO").is_coalesced());
    // A tuple cannot change, so only the result has the new flag. Without it, the tensor is merely coalesced again.
    t.row("_coalesced _coalesced_", |b| Sparse { is_ordered: b.arg("coalesced"), ..of_layout(b, COO, "COO") }.tuple());
    t.row("values", |b| already_coalesced(b).values);
    t.row("indices", |b| {
        already_coalesced(b);
        of_layout(b, COO, "COO").indices
    });
    t.row("_values", |b| of_layout(b, COO, "COO").values);
    t.row("_indices", |b| of_layout(b, COO, "COO").indices);
    t.row("crow_indices", |b| of_layout(b, CSR, "CSR").indices);
    t.row("col_indices", |b| of_layout(b, CSR, "CSR").places);
    t.row("ccol_indices", |b| of_layout(b, CSC, "CSC").indices);
    t.row("row_indices", |b| of_layout(b, CSC, "CSC").places);
    t.row("_nnz", |b| {
        let x = sparse_argument(b, "self");
        b.when(x.is_coo(), || x.indices, || x.places).size(-1)
    });
    t.row("sparse_dim", |b| b.when(is_sparse(b, b.at(0)), || Sparse::of(b, b.at(0)).sparse_rank(), || b.constant(0)));
    t.row("dense_dim", |b| {
        let of_sparse = || {
            let x = Sparse::of(b, b.at(0));
            x.values.rank().scalar_sub(b.when(x.is_coo(), || b.constant(1), || x.places.rank()))
        };
        b.when(is_sparse(b, b.at(0)), of_sparse, || b.at(0).rank())
    });

    t.row("_convert_indices_from_coo_to_csr", |b| as_asked(b, compressed(b, b.of_rank("self", 1..=1), b.arg("size"))));
    t.row("_convert_indices_from_csr_to_coo", |b| {
        let starts = b.arg("crow_indices");
        support_only(b, starts.rank().equals(1), "for a batch of matrices");
        let indices = b.list((decompressed(b, starts), b.arg("col_indices"))).stack(0);
        as_asked(b, b.when(b.arg("transpose"), || indices.flip([0]), || indices))
    });
}

fn as_asked<'b>(b: &'b Builder, indices: Var<'b>) -> Var<'b> {
    b.when(b.arg("out_int32"), || indices.to(DType::I32), || indices)
}
