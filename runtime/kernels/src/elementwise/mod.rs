//! Elementwise functions of float32 slices. Each argument is as long as the result, or holds one value for all.
//!
//! A truth value is 0 or 1.

#[cfg(test)]
mod tests;

use std::f32::consts::{FRAC_1_SQRT_2, LN_2};

use crate::math;
use crate::simd::{Floats, Ints, Isa, Simd, dispatch};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unary {
    Neg,
    Abs,
    Floor,
    Ceil,
    Trunc,
    Round,
    Sqrt,
    Rsqrt,
    Relu,
    Hardsigmoid,
    Hardswish,
    LogicalNot,
    Exp,
    Exp2,
    Expm1,
    Log,
    Log2,
    Log10,
    Log1p,
    Sin,
    Cos,
    Atan,
    Tanh,
    Erf,
    Sigmoid,
    Silu,
    Gelu,
    GeluTanh,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    Pow,
    Maximum,
    Minimum,
    CopySign,
    Hypot,
    Atan2,
    /// The second argument is the slope.
    LeakyRelu,
    Equal,
    NotEqual,
    Less,
    LessEqual,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ternary {
    /// The second argument where the first is true, and otherwise the third.
    Where,
    /// The first argument, held between the other two.
    Clamp,
}

/// Stores `$value`, computed from a vector of each named argument, in `$out`. It is a function of its own.
macro_rules! sweep {
    ($s:ident, $out:ident, |$($x:ident),*| $value:expr) => {
        $s.vectorize(
            #[inline(always)]
            || {
                $(let mut $x = Source::new($s, $x, $out.len());)*
                let mut vectors = $out.chunks_exact_mut(S::LANES);
                for out in &mut vectors {
                    $(let $x = $x.next($s);)*
                    Floats::store($value, out);
                }
                let rest = vectors.into_remainder();
                if !rest.is_empty() {
                    $(let $x = $x.last($s);)*
                    Floats::store_partial($value, rest);
                }
            },
        )
    };
}

struct Source<'a, S: Simd> {
    /// What is left to read. It is empty if one value stands for all.
    rest: &'a [f32],
    all: S::F32,
}

impl<'a, S: Simd> Source<'a, S> {
    #[inline(always)]
    fn new(s: S, values: &'a [f32], len: usize) -> Self {
        match *values {
            [one] => Source { rest: &[], all: s.splat(one) },
            _ => Source { rest: &values[..len], all: s.zero() },
        }
    }

    #[inline(always)]
    fn next(&mut self, s: S) -> S::F32 {
        let Some((vector, rest)) = self.rest.split_at_checked(S::LANES) else { return self.all };
        self.rest = rest;
        s.load(vector)
    }

    #[inline(always)]
    fn last(&self, s: S) -> S::F32 {
        if self.rest.is_empty() { self.all } else { s.load_partial(self.rest) }
    }
}

#[inline(always)]
fn truth<S: Simd>(s: S, mask: S::Mask) -> S::F32 {
    S::F32::select(mask, s.splat(1.0), s.zero())
}

#[inline(always)]
fn hypot<S: Simd>(s: S, x: S::F32, y: S::F32) -> S::F32 {
    // Scaling by a power of two keeps the squares in range, and changes no digit.
    const STEP: f32 = (1u128 << 90) as f32;
    let (x, y, infinity) = (x.abs(), y.abs(), s.splat(f32::INFINITY));
    let (is_large, is_small) = (x.max(y).gt(s.splat(1e15)), x.max(y).lt(s.splat(1e-15)));
    let (up, down, one) = (s.splat(STEP), s.splat(1.0 / STEP), s.splat(1.0));
    let scale = S::F32::select(is_large, down, S::F32::select(is_small, up, one));
    let inverse = S::F32::select(is_large, up, S::F32::select(is_small, down, one));
    let (a, b) = (x * scale, y * scale);
    S::F32::select(x.eq(infinity) | y.eq(infinity), infinity, a.mul_add(a, b * b).sqrt() * inverse)
}

