//! Views, their copying and in-place forms, and the scatters that write through one.

use unjit_graph::DType;
use unjit_graph::ops::methods::{Scalar, Tensor, View as _};
use unjit_graph::ops::{ContainerOp, ScalarOp, TensorOp, ViewOp};

use super::Table;
use super::factories::span;
use crate::convert::{Builder, Var};
use crate::schema::{Schema, catalog};

fn rank(x: Var) -> Var {
    x.apply(TensorOp::Rank)
}

/// Adds dimensions of size 1 at these places, one for each rank from 0 that falls short.
fn at_least<'b>(b: &'b Builder, x: Var<'b>, places: &[i64]) -> Var<'b> {
    let grow = |x: Var<'b>, (short, &place): (i64, &i64)| {
        b.when(rank(x).equals(short), || x.op(ViewOp::Unsqueeze, place), || x)
    };
    (0..).zip(places).fold(x, grow)
}

/// Calls the view operator that this one is named after, on `x` and the arguments from `first` on.
fn view_named<'b>(b: &'b Builder, suffix: &str, x: Var<'b>, first: usize) -> Var<'b> {
    let types = |schema: &'b Schema, first| schema.arguments[first..].iter().map(|argument| &argument.ty);
    let name = b.schema.name.trim_end_matches(suffix);
    match catalog::overloads(name).iter().find(|view| types(view, 1).eq(types(b.schema, first))) {
        Some(view) => b.call(&view.full_name(), [vec![x], b.rest(first)].concat()),
        None => b.refuse(b.schema.full_name()),
    }
}

