//! Covariances, distances and areas, composed of other ops.

use std::sync::LazyLock;

use unjit_graph::DType;
use unjit_graph::ops::{ElementwiseOp, StatisticsOp};

use super::map::Map;
use super::{Args, Family};
use crate::expr::Operand;
use crate::{Context, Dims, Result, Tensor, Value, broadcast_sizes, checked_numel, resized};

/// The most differences that distances hold in memory at once, unless one row has more.
const MOST_DIFFERENCES: usize = 1 << 18;

impl Family for StatisticsOp {
    fn run(self, cx: &Context, args: Args) -> Result<Value> {
        match self {
            StatisticsOp::Covariance => args.call(cx, covariance),
            StatisticsOp::Correlation => args.call(cx, correlation),
            StatisticsOp::Trapezoids => args.call(cx, trapezoids),
            StatisticsOp::Distances => args.call(cx, distances),
            StatisticsOp::PairDistances => args.call(cx, pair_distances),
            StatisticsOp::SliceNorms => args.call(cx, slice_norms),
        }
    }
}

fn covariance(
    cx: &Context,
    x: &Tensor,
    correction: i64,
    frequencies: Option<&Tensor>,
    weights: Option<&Tensor>,
) -> Result<Tensor> {
    ensure!(x.rank() <= 2 && x.dtype() != DType::Bool, "a covariance needs numbers in at most 2 dimensions, not {x:?}");
    let x = if x.rank() < 2 { cx.reshape(x, &[1, x.numel()])? } else { x.clone() };
    let count = x.sizes()[1];
    ensure!(frequencies.is_none_or(|given| given.dtype().is_integral()), "`fweights` must be integers");
    let mut counted = cx.full(&[count], 1i64, DType::I64)?;
    for given in frequencies.into_iter().chain(weights) {
        ensure!(
            given.rank() <= 1 && given.numel() == count,
            "{given:?} is not one weight for each of {count} observations"
        );
        ensure!(!cx.any(&cx.binary(ElementwiseOp::Less, given, 0i64)?)?, "weights cannot be negative");
        counted = cx.mul(&counted, given)?;
    }
    let total = cx.sum(&counted, &[0], false)?;
    ensure!(count == 0 || cx.any(&total)?, "the weights add up to zero");
    let deviations = cx.sub(&x, &cx.div(&cx.sum(&cx.mul(&x, &counted)?, &[1], true)?, &total)?)?;
    let lost = match weights {
        Some(weights) => cx.div(&cx.mul(&cx.sum(&cx.mul(&counted, weights)?, &[0], false)?, correction)?, &total)?,
        None => Tensor::scalar(correction, DType::I64)?,
    };
    let freedom = cx.unary(ElementwiseOp::Relu, &cx.sub(&total, &lost)?)?;
    let weighted = cx.unary(ElementwiseOp::Conj, &cx.mul(&deviations, &counted)?)?;
    cx.div(&cx.matmul(&deviations, &weighted.transpose(0, 1)?)?, &freedom)?.squeeze(None)
}

fn correlation(cx: &Context, x: &Tensor) -> Result<Tensor> {
    let covariances = covariance(cx, x, 1, None, None)?;
    if covariances.rank() == 0 {
        return cx.div(&covariances, &covariances);
    }
    let spread =
        cx.unary(ElementwiseOp::Sqrt, &cx.cast(&covariances.diagonal(0, 0, 1)?, covariances.dtype().real())?)?;
    let ratios = cx.div(&cx.div(&covariances, &spread.unsqueeze(1)?)?, &spread)?;
    // Rounding can take a ratio past 1.
    let held = |parts: &Tensor| cx.map(ElementwiseOp::Hardtanh, &[parts.into(), (-1.0).into(), 1.0.into()]);
    if ratios.dtype().is_complex() { held(&ratios.as_real()?)?.as_complex() } else { held(&ratios) }
}