/// `2^(large + small)`, with none of the error of rounding that sum.
#[inline(always)]
fn exp2_of_sum<S: Simd>(s: S, large: S::F32, small: S::F32) -> S::F32 {
    let whole = (large + small).round();
    let fraction = math::exp_normal(s, (large - whole + small) * s.splat(LN_2));
    // Two factors reach the denormal results and infinity, which one could not.
    let whole = whole.clamp(s.splat(-200.0), s.splat(200.0)).round_to_i32();
    let (half, bias) = (whole.shr(1), s.splat_i32(127));
    fraction * (half + bias).shl(23).bits_to_f32() * (whole - half + bias).shl(23).bits_to_f32()
}

/// The error grows with the exponent, from about one unit in the last place.
#[inline(always)]
fn small_power<S: Simd>(s: S, x: &[f32], y: f32, out: &mut [f32]) {
    // With so few bits, its product with the exponent of a float is exact.
    let coarse = f32::from_bits(y.to_bits() & !0xFFF);
    sweep!(s, out, |x| {
        let exponent = (x.to_bits() - s.splat(FRAC_1_SQRT_2).to_bits()).shr(23);
        let (near_one, exponent) = ((x.to_bits() - exponent.shl(23)).bits_to_f32(), exponent.to_f32());
        let small = exponent * s.splat(y - coarse) + math::log2(s, near_one) * s.splat(y);
        let power = exp2_of_sum(s, exponent * s.splat(coarse), small);
        S::F32::select(x.eq(s.zero()), s.splat(0f32.powf(y)), power)
    });
    let is_odd = |x: f32| !(f32::MIN_POSITIVE..=f32::MAX).contains(&x) & (x.to_bits() != 0);
    if x.iter().fold(false, |any, &x| any | is_odd(x)) {
        out.iter_mut().zip(x).filter(|(_, x)| is_odd(**x)).for_each(|(out, x)| *out = x.powf(y));
    }
}

impl Unary {
    pub fn is_transcendental(self) -> bool {
        self as u8 >= Unary::Exp as u8
    }

    pub fn run(self, x: &[f32], out: &mut [f32]) {
        self.run_on(Isa::best(), x, out);
    }

    #[inline]
    fn run_on(self, isa: Isa, x: &[f32], out: &mut [f32]) {
        dispatch!(isa, s => self.apply(s, x, out));
    }

    #[inline(always)]
    fn apply<S: Simd>(self, s: S, x: &[f32], out: &mut [f32]) {
        match self {
            Unary::Neg => sweep!(s, out, |x| -x),
            Unary::Abs => sweep!(s, out, |x| x.abs()),
            Unary::Floor => sweep!(s, out, |x| x.floor()),
            Unary::Ceil => sweep!(s, out, |x| x.ceil()),
            Unary::Trunc => sweep!(s, out, |x| x.trunc()),
            Unary::Round => sweep!(s, out, |x| x.round()),
            Unary::Sqrt => sweep!(s, out, |x| x.sqrt()),
            Unary::Rsqrt => sweep!(s, out, |x| s.splat(1.0) / x.sqrt()),
            Unary::Relu => sweep!(s, out, |x| s.zero().max(x)),
            Unary::Hardsigmoid => sweep!(s, out, |x| (x + s.splat(3.0)).clamp(s.zero(), s.splat(6.0)) / s.splat(6.0)),
            Unary::Hardswish => sweep!(s, out, |x| x * (x + s.splat(3.0)).clamp(s.zero(), s.splat(6.0)) / s.splat(6.0)),
            Unary::LogicalNot => sweep!(s, out, |x| s.splat(1.0) - x),
            Unary::Exp => sweep!(s, out, |x| math::exp(s, x)),
            Unary::Exp2 => sweep!(s, out, |x| exp2_of_sum(s, x.clamp(s.splat(-200.0), s.splat(200.0)), s.zero())),
            Unary::Expm1 => sweep!(s, out, |x| math::expm1(s, x)),
            Unary::Log => sweep!(s, out, |x| math::log(s, x)),
            Unary::Log2 => sweep!(s, out, |x| math::log2(s, x)),
            Unary::Log10 => sweep!(s, out, |x| math::log10(s, x)),
            Unary::Log1p => sweep!(s, out, |x| math::log1p(s, x)),
            Unary::Sin => sweep!(s, out, |x| math::sin(s, x)),
            Unary::Cos => sweep!(s, out, |x| math::cos(s, x)),
            Unary::Atan => sweep!(s, out, |x| math::atan(s, x)),
            Unary::Tanh => sweep!(s, out, |x| math::tanh(s, x)),
            Unary::Erf => sweep!(s, out, |x| math::erf(s, x)),
            Unary::Sigmoid => sweep!(s, out, |x| math::sigmoid(s, x)),
            Unary::Silu => sweep!(s, out, |x| math::silu(s, x)),
            Unary::Gelu => sweep!(s, out, |x| math::gelu(s, x)),
            Unary::GeluTanh => sweep!(s, out, |x| math::gelu_tanh(s, x)),
        }
    }
}

