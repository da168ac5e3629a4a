//! The formulas of the elementwise ops on real numbers.

use std::f64::consts::{LN_2, PI};

use unjit_graph::DType;
use unjit_graph::ops::ElementwiseOp as Op;

use super::formula::Real;
use crate::Fault;

/// `op` on arguments that have the type to compute in. An argument that is None is left out of `arguments`.
pub fn formula<'a>(op: Op, arguments: &[Real<'a>]) -> Real<'a> {
    let (x, rest) = (arguments[0], &arguments[1..]);
    let special = if x.dtype.is_float() { on_floats(op, x, rest) } else { on_integers(op, x, rest) };
    special.unwrap_or_else(|| match (op, rest) {
        (Op::Equal, &[y]) => x.eq(y),
        (Op::NotEqual, &[y]) => x.ne(y),
        (Op::Less, &[y]) => x.lt(y),
        (Op::LessEqual, &[y]) => x.le(y),
        (Op::Greater, &[y]) => x.gt(y),
        (Op::GreaterEqual, &[y]) => x.ge(y),
        (Op::AddScaled, &[y, scale]) => x + y * scale,
        (Op::AddProduct, &[y, z, scale]) if scale.known() == Some(1.0) => x + y * z,
        (Op::AddProduct, &[y, z, scale]) => x + y * scale * z,
        (Op::Sign, _) => x.gt(0.0).to(x.dtype) - x.lt(0.0).to(x.dtype),
        (Op::Heaviside, &[y]) => x.gt(0.0).to(x.dtype).unless(x.eq(0.0), y),
        (Op::Threshold, &[threshold, value]) => x.unless(x.le(threshold), value),
        (Op::Conj, _) => x,
        (Op::ImaginaryPart, _) => x.constant(0.0),
        _ => x.apply(op, rest),
    })
}

fn on_integers<'a>(op: Op, x: Real<'a>, rest: &[Real<'a>]) -> Option<Real<'a>> {
    Some(match (op, rest) {
        (Op::FloorDiv | Op::TruncDiv | Op::Remainder | Op::Fmod, &[y]) => {
            if y.known().is_none_or(|divisor| divisor == 0.0) {
                y.eq(0.0).fails(Fault::DivisionByZero);
            }
            x.apply(op, rest)
        }
        (Op::Floor | Op::Ceil | Op::Trunc | Op::Round, _) => x,
        (Op::Fmax, &[y]) => x.max(y),
        (Op::Fmin, &[y]) => x.min(y),
        (Op::Clamp | Op::Hardtanh, &[low, high]) => x.max(low).min(high),
        (Op::Relu, _) => x.max(0.0),
        (Op::BitNot, _) => -1.0 - x,
        (Op::Lcm, &[y]) => (x.apply(Op::TruncDiv, &[x.apply(Op::Gcd, &[y]).max(1.0)]) * y).abs(),
        (Op::IsNan | Op::IsInf, _) => x.truth(false),
        (Op::IsFinite, _) => x.truth(true),
        (Op::SignBit, _) => x.lt(0.0),
        _ => return None,
    })
}

fn on_floats<'a>(op: Op, x: Real<'a>, rest: &[Real<'a>]) -> Option<Real<'a>> {
    Some(match (op, rest) {
        (Op::TruncDiv, &[y]) => (x / y).apply(Op::Trunc, &[]),
        (Op::Pow | Op::FloatPow, &[y]) if y.known() == Some(2.0) => x * x,
        (Op::FloatPow, &[y]) => x.pow(y),
        (Op::AddQuotient, &[y, z, scale]) => x + y * scale / z,
        (Op::Lerp, &[y, weight]) => (y - (y - x) * (1.0 - weight)).unless(weight.abs().lt(0.5), x + weight * (y - x)),
        (Op::Reciprocal, _) => 1.0 / x,
        (Op::Fmax, &[y]) => x.max(y).unless(x.is_nan(), y).unless(y.is_nan(), x),
        (Op::Fmin, &[y]) => x.min(y).unless(x.is_nan(), y).unless(y.is_nan(), x),
        (Op::Hardtanh, _) => x.apply(Op::Clamp, rest),
        (Op::IsNan, _) => x.is_nan(),
        (Op::IsInf, _) => x.is_infinite(),
        (Op::IsFinite, _) => x.is_finite(),
        (Op::SignBit, _) => x.constant(1.0).copy_sign(x).lt(0.0),
        (Op::RoundDecimals, &[decimals]) => {
            let power = x.constant(10.0).to(DType::F64).pow(decimals.abs().to(DType::F64)).to(x.dtype);
            ((x * power).round() / power).unless(decimals.lt(0.0), (x / power).round() * power)
        }
        (Op::Ldexp, &[y]) => x.to(DType::F64) * y.to(DType::F64).exp2(),
        (Op::LogAddExp, &[y]) => log_add_exp(x, y, (-(x - y).abs()).exp().log1p()),
        (Op::LogAddExp2, &[y]) => log_add_exp(x, y, (-(x - y).abs()).exp2().log1p() / LN_2),
        (Op::XLogY, &[y]) => (x * y.ln()).unless(x.eq(0.0) & !y.is_nan(), 0.0),
        (Op::XLog1pY, &[y]) => (x * y.log1p()).unless(x.eq(0.0) & !y.is_nan(), 0.0),
        (Op::Sinc, _) => ((x * PI).sin() / (x * PI)).unless(x.eq(0.0), 1.0),
        (Op::Entropy, _) => (-x * x.ln()).unless(x.eq(0.0), 0.0).unless(x.lt(0.0), f64::NEG_INFINITY),
        (Op::Logit, &[]) => (x / (1.0 - x)).ln(),
        (Op::Logit, &[eps]) => {
            let held = x.unless(x.gt(1.0 - eps), 1.0 - eps).unless(x.lt(eps), eps).unless(eps.lt(0.0), x);
            (held / (1.0 - held)).ln()
        }
        (Op::LogSigmoid, _) => x.min(0.0) - (-x.abs()).exp().log1p(),
        (Op::Mish, _) => {
            // tanh(ln(1 + e)) is n / (n + 2) for n = e (e + 2), which is 1 to the last bit well before e overflows.
            let e = x.min(20.0).exp();
            let n = e * (e + 2.0);
            x * (n / (n + 2.0))
        }
        (Op::Elu, &[alpha, scale, input_scale]) => {
            (x * scale).unless(x.le(0.0), (x * input_scale).expm1() * (alpha * scale))
        }
        (Op::Softplus, &[beta, threshold]) => ((x * beta).exp().log1p() / beta).unless((x * beta).gt(threshold), x),
        (Op::Softshrink, &[limit]) => (x - limit.copy_sign(x)).unless(x.abs().le(limit), 0.0),
        (Op::Hardshrink, &[limit]) => x.unless(x.abs().le(limit), 0.0),
        (Op::Angle, _) => (x.lt(0.0).to(x.dtype) * PI).unless(x.is_nan(), x),
        _ => return None,
    })
}

/// The larger of `x` and `y` plus `excess`, which is NaN where they are the same infinity.
fn log_add_exp<'a>(x: Real<'a>, y: Real<'a>, excess: Real<'a>) -> Real<'a> {
    (x.max(y) + excess).unless(x.eq(y) & x.is_infinite(), x)
}