fn trapezoids(cx: &Context, y: &Tensor, x: Operand, dim: i64) -> Result<Tensor> {
    ensure!(y.dtype() != DType::Bool, "bools cannot be integrated");
    let from_last = y.dim(dim)? as i64 - y.rank() as i64;
    let ends = |x: &Tensor| {
        Ok::<_, crate::Error>((x.slice(from_last, None, Some(-1), 1)?, x.slice(from_last, Some(1), None, 1)?))
    };
    let (left, right) = ends(y)?;
    let heights = cx.add(&left, &right)?;
    let Operand::Tensor(x) = x else { return cx.div(&cx.mul(&heights, x)?, 2.0) };
    let points = match x.rank() {
        1 => (from_last..-1).try_fold(x.clone(), |points, _| points.unsqueeze(-1))?,
        rank => (rank..y.rank()).try_fold(x.clone(), |points, _| points.unsqueeze(0))?,
    };
    ensure!(x.rank() != 1 || x.numel() == y.size(dim)?, "{x:?} is not one point for each sample of {y:?}");
    if x.rank() > y.rank() {
        unsupported!("integrating {y:?} over points of a higher rank, {x:?}");
    }
    let (start, end) = ends(&points)?;
    cx.div(&cx.mul(&heights, &cx.sub(&end, &start)?)?, 2.0)
}

fn distances(cx: &Context, a: &Tensor, b: &Tensor, order: f64, mode: Option<i64>) -> Result<Tensor> {
    /// With more rows than this, PyTorch too goes through a matrix product.
    const FEW_ROWS: usize = 25;
    let (&[ref batch_a @ .., rows, width], &[ref batch_b @ .., columns, width_b]) = (a.sizes(), b.sizes()) else {
        bail!("distances are between the rows of matrices, not of {a:?} and {b:?}");
    };
    let fits = width == width_b && a.dtype().is_float() && a.dtype() == b.dtype() && order >= 0.0;
    ensure!(fits, "there are no distances of order {order} between {a:?} and {b:?}");
    let batch = broadcast_sizes(batch_a, batch_b)?;
    let mode = mode.unwrap_or(0);
    if order == 2.0 && (mode == 1 || (mode == 0 && rows.max(columns) > FEW_ROWS)) {
        let squares = |x: &Tensor| cx.sum(&cx.mul(x, x)?, &[x.rank() - 1], true);
        // With two more columns, the product is the whole of |a|² - 2ab + |b|².
        let ones = |x: &Tensor| cx.full(&resized(x, x.rank() - 1, 1), 1.0, x.dtype());
        let left = cx.concat(&[cx.mul(a, -2.0)?, squares(a)?, ones(a)?], -1)?;
        let right = cx.concat(&[b.clone(), ones(b)?, squares(b)?], -1)?;
        static ROOT: LazyLock<Map> = LazyLock::new(|| Map::chain(ElementwiseOp::Relu, ElementwiseOp::Sqrt));
        return ROOT.run(cx, &[(&cx.matmul(&left, &right.transpose(-2, -1)?)?).into()]);
    }
    let result = cx.empty(&[&batch[..], &[rows, columns]].concat(), a.dtype())?;
    if result.numel() == 0 {
        return Ok(result);
    }
    let step = (MOST_DIFFERENCES / checked_numel(&[result.numel() / rows, width.max(1)])?).max(1);
    for start in (0..rows).step_by(step) {
        cx.poll()?;
        let part = |x: &Tensor| x.narrow(x.rank() - 2, start, step.min(rows - start));
        let differences = cx.sub(&part(a)?.unsqueeze(-2)?, &b.unsqueeze(-3)?)?;
        cx.write(&part(&result)?, &cx.vector_norm(&differences, order, &[result.rank()], false)?)?;
    }
    Ok(result)
}

fn pair_distances(cx: &Context, x: &Tensor, order: f64) -> Result<Tensor> {
    ensure!(
        x.rank() == 2 && x.dtype().is_float() && order >= 0.0,
        "the rows of {x:?} have no distances of order {order}"
    );
    let rows = x.sizes()[0];
    let result = cx.empty(&[checked_numel(&[rows, rows.saturating_sub(1)])? / 2], x.dtype())?;
    let mut filled = 0;
    for next in 1..rows {
        cx.poll()?;
        let differences = cx.sub(&x.narrow(0, next, rows - next)?, &x.narrow(0, next - 1, 1)?)?;
        cx.write(&result.narrow(0, filled, rows - next)?, &cx.vector_norm(&differences, order, &[1], false)?)?;
        filled += rows - next;
    }
    Ok(result)
}

fn slice_norms(cx: &Context, x: &Tensor, order: f64, dim: i64) -> Result<Tensor> {
    let kept = x.dim(dim)?;
    let dims: Dims = (0..x.rank()).filter(|&dim| dim != kept).collect();
    super::reduce::check_norm(x, order, &dims)?;
    cx.vector_norm(x, order, &dims, true)
}
