//! The S-shaped functions, and the activations made from them.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::exponential::expm1_bounded;
use super::{copysign, exp_normal, exp2_nonpositive, polynomial};
use crate::simd::{Floats, Simd};

/// A result that would be denormal may be zero.
#[inline(always)]
pub fn sigmoid<S: Simd>(s: S, x: S::F32) -> S::F32 {
    s.splat(1.0) / (s.splat(1.0) + exp_normal(s, -x))
}

/// `x * sigmoid(x)`, so minus infinity gives NaN, as in PyTorch.
#[inline(always)]
pub fn silu<S: Simd>(s: S, x: S::F32) -> S::F32 {
    x / (s.splat(1.0) + exp_normal(s, -x))
}

#[inline(always)]
pub fn tanh<S: Simd>(s: S, x: S::F32) -> S::F32 {
    let magnitude = s.splat(10.0).min(x.abs());
    let grown = expm1_bounded(s, magnitude + magnitude);
    copysign(s, grown / (grown + s.splat(2.0)), x)
}

#[inline(always)]
pub fn erf<S: Simd>(s: S, x: S::F32) -> S::F32 {
    let magnitude = s.splat(4.5).min(x.abs());
    // A fit of ln(erfc(x)) / x.
    let coefficients = [
        -3.482074e-5,
        0.00034351958,
        -0.0011614645,
        -0.00030921286,
        0.01937993,
        -0.10282924,
        -0.63661516,
        -FRAC_2_SQRT_PI,
    ];
    copysign(s, expm1_bounded(s, magnitude * polynomial(s, magnitude, coefficients)), x)
}

/// `x` times the normal distribution at `x`. As in PyTorch, the error of that factor is absolute, near 1e-7.
#[inline(always)]
pub fn gelu<S: Simd>(s: S, x: S::F32) -> S::F32 {
    // A fit of the binary logarithm of the distribution's tail, which keeps falling beyond the fitted range.
    let coefficients = [
        -2.3391508e-6,
        3.379227e-5,
        -0.00016157556,
        -0.00019095695,
        0.0071257856,
        -0.052532777,
        -0.4591986,
        -1.151106,
        -1.0,
    ];
    let tail = exp2_nonpositive(s, polynomial(s, x.abs(), coefficients));
    x * S::F32::select(x.lt(s.zero()), tail, s.splat(1.0) - tail)
}

/// The approximation of [`gelu`] by `tanh`, with the same kind of error.
#[inline(always)]
pub fn gelu_tanh<S: Simd>(s: S, x: S::F32) -> S::F32 {
    const SLOPE: f32 = -2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
    let exponent = x * (x * x).mul_add(s.splat(0.044715 * SLOPE), s.splat(SLOPE));
    x / (s.splat(1.0) + exp_normal(s, exponent))
}
