//! Elementary functions of float64 slices. Each is written for one number with no branch, so the compiler makes the vectors.
//!
//! Each is within 4 units in the last place, and treats NaN, infinities, signed zeros and denormals as libm does.

mod functions;
#[cfg(test)]
mod tests;

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use functions::{LARGEST_ANGLE, erf, exp, expm1, log, log1p, log2, sine, tanh};

use crate::elementwise::Unary;
use crate::simd::{Isa, Simd, dispatch};

/// Whether [`apply`] has the function.
pub fn has(function: Unary) -> bool {
    !matches!(function, Unary::LogicalNot | Unary::Exp2 | Unary::Log10 | Unary::Atan)
}

/// `x` is as long as `out`, or holds one value for all.
pub fn apply(function: Unary, x: &[f64], out: &mut [f64]) {
    apply_on(Isa::best(), function, x, out);
    if let ([_], [first, rest @ ..]) = (x, out) {
        rest.fill(*first);
    }
}

fn apply_on(isa: Isa, function: Unary, x: &[f64], out: &mut [f64]) {
    dispatch!(isa, s => sweep(s, function, x, out));
    if matches!(function, Unary::Sin | Unary::Cos) && x.iter().fold(false, |any, x| any | (x.abs() > LARGEST_ANGLE)) {
        let exact = if function == Unary::Sin { f64::sin } else { f64::cos };
        out.iter_mut().zip(x).filter(|(_, x)| x.abs() > LARGEST_ANGLE).for_each(|(out, &x)| *out = exact(x));
    }
}

#[inline(always)]
fn sweep<S: Simd>(s: S, function: Unary, inputs: &[f64], out: &mut [f64]) {
    macro_rules! each {
        (|$x:ident| $value:expr) => {
            for (out, &$x) in out.iter_mut().zip(inputs) {
                *out = $value;
            }
        };
    }
    const GELU_SLOPE: f64 = -2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
    match function {
        Unary::Neg => each!(|x| -x),
        Unary::Abs => each!(|x| x.abs()),
        Unary::Floor => each!(|x| x.floor()),
        Unary::Ceil => each!(|x| x.ceil()),
        Unary::Trunc => each!(|x| x.trunc()),
        Unary::Round => each!(|x| x.round_ties_even()),
        Unary::Sqrt => each!(|x| x.sqrt()),
        Unary::Rsqrt => each!(|x| 1.0 / x.sqrt()),
        Unary::Relu => each!(|x| if x < 0.0 { 0.0 } else { x }),
        Unary::Hardsigmoid => each!(|x| (x + 3.0).clamp(0.0, 6.0) / 6.0),
        Unary::Hardswish => each!(|x| x * (x + 3.0).clamp(0.0, 6.0) / 6.0),
        Unary::Exp => each!(|x| exp(s, x)),
        Unary::Expm1 => each!(|x| expm1(s, x)),
        Unary::Log => each!(|x| log(s, x)),
        Unary::Log2 => each!(|x| log2(s, x)),
        Unary::Log1p => each!(|x| log1p(s, x)),
        Unary::Sin => each!(|x| if x == 0.0 { x } else { sine(s, x, 0) }),
        Unary::Cos => each!(|x| sine(s, x, 1)),
        Unary::Tanh => each!(|x| tanh(s, x)),
        Unary::Erf => each!(|x| erf(s, x)),
        Unary::Sigmoid => each!(|x| 1.0 / (1.0 + exp(s, -x))),
        Unary::Silu => each!(|x| x / (1.0 + exp(s, -x))),
        Unary::Gelu => each!(|x| 0.5 * x * (1.0 + erf(s, x * FRAC_1_SQRT_2))),
        Unary::GeluTanh => each!(|x| x / (1.0 + exp(s, GELU_SLOPE * (x + 0.044715 * x * x * x)))),
        Unary::LogicalNot | Unary::Exp2 | Unary::Log10 | Unary::Atan => unreachable!("`has` says no to {function:?}"),
    }
}
