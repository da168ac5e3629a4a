//! Logarithms.

use std::f32::consts::{FRAC_1_SQRT_2, LOG2_E, LOG10_2, LOG10_E};

use super::exponential::{LN_2_HIGH, LN_2_LOW};
use super::polynomial;
use crate::simd::{Floats, Ints, Simd};

/// Splits `x` into `2^n * m` with `m` near 1, and returns `n` and `ln(m)`. The latter carries the special values.
#[inline(always)]
fn split<S: Simd>(s: S, x: S::F32) -> (S::F32, S::F32) {
    let is_denormal = x.lt(s.splat(f32::MIN_POSITIVE));
    let bits = S::F32::select(is_denormal, x * s.splat((1 << 23) as f32), x).to_bits();
    let n = (bits - s.splat(FRAC_1_SQRT_2).to_bits()).shr(23);
    let offset = (bits - n.shl(23)).bits_to_f32() - s.splat(1.0);
    let coefficients =
        [0.087405376, -0.14309868, 0.14916763, -0.1657003, 0.19962157, -0.25001785, 0.33333948, -0.4999999];
    let near_one = (offset * offset).mul_add(polynomial(s, offset, coefficients), offset);

    let nonpositive = S::F32::select(x.eq(s.zero()), s.splat(f32::NEG_INFINITY), s.splat(f32::NAN));
    let finite = S::F32::select(x.gt(s.zero()), near_one, nonpositive);
    let n = n.to_f32() - S::F32::select(is_denormal, s.splat(23.0), s.zero());
    (n, S::F32::select(x.eq(s.splat(f32::INFINITY)), x, finite))
}

/// The natural logarithm.
#[inline(always)]
pub fn log<S: Simd>(s: S, x: S::F32) -> S::F32 {
    let (n, near_one) = split(s, x);
    n.mul_add(s.splat(LN_2_HIGH), n.mul_add(s.splat(LN_2_LOW), near_one))
}

/// Exact for powers of 2.
#[inline(always)]
pub fn log2<S: Simd>(s: S, x: S::F32) -> S::F32 {
    let (n, near_one) = split(s, x);
    near_one.mul_add(s.splat(LOG2_E), n)
}

/// Exact for the powers of 10 that an `f32` holds.
#[inline(always)]
pub fn log10<S: Simd>(s: S, x: S::F32) -> S::F32 {
    const HIGH: f32 = f32::from_bits(LOG10_2.to_bits() & !0xfff);
    const LOW: f32 = (std::f64::consts::LOG10_2 - HIGH as f64) as f32;
    let (n, near_one) = split(s, x);
    n.mul_add(s.splat(HIGH), near_one.mul_add(s.splat(LOG10_E), n * s.splat(LOW)))
}

/// `ln(1 + x)`.
#[inline(always)]
pub fn log1p<S: Simd>(s: S, x: S::F32) -> S::F32 {
    let one = s.splat(1.0);
    let sum = one + x;
    // The first-order effect of what the sum rounded away. It is NaN only where the logarithm is not finite.
    let correction = (x - (sum - one)) / sum;
    let result = log(s, sum) + S::F32::select(correction.is_nan(), s.zero(), correction);
    S::F32::select(sum.eq(one), x, result)
}
