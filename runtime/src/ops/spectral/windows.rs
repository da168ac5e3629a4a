//! Window functions, and the frequencies of a transform's bins.

use std::f64::consts::TAU;

use unjit_graph::DType;
use unjit_graph::ops::ElementwiseOp;

use crate::{Buffer, Context, Result, Tensor, default_dtype};

fn float_dtype(dtype: Option<DType>) -> Result<DType> {
    let dtype = dtype.unwrap_or_else(default_dtype);
    ensure!(dtype.is_float() || dtype.is_complex(), "`dtype` must be a float, not {dtype}");
    Ok(dtype)
}

fn tabulate(cx: &Context, len: usize, dtype: DType, value: impl Fn(f64) -> f64) -> Result<Tensor> {
    let mut values = Buffer::new(&[len])?;
    values.iter_mut().enumerate().for_each(|(index, to)| *to = value(index as f64));
    cx.cast(&Tensor::new(values, &[len])?, dtype)
}

/// Tabulates `value(index, period)`. A window of one point is `single`.
fn window(
    cx: &Context,
    (len, periodic, dtype): (usize, bool, DType),
    single: f64,
    value: impl Fn(f64, f64) -> f64,
) -> Result<Tensor> {
    let period = len as f64 - f64::from(!periodic);
    tabulate(cx, len, dtype, |index| if len == 1 { single } else { value(index, period) })
}

pub(super) fn cosine(
    cx: &Context,
    len: usize,
    periodic: bool,
    dtype: Option<DType>,
    a: f64,
    b: f64,
    c: f64,
) -> Result<Tensor> {
    let dtype = float_dtype(dtype)?;
    // The terms nearly cancel at the ends, so each step rounds as PyTorch's does.
    let round = |x: f64| if dtype.real() == DType::F64 { x } else { (x as f32).into() };
    let term = |weight: f64, angle: f64| round(round(weight) * round(angle.cos()));
    window(cx, (len, periodic, dtype), 1.0, |index, period| {
        let angle = round(index * round(TAU / period));
        round(term(c, 2.0 * angle) - term(b, angle)) + round(a)
    })
}

pub(super) fn triangle(cx: &Context, len: usize, periodic: bool, dtype: Option<DType>) -> Result<Tensor> {
    window(cx, (len, periodic, float_dtype(dtype)?), 1.0, |index, period| 1.0 - (2.0 * index / period - 1.0).abs())
}

pub(super) fn kaiser(cx: &Context, len: usize, periodic: bool, dtype: Option<DType>, beta: f64) -> Result<Tensor> {
    let circle = |index: f64, period: f64| beta * (1.0 - (2.0 * index / period - 1.0).powi(2)).abs().sqrt();
    let bessel = |x: Tensor| cx.unary(ElementwiseOp::I0, &x);
    let heights = bessel(window(cx, (len, periodic, DType::F64), beta, circle)?)?;
    let peak = bessel(Tensor::scalar(beta, DType::F64)?)?;
    cx.cast(&cx.div(&heights, &peak)?, float_dtype(dtype)?)
}

pub(super) fn frequencies(
    cx: &Context,
    len: usize,
    spacing: f64,
    onesided: bool,
    dtype: Option<DType>,
) -> Result<Tensor> {
    let (points, step) = (len as f64, (len as f64 * spacing).recip());
    let signed = |bin: f64| if onesided || 2.0 * bin < points { bin } else { bin - points };
    tabulate(cx, if onesided { len / 2 + 1 } else { len }, float_dtype(dtype)?, |bin| signed(bin) * step)
}
