//! Sines, cosines and arctangents.

use std::f32::consts::{FRAC_2_PI, FRAC_PI_2, PI};

use super::{copysign, polynomial};
use crate::simd::{Floats, Ints, MAX_LANES, Mask, Simd};

/// A quarter turn, as a sum.
const QUARTER_TURN: [f32; 3] = [FRAC_PI_2, -4.371139e-8, -1.7151245e-15];
/// Beyond this the count of quarter turns is no longer exact enough.
const LARGEST_REDUCED: f32 = 100_000.0;

#[inline(always)]
pub fn sin_cos<S: Simd>(s: S, x: S::F32) -> (S::F32, S::F32) {
    // The reduction needs a fused multiply-add, which the scalar set lacks.
    if S::LANES == 1 || x.abs().gt(s.splat(LARGEST_REDUCED)).any() {
        let (mut sines, mut cosines) = ([0.0; MAX_LANES], [0.0; MAX_LANES]);
        x.store(&mut sines);
        sin_cos_each(&mut sines[..S::LANES], &mut cosines);
        return (s.load(&sines), s.load(&cosines));
    }
    let turns = (x * s.splat(FRAC_2_PI)).round();
    let mut rest = x;
    for part in QUARTER_TURN {
        rest = turns.neg_mul_add(s.splat(part), rest);
    }
    let square = rest * rest;
    let sine = (rest * square).mul_add(polynomial(s, square, [-0.00019505629, 0.008332096, -0.16666654]), rest);
    let cosine = polynomial(s, square, [2.4428211e-5, -0.0013887289, 0.041666646, -0.5, 1.0]);

    let (turns, one, two) = (turns.round_to_i32(), s.splat_i32(1), s.splat_i32(2));
    let is_odd = (turns & one).eq(one);
    let (sine, cosine) = (S::F32::select(is_odd, cosine, sine), S::F32::select(is_odd, sine, cosine));
    let sine = (sine.to_bits() ^ (turns & two).shl(30)).bits_to_f32();
    let cosine = (cosine.to_bits() ^ ((turns + one) & two).shl(30)).bits_to_f32();
    (S::F32::select(x.eq(s.zero()), x, sine), cosine)
}

/// Replaces each angle by its sine.
#[inline(never)]
fn sin_cos_each(angles: &mut [f32], cosines: &mut [f32]) {
    for (angle, cosine) in angles.iter_mut().zip(cosines) {
        (*angle, *cosine) = libm::sincosf(*angle);
    }
}

#[inline(always)]
pub fn sin<S: Simd>(s: S, x: S::F32) -> S::F32 {
    sin_cos(s, x).0
}

#[inline(always)]
pub fn cos<S: Simd>(s: S, x: S::F32) -> S::F32 {
    sin_cos(s, x).1
}

#[inline(always)]
pub fn atan<S: Simd>(s: S, x: S::F32) -> S::F32 {
    atan2(s, x, s.splat(1.0))
}

/// The angle of the point `(x, y)`.
#[inline(always)]
pub fn atan2<S: Simd>(s: S, y: S::F32, x: S::F32) -> S::F32 {
    let (rise, run) = (y.abs(), x.abs());
    let is_steep = rise.gt(run);
    let slope = S::F32::select(is_steep, run, rise) / S::F32::select(is_steep, rise, run);
    // Two zeros and two infinities have an angle, although their quotient is NaN.
    let slope = S::F32::select(rise.eq(run), S::F32::select(rise.eq(s.zero()), s.zero(), s.splat(1.0)), slope);
    let coefficients =
        [0.002975537, -0.016585084, 0.04356009, -0.07581154, 0.10679223, -0.14214285, 0.19994147, -0.33333167];
    let square = slope * slope;
    let angle = (slope * square).mul_add(polynomial(s, square, coefficients), slope);
    let angle = S::F32::select(is_steep, s.splat(FRAC_PI_2) - angle, angle);
    copysign(s, S::F32::select(x.to_bits().lt(s.splat_i32(0)), s.splat(PI) - angle, angle), y)
}
