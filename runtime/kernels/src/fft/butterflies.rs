//! Small forward transforms on vectors of complex numbers.

use std::f32::consts::FRAC_1_SQRT_2;
use std::ops::{Add, Sub};

use num_complex::Complex32;

use crate::simd::{Floats, Simd};

/// One complex number in each lane.
#[derive(Clone, Copy)]
pub struct Pair<V> {
    pub re: V,
    pub im: V,
}

impl<V: Floats> Add for Pair<V> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self { re: self.re + other.re, im: self.im + other.im }
    }
}

impl<V: Floats> Sub for Pair<V> {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self { re: self.re - other.re, im: self.im - other.im }
    }
}

impl<V: Floats> Pair<V> {
    #[inline(always)]
    pub fn times<S: Simd<F32 = V>>(self, s: S, factor: Complex32) -> Self {
        let (re, im) = (s.splat(factor.re), s.splat(factor.im));
        Self { re: self.re.mul_sub(re, self.im * im), im: self.re.mul_add(im, self.im * re) }
    }

    /// `self * factor + addend`
    #[inline(always)]
    fn mul_add(self, factor: V, addend: Self) -> Self {
        Self { re: self.re.mul_add(factor, addend.re), im: self.im.mul_add(factor, addend.im) }
    }

    /// `self - i * other` and `self + i * other`.
    #[inline(always)]
    fn quarter_turns(self, other: Self) -> (Self, Self) {
        let minus = Self { re: self.re + other.im, im: self.im - other.re };
        (minus, Self { re: self.re - other.im, im: self.im + other.re })
    }
}

/// Transforms `x` in place. `R` is 2, 4, 8 or odd, and `roots[k]` is `exp(-2 pi i k / R)`.
#[inline(always)]
pub fn butterfly<S: Simd, const R: usize>(s: S, x: &mut [Pair<S::F32>; R], roots: &[Complex32; R]) {
    let x = x.as_mut_slice();
    match R {
        2 => (x[0], x[1]) = (x[0] + x[1], x[0] - x[1]),
        4 => [x[0], x[1], x[2], x[3]] = four(x[0], x[1], x[2], x[3]),
        8 => eight(s, x),
        _ => odd(s, x, roots),
    }
}

#[inline(always)]
fn four<V: Floats>(a: Pair<V>, b: Pair<V>, c: Pair<V>, d: Pair<V>) -> [Pair<V>; 4] {
    let (even, odd) = (a + c, b + d);
    let (first, third) = (a - c).quarter_turns(b - d);
    [even + odd, first, even - odd, third]
}

#[inline(always)]
fn eight<S: Simd>(s: S, x: &mut [Pair<S::F32>]) {
    let (even, odd) = (four(x[0], x[2], x[4], x[6]), four(x[1], x[3], x[5], x[7]));
    let (plus, minus) = (s.splat(FRAC_1_SQRT_2), s.splat(-FRAC_1_SQRT_2));
    // The odd eighths of a turn, short of the factor that the fused multiplications supply.
    let first = Pair { re: odd[1].re + odd[1].im, im: odd[1].im - odd[1].re };
    let seventh = Pair { re: odd[3].re - odd[3].im, im: odd[3].re + odd[3].im };
    (x[0], x[4]) = (even[0] + odd[0], even[0] - odd[0]);
    (x[1], x[5]) = (first.mul_add(plus, even[1]), first.mul_add(minus, even[1]));
    (x[2], x[6]) = even[2].quarter_turns(odd[2]);
    (x[3], x[7]) = (seventh.mul_add(minus, even[3]), seventh.mul_add(plus, even[3]));
}

/// Outputs `k` and `R - k` share their cosine terms, and their sine terms differ only in sign.
#[inline(always)]
fn odd<S: Simd, const R: usize>(s: S, x: &mut [Pair<S::F32>], roots: &[Complex32; R]) {
    let first = x[0];
    let mut folded = [first; R];
    for j in 1..R.div_ceil(2) {
        (folded[j], folded[R - j]) = (x[j] + x[R - j], x[R - j] - x[j]);
        x[0] = x[0] + folded[j];
    }
    for k in 1..R.div_ceil(2) {
        let sine = s.splat(roots[k].im);
        let mut cosines = folded[1].mul_add(s.splat(roots[k].re), first);
        let mut sines = Pair { re: folded[R - 1].re * sine, im: folded[R - 1].im * sine };
        for j in 2..R.div_ceil(2) {
            let root = roots[j * k % R];
            cosines = folded[j].mul_add(s.splat(root.re), cosines);
            sines = folded[R - j].mul_add(s.splat(root.im), sines);
        }
        (x[k], x[R - k]) = cosines.quarter_turns(sines);
    }
}
