//! Inverses, and the solutions of linear systems.

use unjit_graph::DType;
use unjit_graph::ops::ElementwiseOp;
use unjit_linalg::Routine;

use super::{
    adjoint, by_columns, checked, decompose, hermitian_eigen, identity, matrices, precise, singular_values, squares,
    svd,
};
use crate::expr::Operand;
use crate::{Context, Ints, Result, Tensor, Value};

/// As NumPy decides whether a right-hand side is a batch of vectors.
fn holds_vectors(a: &Tensor, b: &Tensor) -> bool {
    b.rank() == 1 || a.sizes().split_last().is_some_and(|(_, leading)| leading == b.sizes())
}

fn require_same_rows(a: &Tensor, b: &Tensor) -> Result<()> {
    ensure!(matrices(a)?.1 == matrices(b)?.1, "the right-hand side {b:?} does not fit the matrix {a:?}");
    Ok(())
}

pub fn solve(cx: &Context, a: &Tensor, b: &Tensor, left: bool, check: bool) -> Result<(Tensor, Tensor)> {
    let (batch, _) = squares(a)?;
    let is_vectors = holds_vectors(a, b);
    ensure!(left || !is_vectors, "X A = B needs matrices as B; unsqueeze its dimension -2");
    let turned = |x: &Tensor| if left { Ok(x.clone()) } else { x.transpose(-2, -1) };
    let (x, info) = solve_matrices(cx, &turned(a)?, &if is_vectors { b.unsqueeze(-1)? } else { turned(b)? }, check)?;
    // `info` describes `a`, however that was broadcast.
    let info = if info.sizes() == batch { info } else { super::lu_factor(cx, a, false)?.2 };
    let x = if is_vectors { x.select(-1, 0)? } else { turned(&x)? };
    Ok((if left && x.rank() > 1 { by_columns(cx, &x, x.dtype())? } else { cx.contiguous(&x)? }, info))
}

fn solve_matrices(cx: &Context, a: &Tensor, b: &Tensor, check: bool) -> Result<(Tensor, Tensor)> {
    require_same_rows(a, b)?;
    let [x, info] = decompose(cx, Routine::Solve, &[a, b], [a.dtype(), DType::I32])?;
    Ok((x, checked(cx, info, check, "singular")?))
}

pub fn solve_triangular(cx: &Context, a: &Tensor, b: &Tensor, upper: bool, unit: bool) -> Result<Tensor> {
    squares(a)?;
    require_same_rows(a, b)?;
    decompose(cx, Routine::SolveTriangular { upper, unit }, &[a, b], [a.dtype()]).map(|[x]| x)
}

pub fn inverse(cx: &Context, a: &Tensor, check: bool) -> Result<(Tensor, Tensor)> {
    solve_matrices(cx, a, &identity(cx, squares(a)?.1, a.dtype())?, check)
}

/// Which singular values or eigenvalues of `a` count as other than zero.
fn significant(cx: &Context, a: &Tensor, values: &Tensor, absolute: Operand, relative: Operand) -> Result<Tensor> {
    let (_, rows, columns) = matrices(a)?;
    if values.numel() == 0 {
        return cx.cast(values, DType::Bool);
    }
    let per_matrix = |tolerance| match tolerance {
        Operand::Tensor(tensor) => cx.cast(tensor, DType::F64)?.unsqueeze(-1),
        Operand::Number(number) => Tensor::scalar(number, DType::F64),
        Operand::None => Tensor::scalar(0.0, DType::F64),
    };
    let epsilon = if a.dtype().real() == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON };
    let (absolute, default) = (per_matrix(absolute)?, per_matrix((epsilon * rows.max(columns) as f64).into())?);
    let relative = match relative {
        Operand::None => cx.select_where(&cx.binary(ElementwiseOp::Greater, &absolute, 0.0)?, 0.0, &default)?,
        given => per_matrix(given)?,
    };
    let magnitudes = cx.unary(ElementwiseOp::Abs, values)?;
    let scaled = cx.mul(&relative, &cx.amax(&magnitudes, &[values.rank() - 1], true)?)?;
    cx.binary(ElementwiseOp::Greater, &magnitudes, &cx.binary(ElementwiseOp::Maximum, &absolute, &scaled)?)
}

