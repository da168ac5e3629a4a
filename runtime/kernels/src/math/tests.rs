use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::*;
use crate::simd::{Isa, MAX_LANES, dispatch};

const SPECIAL: [f32; 8] = [0.0, 1e-45, f32::MIN_POSITIVE, 1.0, 88.72, f32::MAX, f32::INFINITY, f32::NAN];

/// The special values, an even spread over all bit patterns, and a dense one where the functions bend.
fn samples() -> Vec<f32> {
    let spread = (0..i32::MAX as u32).step_by(40_009).map(f32::from_bits);
    let dense = (0..40_000).map(|i| i as f32 * 0.000_513).chain((0..4000).map(|i| i as f32 * 0.0271));
    SPECIAL.into_iter().chain(spread).chain(dense).flat_map(|x| [x, -x]).collect()
}

/// Whether `got` is within 4 units in the last place of `want`, or within `slack`.
fn is_close(got: f32, want: f64, slack: f64) -> bool {
    let rounded = want as f32;
    if rounded.is_nan() {
        return got.is_nan();
    }
    let unit = f64::from(rounded.abs().next_up()) - f64::from(rounded.abs());
    let is_near = rounded.is_finite() && (f64::from(got) - want).abs() <= (4.0 * unit).max(slack);
    got.is_sign_negative() == rounded.is_sign_negative() && (got == rounded || is_near)
}

macro_rules! apply {
    ($function:ident, $isa:expr, $inputs:expr) => {{
        let mut values: Vec<f32> = $inputs;
        dispatch!($isa, s => for lanes in values.chunks_mut($isa.lanes()) {
            $function(s, s.load_partial(lanes)).store_partial(lanes);
        });
        values
    }};
}

macro_rules! accuracy {
    ($($function:ident($x:ident) = $want:expr $(, within $slack:expr)?;)*) => {
        mod accuracy {
            use super::*;
            $(#[test]
            fn $function() {
                use crate::math::$function as function;
                for isa in Isa::supported() {
                    for (x, got) in samples().into_iter().zip(apply!(function, isa, samples())) {
                        let $x = f64::from(x);
                        let want = $want;
                        assert!(is_close(got, want, 0.0 $(+ $slack)?), "{isa:?} at {x:e}: {got:e}, not {want:e}");
                    }
                }
            })*
        }
    };
}

accuracy! {
    exp(x) = x.exp();
    expm1(x) = x.exp_m1();
    log(x) = x.ln();
    log2(x) = x.log2();
    log10(x) = x.log10();
    log1p(x) = x.ln_1p();
    sin(x) = x.sin();
    cos(x) = x.cos();
    atan(x) = x.atan();
    tanh(x) = x.tanh();
    erf(x) = libm::erf(x);
    sigmoid(x) = 1.0 / (1.0 + (-x).exp()), within 1e-38;
    silu(x) = x / (1.0 + (-x).exp()), within 1e-36;
    gelu(x) = 0.5 * x * libm::erfc(-x * FRAC_1_SQRT_2), within 1.2e-7 * x.abs().min(2.0);
    gelu_tanh(x) = x / (1.0 + (-2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * (x + 0.044715 * x.powi(3))).exp()),
        within 1.2e-7 * x.abs().min(2.0);
}

#[test]
fn logarithms_of_powers_of_their_base_are_whole() {
    for isa in Isa::supported() {
        let exponents = |range: std::ops::Range<i32>| range.map(|n| n as f32).collect::<Vec<_>>();
        assert_eq!(apply!(log2, isa, (-149..128).map(|n| 2f64.powi(n) as f32).collect()), exponents(-149..128));
        assert_eq!(apply!(log10, isa, (0..11).map(|n| 10f64.powi(n) as f32).collect()), exponents(0..11));
    }
}

#[test]
fn atan2_finds_the_quadrant_of_special_points() {
    let values: Vec<f32> = SPECIAL.into_iter().chain([0.3, 2.5]).flat_map(|x| [x, -x]).collect();
    for isa in Isa::supported() {
        for (&y, &x) in values.iter().flat_map(|y| values.iter().map(move |x| (y, x))) {
            let mut got = [0.0; MAX_LANES];
            dispatch!(isa, s => atan2(s, s.splat(y), s.splat(x)).store(&mut got));
            assert!(is_close(got[0], f64::from(y).atan2(x.into()), 0.0), "{isa:?} at ({x}, {y}): {}", got[0]);
        }
    }
}