impl Binary {
    pub fn run(self, x: &[f32], y: &[f32], out: &mut [f32]) {
        self.run_on(Isa::best(), x, y, out);
    }

    #[inline]
    fn run_on(self, isa: Isa, x: &[f32], y: &[f32], out: &mut [f32]) {
        dispatch!(isa, s => self.apply(s, x, y, out));
    }

    #[inline(always)]
    fn apply<S: Simd>(self, s: S, x: &[f32], y: &[f32], out: &mut [f32]) {
        match self {
            Binary::Add => sweep!(s, out, |x, y| x + y),
            Binary::Sub => sweep!(s, out, |x, y| x - y),
            Binary::Mul => sweep!(s, out, |x, y| x * y),
            Binary::Div => sweep!(s, out, |x, y| x / y),
            Binary::Pow => match y {
                [1.0] => sweep!(s, out, |x| x),
                [2.0] => sweep!(s, out, |x| x * x),
                [3.0] => sweep!(s, out, |x| x * x * x),
                [0.5] => sweep!(s, out, |x| x.sqrt()),
                [-0.5] => sweep!(s, out, |x| s.splat(1.0) / x.sqrt()),
                [-1.0] => sweep!(s, out, |x| s.splat(1.0) / x),
                [-2.0] => sweep!(s, out, |x| s.splat(1.0) / (x * x)),
                &[y] if y.abs() < 4.0 && y.fract() != 0.0 && x.len() > 1 => small_power(s, x, y, out),
                _ => power_of_each(x, y, out),
            },
            Binary::Maximum => sweep!(s, out, |x, y| x.maximum(y)),
            Binary::Minimum => sweep!(s, out, |x, y| x.minimum(y)),
            Binary::CopySign => sweep!(s, out, |x, y| math::copysign(s, x, y)),
            Binary::Hypot => sweep!(s, out, |x, y| hypot(s, x, y)),
            Binary::Atan2 => sweep!(s, out, |x, y| math::atan2(s, x, y)),
            Binary::LeakyRelu => sweep!(s, out, |x, y| S::F32::select(x.gt(s.zero()), x, x * y)),
            Binary::Equal => sweep!(s, out, |x, y| truth(s, x.eq(y))),
            Binary::NotEqual => sweep!(s, out, |x, y| truth(s, !x.eq(y))),
            Binary::Less => sweep!(s, out, |x, y| truth(s, x.lt(y))),
            Binary::LessEqual => sweep!(s, out, |x, y| truth(s, x.le(y))),
        }
    }
}

/// The C library's power is exact wherever a float holds the result, which models that cast it to an integer rely on.
fn power_of_each(x: &[f32], y: &[f32], out: &mut [f32]) {
    let (x_step, y_step) = (usize::from(x.len() > 1), usize::from(y.len() > 1));
    out.iter_mut().enumerate().for_each(|(at, out)| *out = x[at * x_step].powf(y[at * y_step]));
}

impl Ternary {
    pub fn run(self, x: &[f32], y: &[f32], z: &[f32], out: &mut [f32]) {
        self.run_on(Isa::best(), [x, y, z], out);
    }

    #[inline]
    fn run_on(self, isa: Isa, [x, y, z]: [&[f32]; 3], out: &mut [f32]) {
        dispatch!(isa, s => self.apply(s, x, y, z, out));
    }

    #[inline(always)]
    fn apply<S: Simd>(self, s: S, x: &[f32], y: &[f32], z: &[f32], out: &mut [f32]) {
        match self {
            Ternary::Where => sweep!(s, out, |x, y, z| S::F32::select(x.eq(s.zero()), z, y)),
            Ternary::Clamp => sweep!(s, out, |x, y, z| z.minimum(y.maximum(x))),
        }
    }
}
