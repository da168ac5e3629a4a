//! The formulas of the elementwise ops on complex numbers, which are pairs of real values.

use std::f64::consts::{LN_2, LN_10, PI};
use std::ops::{Add, Div, Mul, Neg, Sub};

use unjit_graph::DType;
use unjit_graph::ops::ElementwiseOp as Op;

use super::formula::{Argument, Real};

#[derive(Clone, Copy)]
pub struct Complex<'a> {
    pub re: Real<'a>,
    pub im: Real<'a>,
}

/// The value of `op`, if it is defined on complex numbers. A real or a truth value is the result's real part.
pub fn formula<'a>(op: Op, arguments: &[Complex<'a>]) -> Option<Complex<'a>> {
    let (x, rest) = (arguments[0], &arguments[1..]);
    // The longer formulas lose a few bits, which double precision has to spare.
    let wide = x.map(|part| part.to(DType::F64));
    Some(match (op, rest) {
        (Op::Add, &[y]) => x + y,
        (Op::Sub, &[y]) => x - y,
        (Op::Mul, &[y]) => x * y,
        (Op::Div, &[y]) => x / y,
        (Op::Pow | Op::FloatPow, &[y]) if (y.re.known(), y.im.known()) == (Some(2.0), Some(0.0)) => x * x,
        (Op::Pow | Op::FloatPow, &[y]) => wide.pow(y.map(|part| part.to(DType::F64))),
        (Op::Ldexp, &[y]) => x * y.scale(LN_2).exp(),
        (Op::AddScaled, &[y, scale]) => x + y * scale,
        (Op::AddProduct, &[y, z, scale]) => x + y * scale * z,
        (Op::AddQuotient, &[y, z, scale]) => x + y * scale / z,
        (Op::Lerp, &[y, weight]) => x + weight * (y - x),
        (Op::Neg, _) => -x,
        (Op::Sign, _) => x.map(|part| (part / x.abs()).unless(x.is_zero(), 0.0)),
        (Op::Reciprocal, _) => x.constant(1.0) / x,
        (Op::Conj, _) => Complex { re: x.re, im: -x.im },
        (Op::Abs, _) => x.abs().into(),
        (Op::Angle, _) => x.angle().into(),
        (Op::ImaginaryPart, _) => x.im.into(),
        (Op::Equal, &[y]) => x.equals(y).into(),
        (Op::NotEqual, &[y]) => (!x.equals(y)).into(),
        (Op::IsNan, _) => x.is_nan().into(),
        (Op::IsInf, _) => (x.re.is_infinite() | x.im.is_infinite()).into(),
        (Op::IsFinite, _) => (x.re.is_finite() & x.im.is_finite()).into(),
        (Op::Sqrt, _) => x.sqrt(),
        (Op::Rsqrt, _) => x.constant(1.0) / x.sqrt(),
        (Op::Exp, _) => x.exp(),
        (Op::Exp2, _) => wide.scale(LN_2).exp(),
        (Op::Expm1, _) => wide.expm1(),
        (Op::Log, _) => wide.ln(),
        (Op::Log2, _) => wide.ln().scale(1.0 / LN_2),
        (Op::Log10, _) => wide.ln().scale(1.0 / LN_10),
        (Op::Log1p, _) => wide.log1p(),
        (Op::Sigmoid, _) => wide.constant(1.0) / (-wide).exp().shift(1.0),
        (Op::Silu, _) => wide / (-wide).exp().shift(1.0),
        (Op::LogAddExp, &[y]) => {
            let (large, small) = (x.unless(x.re.lt(y.re), y), y.unless(x.re.lt(y.re), x));
            (large + (small - large).exp().log1p()).unless(small.re.eq(f64::NEG_INFINITY), large)
        }
        (Op::Sinh, _) => wide.sinh(),
        (Op::Cosh, _) => wide.cosh(),
        (Op::Tanh, _) => wide.tanh(),
        (Op::Sin, _) => wide.times_i().sinh().over_i(),
        (Op::Cos, _) => wide.times_i().cosh(),
        (Op::Tan, _) => wide.times_i().tanh().over_i(),
        (Op::Sinc, _) => {
            (wide.scale(PI).times_i().sinh().over_i() / wide.scale(PI)).unless(x.is_zero(), wide.constant(1.0))
        }
        (Op::Asin, _) => wide.asin(),
        (Op::Acos, _) => wide.acos(),
        (Op::Atan, _) => wide.times_i().atanh().over_i(),
        (Op::Asinh, _) => wide.times_i().asin().over_i(),
        (Op::Acosh, _) => Complex { re: wide.acos().im.abs(), im: wide.acos().re.copy_sign(wide.im) },
        (Op::Atanh, _) => wide.atanh(),
        _ => return None,
    })
}

impl<'a> From<Real<'a>> for Complex<'a> {
    fn from(re: Real<'a>) -> Self {
        Complex { re, im: re.constant(0.0) }
    }
}

impl<'a> Complex<'a> {
    pub fn polar(magnitude: Real<'a>, angle: Real<'a>) -> Self {
        Complex { re: magnitude * angle.cos(), im: magnitude * angle.sin() }
    }

    pub fn map(self, function: impl Fn(Real<'a>) -> Real<'a>) -> Self {
        Complex { re: function(self.re), im: function(self.im) }
    }

    pub fn unless(self, condition: Real<'a>, other: Self) -> Self {
        Complex { re: self.re.unless(condition, other.re), im: self.im.unless(condition, other.im) }
    }

    pub fn abs(self) -> Real<'a> {
        if self.is_real() { self.re.abs() } else { self.re.hypot(self.im) }
    }

