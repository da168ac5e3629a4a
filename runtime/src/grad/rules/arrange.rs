//! Copies that join, pad, repeat or reorder elements.

use unjit_graph::DType;
use unjit_graph::ops::ArrangeOp;
use unjit_graph::ops::methods::{Arrange, Index, View};

use super::Rule;
use super::index::flat;
use crate::grad::formulas::Step;
use crate::grad::var::Var;
use crate::{Dims, Ints, Result, wrap_dim};

pub(super) fn of(op: ArrangeOp) -> Rule {
    match op {
        ArrangeOp::Concat => formulas! { tensors [] => concat },
        ArrangeOp::Stack => formulas! { tensors [] => |s| Ok(s.gradient().select(s.arg("dim"), s.item)) },
        ArrangeOp::BlockDiagonal => formulas! { tensors [] => block },
        ArrangeOp::Pad => formulas! { x [] => pad },
        ArrangeOp::Flip => formulas! { x [] => |s| Ok(s.gradient().flip(s.arg("dims"))) },
        ArrangeOp::EmbedDiagonal => formulas! {
            x [] => |s| Ok(s.gradient().diagonal(s.arg("offset"), s.arg("first"), s.arg("second"))),
        },
        ArrangeOp::PixelShuffle => formulas! { x [] => |s| Ok(s.gradient().pixel_unshuffle(s.arg("factor"))) },
        ArrangeOp::PixelUnshuffle => formulas! { x [] => |s| Ok(s.gradient().pixel_shuffle(s.arg("factor"))) },
        ArrangeOp::Tile | ArrangeOp::Roll | ArrangeOp::ImageToColumns => formulas! { x [] => of_any_choice },
        ArrangeOp::RepeatEach => formulas! { x [repeats] => of_any_choice },
        ArrangeOp::ColumnsToImage => formulas! {
            x [] => |s| {
                let [kernel, dilation, padding, stride] = s.args("kernel dilation padding stride");
                Ok(s.gradient().image_to_columns(kernel, dilation, padding, stride))
            },
        },
        _ => Rule::Missing,
    }
}

/// For an op whose every element is one of its first argument's, or zero. Running it on their numbers tells which.
pub(super) fn of_any_choice<'t>(s: &Step<'_, '_, 't>) -> Result<Var<'t>> {
    sum_by_origin(s, s.rerun(s.op(), numbered(s)))
}

/// A tensor like the argument that counts its elements from 1. It is float64, which every such op takes.
pub(super) fn numbered<'t>(s: &Step<'_, '_, 't>) -> Var<'t> {
    (s.scope.count_to(s.sizes.iter().product()) + 1).to(DType::F64).reshape(s.sizes)
}

/// `origins` has for each element of the result its number in [`numbered`], or 0.
pub(super) fn sum_by_origin<'t>(s: &Step<'_, '_, 't>, origins: Var<'t>) -> Result<Var<'t>> {
    let (gradient, count) = (s.gradient(), s.sizes.iter().product::<usize>());
    let zeros = s.scope.zeros(&[count + 1], gradient.element_type()?);
    let sums = zeros.index_update(0, flat(origins).to(DType::I64), flat(gradient), "sum", true);
    Ok(sums.narrow(0, 1, count).reshape(s.sizes))
}

fn concat<'t>(s: &Step<'_, '_, 't>) -> Result<Var<'t>> {
    let dim = wrap_dim(s.get("dim")?, s.sizes.len())?;
    // An empty vector goes with tensors of any sizes.
    let start: usize = s.sizes_in("tensors")?.take(s.item).map(|sizes| sizes.get(dim).copied().unwrap_or(0)).sum();
    Ok(s.gradient().narrow(dim, start, s.sizes[dim]))
}

fn block<'t>(s: &Step<'_, '_, 't>) -> Result<Var<'t>> {
    let extent = |sizes: &[usize], from_last: usize| sizes.iter().rev().nth(from_last).copied().unwrap_or(1);
    let before: Vec<&Dims> = s.sizes_in("tensors")?.take(s.item).collect();
    let narrow = |whole: Var<'t>, (dim, from_last): (usize, usize)| {
        whole.narrow(
            dim,
            before.iter().map(|sizes| extent(sizes, from_last)).sum::<usize>(),
            extent(s.sizes, from_last),
        )
    };
    Ok([(0, 1), (1, 0)].into_iter().fold(s.gradient(), narrow).reshape(s.sizes))
}

fn pad<'t>(s: &Step<'_, '_, 't>) -> Result<Var<'t>> {
    if s.arg("mode").text()? != "constant" {
        return of_any_choice(s);
    }
    Ok(s.gradient().pad(s.get::<Ints>("pads")?.iter().map(|pad| -pad).collect::<Ints>(), "constant", ()))
}