pub(super) fn register(t: &mut Table) {
    use ViewOp::*;
    t.direct("view _unsafe_view", View, "self size");
    t.direct("view.dtype", Reinterpret, "self dtype");
    t.direct("reshape", Reshape, "self shape");
    t.direct("flatten.using_ints", Flatten, "self start_dim end_dim");
    t.direct("unflatten.int", Unflatten, "self dim sizes");
    t.row("ravel", |b| b.at(0).op(Contiguous, 0).op(View, [-1]));
    for (name, op) in [("view_as", View), ("reshape_as", Reshape), ("expand_as", Expand)] {
        t.row(name, move |b| b.at(0).op(op, b.at(1).apply(TensorOp::Sizes)));
    }
    t.row("expand broadcast_to", |b| {
        b.ignore("implicit");
        b.at(0).op(Expand, b.arg("size"))
    });
    t.direct("permute", Permute, "self dims");
    t.direct("transpose.int swapdims swapaxes", Transpose, "self dim0|axis0 dim1|axis1");
    t.direct("movedim.{int,intlist} moveaxis.{int,intlist}", MoveDims, "self source destination");
    t.direct("squeeze squeeze.{dim,dims}", Squeeze, "self dim|None");
    t.direct("unsqueeze", Unsqueeze, "self dim");
    t.direct("select.int", Select, "self dim index");
    t.direct("slice.Tensor", Slice, "self dim start end step");
    t.direct("narrow", Narrow, "self dim start length");
    t.row("narrow.Tensor", |b| {
        b.of_dtype("start", &[DType::I64, DType::I32, DType::I16, DType::I8, DType::U8]);
        b.at(0).op(Narrow, (b.arg("dim"), b.of_rank("start", 0..=0).apply(ScalarOp::ToInt), b.arg("length")))
    });
    t.direct("diagonal linalg_diagonal", Diagonal, "self|A offset dim1 dim2");
    t.direct("unfold", Windows, "self dimension size step");
    t.direct("as_strided", AsStrided, "self size stride storage_offset");
    t.direct("alias", Alias, "self");

    t.row("t", |b| {
        b.of_rank("self", 0..=2);
        b.at(0).op(Transpose, (0, -1))
    });
    t.row("numpy_T numpy_T.a", |b| {
        let x = b.at(0);
        let reversed = || b.call("prim::rangelist", rank(x)).op(ContainerOp::Slice, ((), (), -1));
        // The usual case has no loop, so that `weight.T` folds.
        b.when(rank(x).op(ScalarOp::LessEqual, 3), || x.op(Transpose, (0, -1)), || x.op(Permute, reversed()))
    });
    t.row("mT mT.a", |b| b.when(rank(b.at(0)).equals(0), || b.at(0), || b.at(0).op(Transpose, (-2, -1))));
    t.row("mH mH.a adjoint", |b| b.call("conj", b.call("mT", b.at(0))));
    t.row("matrix_H matrix_H.a", |b| {
        b.of_rank("self|a", 0..=2);
        b.call("mH", b.at(0))
    });
    for (name, places) in [("atleast_1d", &[0][..]), ("atleast_2d", &[0, 0]), ("atleast_3d", &[0, 0, -1])] {
        t.row(name, move |b| at_least(b, b.at(0), places));
        t.row(&format!("{name}.Sequence"), move |b| b.at(0).map_items(|x| at_least(b, x, places)));
    }

    t.direct("view_as_real", AsReal, "self");
    t.direct("view_as_complex", AsComplex, "self");
    t.row("real", |b| b.when(b.call("is_complex", b.at(0)), || b.at(0).apply(AsReal).op(Select, (-1, 0)), || b.at(0)));
    t.row("imag", |b| b.at(0).apply(AsReal).op(Select, (-1, 1)));

    let splits = "split split.{Tensor,sizes} split_with_sizes unsafe_split.Tensor unsafe_split_with_sizes";
    t.direct(splits, Split, "self split_size|split_sizes dim");
    t.direct("chunk unsafe_chunk", Chunk, "self chunks dim");
    t.direct("unbind.int", Unbind, "self dim");
    t.row("tensor_split.{sections,indices,tensor_indices_or_sections}", |b| b.op(TensorSplit, b.rest(0)));
    for (name, axis) in [("vsplit", 0), ("hsplit", 1), ("dsplit", 2)] {
        t.row(&format!("{name}.{{int,array}}"), move |b| {
            let (x, at) = (b.at(0), b.at(1));
            b.of_rank("self", [2, 1, 3][axis as usize]..=i64::MAX);
            let dim = rank(x).op(ScalarOp::Sub, 1).op(ScalarOp::Min, axis);
            if b.schema.overload == "int" {
                b.require(
                    x.op(TensorOp::Size, dim).op(ScalarOp::Remainder, at).equals(0),
                    "the sections must be equal",
                );
            }
            x.op(TensorSplit, (at, dim))
        });
    }

    let in_place = "unsqueeze_ squeeze_ squeeze_.{dim,dims} transpose_ t_ swapdims_ swapaxes_ as_strided_";
    t.row(in_place, |b| {
        b.at(0).op(TensorOp::SetView, view_named(b, "_", b.at(0), 1));
        b.at(0)
    });
    let copies = "alias_copy as_strided_copy diagonal_copy expand_copy narrow_copy permute_copy select_copy.int \
        slice_copy.Tensor squeeze_copy squeeze_copy.{dim,dims} t_copy transpose_copy.int unfold_copy unsqueeze_copy \
        view_as_complex_copy view_as_real_copy view_copy.dtype";
    t.row(copies, |b| view_named(b, "_copy", b.at(0), 1).op(TensorOp::Clone, 0));
    t.row("view_copy", |b| b.op(Reshape, b.rest(0)).op(TensorOp::Clone, 0));
    t.row("split_copy.Tensor split_with_sizes_copy unbind_copy.int", |b| {
        view_named(b, "_copy", b.at(0), 1).map_items(|piece| piece.op(TensorOp::Clone, 0))
    });
    t.row("as_strided_scatter", |b| {
        let [x, sizes, strides, offset] = b.args("self size stride storage_offset");
        let views = [x, x.as_strided(sizes, strides, offset)];
        // Offsets count from the start of the storage, so that is copied, as far as either view reaches.
        let [own_end, part_end] = views.map(|view| {
            let reach = || view.storage_offset().scalar_add(span(b, view.sizes(), view.strides()));
            b.when(view.numel().equals(0), || b.constant(0), reach)
        });
        let storage = x.as_strided([own_end.scalar_max(part_end)], [1], 0).clone(());
        let [own, part] = views.map(|view| storage.as_strided(view.sizes(), view.strides(), view.storage_offset()));
        part.write(b.of_sizes("src", sizes));
        own
    });
    t.row("select_scatter slice_scatter diagonal_scatter", |b| {
        let (result, source) = (b.at(0).op(TensorOp::Clone, ()), b.at(1));
        let part = view_named(b, "_scatter", result, 2);
        b.require(b.call("is_same_size", (part, source)), "src must have the sizes of the part that it replaces");
        part.op(TensorOp::Write, source);
        result
    });
}
