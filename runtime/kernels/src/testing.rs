//! What the kernels' tests share.

use std::fmt::Debug;

/// Numbers between -1 and 1 that depend only on `seed`.
pub fn noise(len: usize, seed: u64) -> Vec<f32> {
    let mut state = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1;
    let next = |_| {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        (state >> 40) as f32 / (1 << 23) as f32 - 1.0
    };
    (0..len).map(next).collect()
}

/// `tolerance` is relative for magnitudes above 1, and absolute below. NaN and the infinities must match.
#[track_caller]
pub fn assert_close(got: &[f32], want: &[f64], tolerance: f64, case: impl Debug) {
    assert_eq!(got.len(), want.len(), "{case:?}");
    for (index, (&got, &want)) in got.iter().zip(want).enumerate() {
        let is_near = want.is_finite() && (f64::from(got) - want).abs() <= tolerance * want.abs().max(1.0);
        let is_same = f64::from(got) == want || (got.is_nan() && want.is_nan());
        assert!(is_near || is_same, "{case:?}: element {index} is {got}, not {want}");
    }
}
