//! Resizing, and the grids that images are sampled at.

use unjit_graph::ops::ResampleOp;
use unjit_graph::ops::methods::{Arrange, Product, Resample, View};

use super::Rule;
use super::arrange::sum_by_origin;
use super::pool::axis_by_axis;
use crate::grad::formulas::Step;
use crate::grad::var::Var;
use crate::ops::resample::stretches;
use crate::{Result, Tensor, Value};

pub(super) fn of(op: ResampleOp) -> Rule {
    match op {
        ResampleOp::Resize => formulas! { x [] => resize },
        ResampleOp::GridSample => Rule::SameAs(super::grid::sample),
        ResampleOp::AffineGrid => formulas! { theta [] => affine_grid },
        _ => Rule::Missing,
    }
}

fn resize<'t>(s: &Step<'_, '_, 't>) -> Result<Var<'t>> {
    let [mode, align_corners, antialias] = s.args("mode align_corners antialias");
    if mode.text()?.starts_with("nearest") {
        // The dtype decides how the places are rounded, so each axis is numbered in it.
        let mut origins =
            s.scope.count_to(s.sizes[0] * s.sizes[1]).reshape([&s.sizes[..2], &vec![1; s.sizes.len() - 2]].concat());
        for dim in 2..s.sizes.len() {
            let plane = [&[1, 1], &s.sizes[2..]].concat();
            let places =
                (dim + 1..s.sizes.len()).fold(s.scope.count_to(s.sizes[dim]), |places, _| places.unsqueeze(-1));
            let places = places.to(s.dtype.promote(unjit_graph::DType::F32)).expand(plane);
            origins = origins * s.sizes[dim] + s.rerun(s.op(), places).to(unjit_graph::DType::I64);
        }
        return sum_by_origin(s, origins + 1);
    }
    let (sizes, scales): (Value, Value) = (s.get("sizes")?, s.get("scales")?);
    let stretches = stretches(&s.zeros().tensor()?, &sizes, &scales, align_corners.get()?, false)?;
    axis_by_axis(s, stretches.len(), |axis, pixels| {
        Ok(pixels.resize(stretches[axis].new_size, stretches[axis].scale, mode, align_corners, antialias))
    })
}

/// The grid is linear in `theta`. The identity map gives the coordinates that it is multiplied by.
fn affine_grid<'t>(s: &Step<'_, '_, 't>) -> Result<Var<'t>> {
    let (rank, gradient) = (s.sizes[1], s.gradient());
    let identity: Tensor = s.scope.eye(rank + 1, s.dtype).narrow(0, 0, rank).expand(s.sizes).tensor()?;
    let coordinates = s.rerun(s.op(), s.scope.var(identity)).pad([0, 1], "constant", 1);
    Ok(s.scope.var("n...i,n...j->nij").einsum([gradient, coordinates]))
}
