//! The special functions that `libm` lacks, in double precision.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, PI, SQRT_2};

use libm::{erf, erfc, lgamma};

/// Adds `first` and the terms that `next(k, previous)` gives for k = 1, 2, ..., until they no longer count.
fn series(first: f64, next: impl Fn(f64, f64) -> f64) -> f64 {
    const MOST_TERMS: u32 = 100_000;
    let (mut sum, mut term) = (first, first);
    for k in 1..MOST_TERMS {
        term = next(k.into(), term);
        sum += term;
        if term.is_nan() || term.abs() <= sum.abs() * 1e-17 {
            break;
        }
    }
    sum
}

/// `exp(x^2) erfc(x)`.
pub fn erfcx(x: f64) -> f64 {
    if x > 25.0 {
        return series(1.0, |k, term| term * (0.5 - k) / (x * x)) * FRAC_2_SQRT_PI / 2.0 / x;
    }
    // The square's rounding error would be magnified by the exponential.
    let square = x * x;
    if square > 710.0 { f64::INFINITY } else { square.exp() * (1.0 + x.mul_add(x, -square)) * erfc(x) }
}

/// The `x` at which `erfc` is `tail`, for a tail of at most a half.
fn erfc_inverse(tail: f64) -> f64 {
    if tail <= 0.0 {
        return if tail == 0.0 { f64::INFINITY } else { f64::NAN };
    }
    // Newton's method on the logarithm, which is nearly a parabola.
    let target = tail.ln();
    (0..6).fold((-target).sqrt(), |x, _| {
        let scaled = erfcx(x);
        x + (scaled.ln() - x * x - target) * scaled / FRAC_2_SQRT_PI
    })
}

pub fn erfinv(y: f64) -> f64 {
    if y.abs() > 0.5 {
        return erfc_inverse(1.0 - y.abs()).copysign(y);
    }
    (0..4).fold(y / FRAC_2_SQRT_PI, |x, _| x - (erf(x) - y) * (x * x).exp() / FRAC_2_SQRT_PI)
}

/// The inverse of the normal distribution.
pub fn ndtri(p: f64) -> f64 {
    SQRT_2 * if p < 0.25 { -erfc_inverse(2.0 * p) } else { erfinv(2.0 * p - 1.0) }
}

/// The logarithm of the normal distribution.
pub fn log_ndtr(x: f64) -> f64 {
    let t = x * FRAC_1_SQRT_2;
    if x < -1.0 { (erfcx(-t) / 2.0).ln() - t * t } else { (-erfc(t) / 2.0).ln_1p() }
}

/// Below this the power series of a Bessel function is used, and above it the asymptotic one.
const BESSEL_SPLIT: f64 = 25.0;

/// The modified Bessel function of the first kind, of order 0 or 1.
pub fn bessel(order: u8, x: f64) -> f64 {
    if x.abs() >= BESSEL_SPLIT {
        return scaled_bessel(order, x) * x.abs().exp();
    }
    series(if order == 0 { 1.0 } else { x / 2.0 }, |k, term| term * x * x / (4.0 * k * (k + f64::from(order))))
}

/// [`bessel`] times `exp(-|x|)`.
pub fn scaled_bessel(order: u8, x: f64) -> f64 {
    let size = x.abs();
    if size < BESSEL_SPLIT {
        return bessel(order, x) * (-size).exp();
    }
    let sum = series(1.0, |k, term| term * ((2.0 * k - 1.0).powi(2) - 4.0 * f64::from(order)) / (8.0 * k * size));
    sum / (2.0 * PI * size).sqrt() * if order == 0 { 1.0 } else { x.signum() }
}

/// The Bernoulli numbers B2, B4, ...
const BERNOULLI: [f64; 8] =
    [1.0 / 6.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 5.0 / 66.0, -691.0 / 2730.0, 7.0 / 6.0, -3617.0 / 510.0];
/// From here on, the series in those numbers are exact to double precision.
const ASYMPTOTIC: f64 = 15.0;

fn digamma(mut x: f64) -> f64 {
    if x <= 0.0 {
        return match x.fract() {
            _ if x == 0.0 => f64::INFINITY.copysign(-x),
            0.0 => f64::NAN,
            fraction => digamma(1.0 - x) - PI / (PI * fraction).tan(),
        };
    }
    let mut skipped = 0.0;
    while x < ASYMPTOTIC {
        skipped += 1.0 / x;
        x += 1.0;
    }
    let tail: f64 = BERNOULLI.iter().zip(1..).map(|(number, k)| number / f64::from(2 * k) / x.powi(2 * k)).sum();
    x.ln() - 0.5 / x - tail - skipped
}

pub fn polygamma(x: f64, order: f64) -> f64 {
    match order {
        0.0 => digamma(x),
        1.0 if x < 0.5 => (PI / (PI * x).sin()).powi(2) - zeta(2.0, 1.0 - x),
        _ => libm::tgamma(order + 1.0) * zeta(order + 1.0, x) * if order % 2.0 == 0.0 { -1.0 } else { 1.0 },
    }
}

/// Hurwitz's zeta function, by the Euler-Maclaurin formula.
pub fn zeta(s: f64, mut q: f64) -> f64 {
    /// The terms before `q` turns positive are added one by one.
    const LEAST_Q: f64 = -1e6;
    if s == 1.0 || (s > 1.0 && q <= 0.0 && q == q.floor()) {
        return f64::INFINITY;
    }
    if s < 1.0 || (q <= 0.0 && s != s.floor()) || q < LEAST_Q {
        return f64::NAN;
    }
    let mut sum = 0.0;
    while q < ASYMPTOTIC + s.min(100.0) {
        sum += q.powf(-s);
        q += 1.0;
    }
    let last = q.powf(-s);
    if last == 0.0 {
        return sum;
    }
    let mut factor = last * s / (2.0 * q);
    sum += last * (q / (s - 1.0) + 0.5);
    for (number, k) in BERNOULLI.iter().zip(1..) {
        let even = f64::from(2 * k);
        sum += number * factor;
        factor *= (s + even - 1.0) * (s + even) / ((even + 1.0) * (even + 2.0) * q * q);
    }
    sum
}

/// The regularized lower and upper incomplete gamma functions.
pub fn incomplete_gamma(a: f64, x: f64) -> (f64, f64) {
    /// Beyond this shape, the cube root of the variable is normal to nine digits.
    const NEARLY_NORMAL: f64 = 1e7;
    if !(a >= 0.0 && x >= 0.0) || (a == x && (a == 0.0 || a.is_infinite())) {
        return (f64::NAN, f64::NAN);
    }
    if a == 0.0 || x.is_infinite() {
        return (1.0, 0.0);
    }
    if x == 0.0 || a.is_infinite() {
        return (0.0, 1.0);
    }
    if a > NEARLY_NORMAL {
        let z = ((x / a).cbrt() - 1.0 + 1.0 / (9.0 * a)) * (4.5 * a).sqrt();
        return (erfc(-z) / 2.0, erfc(z) / 2.0);
    }
    let weight = (a * x.ln() - x - lgamma(a)).exp();
    if x < a + 1.0 {
        let lower = weight * series(1.0 / a, |k, term| term * x / (a + k));
        return (lower, 1.0 - lower);
    }
    // Legendre's continued fraction, from a depth at which it has converged.
    let depth = 100 + 4 * a.sqrt() as u32;
    let level = |below: f64, k: f64| x + 2.0 * k - 1.0 - a - k * (k - a) / below;
    let upper = weight / (1..=depth).rev().map(f64::from).fold(f64::INFINITY, level);
    (1.0 - upper, upper)
}