    pub fn equals(self, other: Self) -> Real<'a> {
        self.re.eq(other.re) & self.im.eq(other.im)
    }

    pub fn is_nan(self) -> Real<'a> {
        self.re.is_nan() | self.im.is_nan()
    }

    pub fn is_zero(self) -> Real<'a> {
        self.equals(self.constant(0.0))
    }

    /// Whether the imaginary part is known to be 0.
    fn is_real(self) -> bool {
        self.im.known() == Some(0.0)
    }

    fn constant(self, value: f64) -> Self {
        self.re.constant(value).into()
    }

    fn scale(self, factor: impl Argument<'a>) -> Self {
        self.map(|part| part * factor)
    }

    /// Adds a real number. The sign of a zero imaginary part survives, and picks the side of a branch cut.
    fn shift(self, offset: f64) -> Self {
        Complex { re: self.re + offset, im: self.im }
    }

    fn times_i(self) -> Self {
        Complex { re: -self.im, im: self.re }
    }

    fn over_i(self) -> Self {
        Complex { re: self.im, im: -self.re }
    }

    fn angle(self) -> Real<'a> {
        self.im.atan2(self.re)
    }

    fn sqrt(self) -> Self {
        let larger = (self.abs() * 0.5 + self.re.abs() * 0.5).sqrt();
        let smaller = (self.im.abs() / (larger * 2.0)).unless(self.is_zero(), 0.0);
        let smaller = smaller.unless(self.im.is_infinite(), f64::INFINITY);
        let is_left = self.re.lt(0.0);
        Complex { re: larger.unless(is_left, smaller), im: smaller.unless(is_left, larger).copy_sign(self.im) }
    }

    fn exp(self) -> Self {
        let Complex { re, im } = Self::polar(self.re.exp(), self.im);
        Complex { re, im: im.unless(self.im.eq(0.0), self.im) }
    }

    fn expm1(self) -> Self {
        let half_sine = (self.im * 0.5).sin();
        Complex { re: self.re.expm1() * self.im.cos() - half_sine * half_sine * 2.0, im: self.exp().im }
    }

    fn ln(self) -> Self {
        Complex { re: self.abs().ln(), im: self.angle() }
    }

    fn log1p(self) -> Self {
        let Complex { re, im } = self.shift(1.0).ln();
        let near_zero = (self.re * (self.re + 2.0) + self.im * self.im).log1p() * 0.5;
        Complex { re: re.unless(self.abs().lt(0.5), near_zero), im }
    }

    fn pow(self, exponent: Self) -> Self {
        let of_zero = self.is_zero() & exponent.re.gt(0.0);
        let power = (exponent * self.ln()).exp();
        power.unless(of_zero, self.constant(0.0)).unless(exponent.is_zero(), self.constant(1.0))
    }

    fn sinh(self) -> Self {
        Complex { re: self.re.sinh() * self.im.cos(), im: self.re.cosh() * self.im.sin() }
    }

    fn cosh(self) -> Self {
        Complex { re: self.re.cosh() * self.im.cos(), im: self.re.sinh() * self.im.sin() }
    }

    fn tanh(self) -> Self {
        // Beyond this bound the result is 1 to the last bit, and the square below would soon overflow.
        let re = self.re.max(-300.0).min(300.0);
        let (sinh, cos) = (re.sinh(), self.im.cos());
        Complex { re: sinh * re.cosh(), im: self.im.sin() * cos }.map(|part| part / (sinh * sinh + cos * cos))
    }

    /// The square roots of `1 - self` and `1 + self`, from which Kahan builds the inverse sine and cosine.
    fn roots_about_one(self) -> (Self, Self) {
        ((-self).shift(1.0).sqrt(), self.shift(1.0).sqrt())
    }

    fn asin(self) -> Self {
        let (a, b) = self.roots_about_one();
        Complex { re: self.re.atan2((a * b).re), im: (a.re * b.im - a.im * b.re).asinh() }
    }

    fn acos(self) -> Self {
        let (a, b) = self.roots_about_one();
        Complex { re: a.re.atan2(b.re) * 2.0, im: (b.re * a.im - b.im * a.re).asinh() }
    }

    fn atanh(self) -> Self {
        (self.log1p() - (-self).log1p()).scale(0.5)
    }
}

impl Add for Complex<'_> {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Complex { re: self.re + other.re, im: self.im + other.im }
    }
}

impl Sub for Complex<'_> {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Complex { re: self.re - other.re, im: self.im - other.im }
    }
}

impl Neg for Complex<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        self.map(Neg::neg)
    }
}

impl Mul for Complex<'_> {
    type Output = Self;
    fn mul(self, other: Self) -> Self {
        Complex { re: self.re * other.re - self.im * other.im, im: self.re * other.im + self.im * other.re }
    }
}

impl Div for Complex<'_> {
    type Output = Self;

    /// Smith's method, which does not overflow.
    fn div(self, other: Self) -> Self {
        if other.is_real() {
            return self.map(|part| part / other.re);
        }
        // Turning both numbers by a right angle makes the divisor's real part its larger one.
        let turn = other.re.abs().lt(other.im.abs());
        let (a, b) = (self.unless(turn, self.over_i()), other.unless(turn, other.over_i()));
        let ratio = (b.im / b.re).unless(b.im.eq(0.0), 0.0);
        Complex { re: a.re + a.im * ratio, im: a.im - a.re * ratio }.map(|part| part / (b.re + b.im * ratio))
    }
}
