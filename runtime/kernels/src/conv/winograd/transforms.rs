//! The one-dimensional transforms of F(4, 3), from the points 0, ±1, ±2 and infinity.
//!
//! The fractions that usually sit in the weights' transform are in the outputs', which runs far less often.

use crate::simd::{Floats, Simd};

/// The side of a tile of outputs.
pub const TILE: usize = 4;
/// The side of the patch of inputs that a tile reads.
pub const PATCH: usize = TILE + 2;

#[inline(always)]
pub fn inputs<S: Simd>(s: S, [a, b, c, d, e, f]: [S::F32; PATCH]) -> [S::F32; PATCH] {
    let (two, four) = (s.splat(2.0), s.splat(4.0));
    let (even_1, odd_1) = (c.neg_mul_add(four, e), b.neg_mul_add(four, d));
    let (even_2, odd_2) = (e - c, d - b);
    let (first, last) = ((a - c).mul_add(four, even_2), odd_2.neg_mul_add(four, f - d));
    [first, even_1 + odd_1, even_1 - odd_1, odd_2.mul_add(two, even_2), odd_2.neg_mul_add(two, even_2), last]
}

#[inline(always)]
pub fn weights<S: Simd>(s: S, [a, b, c]: [S::F32; 3]) -> [S::F32; PATCH] {
    let (two, even_1, even_2) = (s.splat(2.0), a + c, c.mul_add(s.splat(4.0), a));
    [a, even_1 + b, even_1 - b, b.mul_add(two, even_2), b.neg_mul_add(two, even_2), c]
}

#[inline(always)]
pub fn outputs<S: Simd>(s: S, [a, b, c, d, e, f]: [S::F32; PATCH]) -> [S::F32; TILE] {
    let (even_1, odd_1) = ((b + c) * s.splat(-1.0 / 6.0), (b - c) * s.splat(-1.0 / 6.0));
    let (even_2, odd_2) = (d + e, d - e);
    [
        a.mul_add(s.splat(0.25), even_2.mul_add(s.splat(1.0 / 24.0), even_1)),
        odd_2.mul_add(s.splat(1.0 / 12.0), odd_1),
        even_2.mul_add(s.splat(1.0 / 6.0), even_1),
        odd_2.mul_add(s.splat(1.0 / 3.0), odd_1) + f,
    ]
}
