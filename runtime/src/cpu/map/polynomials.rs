//! The classical orthogonal polynomials, by their three-term recurrences.

use unjit_kernels::limits::checkpoint;

/// The member of this degree of a family that starts with 1 and `linear`. `next(k, latest, earlier)` gives the one after
/// degree `k`. As in PyTorch, the degree is truncated, and one that is negative or not finite gives 0.
fn recur(degree: f64, linear: f64, next: impl Fn(f64, f64, f64) -> f64) -> f64 {
    const STEPS_BETWEEN_CHECKS: u64 = 1 << 16;
    if degree <= -1.0 || !degree.is_finite() {
        return 0.0;
    }
    if degree < 1.0 {
        return 1.0;
    }
    let (mut latest, mut earlier) = (linear, 1.0);
    for k in 1..degree as u64 {
        (latest, earlier) = (next(k as f64, latest, earlier), latest);
        if latest.is_nan() {
            break;
        }
        if k % STEPS_BETWEEN_CHECKS == 0 {
            checkpoint();
        }
    }
    latest
}

/// The four kinds differ only in their member of degree 1.
pub fn chebyshev(x: f64, degree: f64, linear: f64) -> f64 {
    recur(degree, linear, |_, latest, earlier| 2.0 * x * latest - earlier)
}

/// `scale` is 2 for the physicists' polynomials, and 1 for the probabilists'.
pub fn hermite(x: f64, degree: f64, scale: f64) -> f64 {
    recur(degree, scale * x, |k, latest, earlier| scale * (x * latest - k * earlier))
}

pub fn laguerre(x: f64, degree: f64) -> f64 {
    recur(degree, 1.0 - x, |k, latest, earlier| ((2.0 * k + 1.0 - x) * latest - k * earlier) / (k + 1.0))
}

pub fn legendre(x: f64, degree: f64) -> f64 {
    recur(degree, x, |k, latest, earlier| ((2.0 * k + 1.0) * x * latest - k * earlier) / (k + 1.0))
}