pub fn pseudo_inverse(
    cx: &Context,
    a: &Tensor,
    absolute: Operand,
    relative: Operand,
    hermitian: bool,
) -> Result<Tensor> {
    let (u, values, vh) = if hermitian {
        let (values, vectors) = hermitian_eigen(cx, &precise(cx, a)?)?;
        (vectors.clone(), values, adjoint(cx, &vectors)?)
    } else {
        svd(cx, &precise(cx, a)?, false)?
    };
    let inverted = cx.select_where(&significant(cx, a, &values, absolute, relative)?, &cx.div(1.0, &values)?, 0.0)?;
    let scaled = cx.mul(&adjoint(cx, &vh)?, &inverted.unsqueeze(-2)?)?;
    cx.cast(&cx.matmul(&scaled, &adjoint(cx, &u)?)?, a.dtype())
}

pub fn matrix_rank(cx: &Context, a: &Tensor, absolute: Operand, relative: Operand, hermitian: bool) -> Result<Tensor> {
    let values = if hermitian { hermitian_eigen(cx, a)?.0 } else { singular_values(cx, a)? };
    let counted = significant(cx, a, &values, absolute, relative)?;
    cx.sum(&counted, &[counted.rank() - 1], false)
}

/// Every driver gives the shortest solution, so they differ only in what else they report.
pub fn least_squares(
    cx: &Context,
    a: &Tensor,
    b: &Tensor,
    relative: Option<f64>,
    driver: Option<&str>,
) -> Result<Value> {
    let driver = driver.unwrap_or("gelsy");
    ensure!(matches!(driver, "gels" | "gelsy" | "gelsd" | "gelss"), "lstsq has no driver {driver:?}");
    let (_, rows, columns) = matrices(a)?;
    let is_vectors = holds_vectors(a, b);
    ensure!((0..=1).contains(&a.rank().wrapping_sub(b.rank())), "{b:?} must have the rank of {a:?}, or one less");
    let b = if is_vectors { b.unsqueeze(-1)? } else { b.clone() };
    require_same_rows(a, &b)?;
    // Where `b` is matrices of a lower rank, PyTorch takes its leading sizes for its batch all the same.
    let batch = crate::broadcast_sizes(matrices(a)?.0, &b.sizes()[..a.rank() - 2])?;
    let b = b.expand(&[&batch, &b.sizes()[b.rank() - 2..]].concat())?;
    let relative = if driver == "gels" { Some(0.0) } else { relative }.into();
    let solution = cx.matmul(&pseudo_inverse(cx, a, Operand::None, relative, false)?, &b)?;

    let nothing = |dtype| cx.empty(&[0], dtype);
    let rank = matrix_rank(cx, a, Operand::None, relative, false)?;
    let is_deficient = cx.any(&cx.binary(ElementwiseOp::Less, &rank, columns as i64)?)?;
    let residuals = if rows > columns && driver != "gelsy" && !is_deficient {
        let errors = cx.sub(&cx.matmul(a, &solution)?, &b)?;
        cx.binary(ElementwiseOp::Pow, &cx.vector_norm(&errors, 2.0, &[errors.rank() - 2], false)?, 2.0)?
    } else {
        nothing(a.dtype().real())?
    };
    Ok(Value::tuple([
        if is_vectors { solution.select(-1, 0)? } else { by_columns(cx, &solution, a.dtype())? },
        residuals,
        if driver == "gels" { nothing(DType::I64)? } else { rank },
        if matches!(driver, "gelsd" | "gelss") { singular_values(cx, a)? } else { nothing(a.dtype().real())? },
    ]))
}

/// `a` as the square matrix whose rows are its first `split` dimensions.
fn as_square(cx: &Context, a: &Tensor, split: usize) -> Result<Tensor> {
    let Some((leading, trailing)) = a.sizes().split_at_checked(split) else { bail!("{a:?} has no {split} dimensions") };
    let square = cx.reshape(a, &[leading.iter().product(), trailing.iter().product()])?;
    squares(&square)?;
    Ok(square)
}

pub fn tensor_inverse(cx: &Context, a: &Tensor, split: usize) -> Result<Tensor> {
    ensure!(split > 0, "`ind` must be above zero");
    let (inverted, _) = inverse(cx, &as_square(cx, a, split)?, true)?;
    cx.reshape(&inverted, &[&a.sizes()[split..], &a.sizes()[..split]].concat())
}

pub fn tensor_solve(cx: &Context, a: &Tensor, b: &Tensor, last_dims: Option<Ints>) -> Result<Tensor> {
    let last_dims = last_dims.unwrap_or_default();
    let a = a.move_dims(&last_dims, &(-(last_dims.len() as i64)..0).collect::<Ints>())?;
    let (x, _) = solve_matrices(cx, &as_square(cx, &a, b.rank())?, &cx.reshape(b, &[b.numel(), 1])?, true)?;
    cx.reshape(&x, &a.sizes()[b.rank()..])
}
