//! Powers of e and of 2.

use std::f32::consts::LOG2_E;

use super::{copysign, polynomial};
use crate::simd::{Floats, Ints, Simd};

/// Adding this to a small number rounds it, and leaves it in the low bits with the bias of an exponent.
const ROUNDER: f32 = (3 << 22) as f32 + 127.0;
/// The high part has few bits, so that its product with an exponent is exact.
pub(super) const LN_2_HIGH: f32 = 355.0 / 512.0;
pub(super) const LN_2_LOW: f32 = (std::f64::consts::LN_2 - LN_2_HIGH as f64) as f32;

/// `2^n` from `n + ROUNDER`: zero for -127, and infinity for 128.
#[inline(always)]
fn power_of_two<S: Simd>(rounded: S::F32) -> S::F32 {
    rounded.to_bits().shl(23).bits_to_f32()
}

/// Splits `e^x` into `2^n * (1 + fraction)`, and returns `n + ROUNDER` and the fraction.
#[inline(always)]
fn split<S: Simd>(s: S, x: S::F32) -> (S::F32, S::F32) {
    let rounded = x.mul_add(s.splat(LOG2_E), s.splat(ROUNDER));
    let n = rounded - s.splat(ROUNDER);
    let rest = n.neg_mul_add(s.splat(LN_2_LOW), n.neg_mul_add(s.splat(LN_2_HIGH), x));
    let tail = polynomial(s, rest, [0.0013870696, 0.008366272, 0.041667435, 0.16666546, 0.49999997]);
    (rounded, (rest * rest).mul_add(tail, rest))
}

/// `value * 2^n` in two steps, which reach both the denormals and the largest numbers.
#[inline(always)]
fn scale<S: Simd>(s: S, value: S::F32, rounded: S::F32) -> S::F32 {
    let n = rounded.to_bits() - s.splat(ROUNDER).to_bits();
    let (half, bias) = (n.shr(1), s.splat_i32(127));
    value * (half + bias).shl(23).bits_to_f32() * (n - half + bias).shl(23).bits_to_f32()
}

#[inline(always)]
pub fn exp<S: Simd>(s: S, x: S::F32) -> S::F32 {
    let (rounded, fraction) = split(s, x.clamp(s.splat(-105.0), s.splat(89.0)));
    scale(s, fraction + s.splat(1.0), rounded)
}

/// A quicker [`exp`] that gives zero below -87.7 and infinity above 88.3.
#[inline(always)]
pub fn exp_normal<S: Simd>(s: S, x: S::F32) -> S::F32 {
    let (rounded, fraction) = split(s, x.clamp(s.splat(-88.0), s.splat(89.0)));
    (fraction + s.splat(1.0)) * power_of_two::<S>(rounded)
}

/// `2^x` for `x` that is NaN or at most zero. It gives zero below -126.5.
#[inline(always)]
pub fn exp2_nonpositive<S: Simd>(s: S, x: S::F32) -> S::F32 {
    let x = s.splat(-127.0).max(x);
    let rounded = x + s.splat(ROUNDER);
    let rest = x - (rounded - s.splat(ROUNDER));
    let coefficients = [0.0013269406, 0.009671294, 0.055507112, 0.24022247, std::f32::consts::LN_2.next_down(), 1.0];
    polynomial(s, rest, coefficients) * power_of_two::<S>(rounded)
}

/// `e^x - 1` for `x` that is NaN or between -87 and 87. A zero loses its sign.
#[inline(always)]
pub(super) fn expm1_bounded<S: Simd>(s: S, x: S::F32) -> S::F32 {
    let (rounded, fraction) = split(s, x);
    let power = power_of_two::<S>(rounded);
    fraction.mul_add(power, power - s.splat(1.0))
}

/// `e^x - 1`.
#[inline(always)]
pub fn expm1<S: Simd>(s: S, x: S::F32) -> S::F32 {
    let bounded = x.clamp(s.splat(-20.0), s.splat(89.0));
    let (rounded, fraction) = split(s, bounded);
    let large = scale(s, fraction + s.splat(1.0), rounded);
    copysign(s, S::F32::select(x.gt(s.splat(20.0)), large, expm1_bounded(s, bounded)), x)
}
