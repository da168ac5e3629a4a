//! The Bessel functions J and Y and the Airy function, with PyTorch's values.
//!
//! Both libraries use Cephes. Where these functions oscillate, it writes them as a sine and a cosine whose amplitudes are
//! rational functions. PyTorch drops the leading term of the denominators, which moves its results by up to 1e-5. The same
//! change is made here, after which the two agree to 1e-7.

use std::f64::consts::{FRAC_PI_2, FRAC_PI_4, PI};

use spec_math::cephes64;

/// Cephes's denominators, from the highest power down, less a leading coefficient of 1.
const BESSEL_Q: [&[f64]; 2] = [
    &[
        6.431782561e+01,
        8.564300260e+02,
        3.882401836e+03,
        7.240467742e+03,
        5.930727012e+03,
        2.062093317e+03,
        2.420057402e+02,
    ],
    &[
        7.423732770e+01,
        1.056448860e+03,
        4.986410583e+03,
        9.562318924e+03,
        7.997041604e+03,
        2.826192785e+03,
        3.360936078e+02,
    ],
];
const AIRY_F: &[f64] = &[
    1.335604207e+01,
    3.268250328e+01,
    2.673670409e+01,
    9.187074029e+00,
    1.475291468e+00,
    1.156871738e-01,
    4.402916416e-03,
    7.547203483e-05,
    4.518500930e-07,
];
const AIRY_G: &[f64] = &[
    9.308929081e+00,
    1.983529287e+01,
    1.556466289e+01,
    5.476860694e+00,
    9.542936116e-01,
    8.645808264e-02,
    4.126565238e-03,
    1.012590851e-04,
    1.171667332e-06,
    4.918345701e-09,
];

/// The share by which a rational function of `z` grows when its denominator loses its leading term.
fn excess(denominator: &[f64], z: f64) -> f64 {
    z.powi(denominator.len() as i32) / denominator.iter().fold(0.0, |sum, coefficient| sum * z + coefficient)
}

/// J and Y of order 0 or 1.
pub fn bessel(order: usize, x: f64) -> (f64, f64) {
    const OSCILLATING_FROM: f64 = 5.0;
    if x < 0.0 {
        return (bessel(order, -x).0 * if order == 0 { 1.0 } else { -1.0 }, f64::NAN);
    }
    let (j, y) = if order == 0 { (cephes64::j0(x), cephes64::y0(x)) } else { (cephes64::j1(x), cephes64::y1(x)) };
    if x <= OSCILLATING_FROM {
        return (j, y);
    }
    let (sin, cos) = (x - FRAC_PI_4 - order as f64 * FRAC_PI_2).sin_cos();
    let change = (y * cos - j * sin) * excess(BESSEL_Q[order], (OSCILLATING_FROM / x).powi(2));
    (j - change * sin, y + change * cos)
}

pub fn airy(x: f64) -> f64 {
    const OSCILLATING_BELOW: f64 = -2.09;
    if !x.is_finite() {
        return f64::NAN;
    }
    let (ai, _, bi, _) = cephes64::airy(x);
    if x >= OSCILLATING_BELOW {
        return ai;
    }
    let (phase, envelope) = (2.0 / 3.0 * (-x).powf(1.5), 1.0 / (PI * (-x).sqrt()).sqrt());
    let ((sin, cos), z) = ((phase + FRAC_PI_4).sin_cos(), phase.powi(-2));
    let (f, g) = (ai * sin + bi * cos - envelope, bi * sin - ai * cos);
    ai + f * excess(AIRY_F, z) * sin - g * excess(AIRY_G, z) * cos
}
