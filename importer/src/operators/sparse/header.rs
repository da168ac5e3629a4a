//! A sparse tensor's sizes, dtype and layout, and the operators that change only those.

use unjit_graph::ops::methods::{Container, Index, Reduce, Scalar, Tensor, View};
use unjit_graph::{DType, Type};

use super::form::{COO, CSR, Sparse, is_sparse};
use super::{SparseRows, on_dense, support_only};
use crate::convert::{Builder, Var};

fn first<'b>(b: &'b Builder<'b>) -> Sparse<'b> {
    Sparse::of(b, b.at(0))
}

/// The ordinary operator, with each sparse tensor's values in its place.
fn on_values<'b>(b: &'b Builder<'b>) -> Var<'b> {
    let arguments = b.schema.arguments.iter().zip(b.rest(0)).map(|(argument, x)| match argument.ty {
        Type::Tensor => b.when(is_sparse(b, x), || Sparse::of(b, x).values, || x),
        // `to` cannot change a layout, and a trace names the one that the tensor has.
        _ if argument.name == "layout" => b.constant(()),
        _ => x,
    });
    on_dense(b, arguments.collect())
}

fn transpose<'b>(b: &'b Builder<'b>, dims: [Var<'b>; 2]) -> Var<'b> {
    let x = first(b);
    let order = b.call("prim::rangelist", x.sizes.length());
    let [one, other] = dims.map(|dim| order.item(dim));
    let swapped = || {
        support_only(b, one.scalar_max(other).less(x.sparse_rank()), "on a dense dimension of a sparse tensor");
        let of_coordinates = || {
            let order = order.container_copy();
            order.set_item(one, other);
            order.set_item(other, one);
            let indices = x.indices.index_select(0, order.sequence_slice((), x.sparse_rank(), 1).from_data(DType::I64));
            Sparse::coo(b, order.map_items(|dim| x.sizes.item(dim)), indices, x.values, false).tuple()
        };
        // A matrix takes the path that has no loop, so that a saved one's transpose folds.
        b.when(x.sizes.length().equals(2), || x.transposed().tuple(), of_coordinates)
    };
    b.when(one.equals(other), || b.at(0), swapped)
}

pub(super) fn register_sparse(t: &mut SparseRows) {
    t.row("size sym_size", |b| first(b).sizes);
    t.row("size.int sym_size.int len.Tensor", |b| first(b).sizes.item(b.at_or(1, 0)));
    t.row("dim", |b| first(b).sizes.length());
    t.row("numel sym_numel", |b| first(b).sizes.from_data(DType::I64).prod((), false, ()).to_int());
    t.row("prim::layout", |b| first(b).layout);
    t.row("prim::is_sparse", |b| first(b).layout.equals(COO));
    t.row("prim::is_sparse_csr", |b| first(b).layout.equals(CSR));
    t.row("prim::dtype is_floating_point is_complex element_size", on_values);

    t.row("to_dense", |b| first(b).to_dense().to(b.arg("dtype")));
    t.row(
        "to.{device,dtype,dtype_layout,other,prim_Device,prim_dtype,prim_other} _to_copy type_as clone detach",
        |b| {
            let converted = on_values(b);
            b.when(is_sparse(b, b.at(0)), || first(b).with_values(converted), || converted)
        },
    );

    t.row("transpose.int", |b| transpose(b, b.args("dim0 dim1")));
    t.row("mT mT.a", |b| transpose(b, [b.constant(-2), b.constant(-1)]));
    t.row("t numpy_T numpy_T.a", |b| {
        support_only(b, first(b).sizes.length().less_equal(2), "on a sparse tensor of more than 2 dimensions");
        transpose(b, [b.constant(0), b.constant(-1)])
    });
}
