//! Elementary functions on vectors of `f32`.
//!
//! Each is within 4 units in the last place unless it says otherwise, and treats NaN, infinities, signed zeros and
//! denormals as libm does. The polynomials are minimax fits, with their coefficients from the highest power down.

mod activation;
mod exponential;
mod logarithm;
#[cfg(test)]
mod tests;
mod trigonometric;

pub use activation::{erf, gelu, gelu_tanh, sigmoid, silu, tanh};
pub use exponential::{exp, exp_normal, exp2_nonpositive, expm1};
pub use logarithm::{log, log1p, log2, log10};
pub use trigonometric::{atan, atan2, cos, sin, sin_cos};

use crate::simd::{Floats, Ints, Simd};

#[inline(always)]
fn polynomial<S: Simd, const N: usize>(s: S, x: S::F32, coefficients: [f32; N]) -> S::F32 {
    let mut sum = s.splat(coefficients[0]);
    for &coefficient in &coefficients[1..] {
        sum = sum.mul_add(x, s.splat(coefficient));
    }
    sum
}

/// The magnitude of `magnitude` with the sign of `sign`.
#[inline(always)]
pub fn copysign<S: Simd>(s: S, magnitude: S::F32, sign: S::F32) -> S::F32 {
    (magnitude.abs().to_bits() | (sign.to_bits() & s.splat_i32(i32::MIN))).bits_to_f32()
}
