//! Functions of a square matrix.

use unjit_graph::ops::ElementwiseOp;

use super::{identity, precise, solve, squares};
use crate::ops::reduce::widened;
use crate::{Context, Result, Tensor};

pub fn matrix_power(cx: &Context, a: &Tensor, exponent: i64) -> Result<Tensor> {
    let (_, side) = squares(a)?;
    if exponent == 0 {
        return identity(cx, side, a.dtype())?.expand(a.sizes());
    }
    let base = if exponent < 0 { solve::inverse(cx, a, true)?.0 } else { a.clone() };
    let bits = exponent.unsigned_abs();
    (0..bits.ilog2()).rev().try_fold(base.clone(), |power, bit| {
        let square = cx.matmul(&power, &power)?;
        if bits >> bit & 1 == 1 { cx.matmul(&square, &base) } else { Ok(square) }
    })
}

/// Halves each matrix until its norm is at most 1, sums Taylor's series, and squares the sum as many times.
pub fn matrix_exp(cx: &Context, a: &Tensor) -> Result<Tensor> {
    /// The first term that is left out is below the precision of float64.
    const TERMS: u32 = 18;
    let (batch, side) = squares(a)?;
    ensure!(!a.dtype().is_integral(), "matrix_exp needs a floating-point or complex tensor, not {}", a.dtype());
    let wide = precise(cx, &widened(cx, a)?)?;
    if a.numel() == 0 {
        return Ok(a.clone());
    }
    let norms = cx.vector_norm(&wide, 2.0, &[batch.len(), batch.len() + 1], true)?;
    let halvings = cx.unary(ElementwiseOp::Relu, &cx.unary(ElementwiseOp::Exponent, &norms)?)?;
    let scaled = cx.mul(&wide, &cx.unary(ElementwiseOp::Exp2, &cx.mul(&cx.cast(&halvings, norms.dtype())?, -1.0)?)?)?;
    let one = identity(cx, side, wide.dtype())?;
    let mut sum = one.clone();
    for term in (1..=TERMS).rev() {
        sum = cx.add(&one, &cx.div(&cx.matmul(&scaled, &sum)?, f64::from(term))?)?;
    }
    for done in 0..cx.to_vec::<i64>(&halvings)?.into_iter().max().unwrap_or(0) {
        cx.poll()?;
        sum = cx.select_where(&cx.binary(ElementwiseOp::Greater, &halvings, done)?, &cx.matmul(&sum, &sum)?, &sum)?;
    }
    cx.cast(&sum, a.dtype())
}
