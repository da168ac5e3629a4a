//! Bilinear resizing.
//!
//! Simple ratios put many results exactly between two integers, so the roundings of each product decide them. They are
//! PyTorch's here, which differ between its kernels.

use super::Images;
use super::affine::Rounding;
use crate::Threads;
use crate::simd::dispatch;

/// PyTorch's channels-last kernel takes this many channels at a time, and the rest one by one.
const PYTORCH_LANES: usize = 8;

/// Two neighbours along one axis, and the weight of the second.
#[derive(Clone, Copy)]
pub struct Blend {
    pub sources: [usize; 2],
    pub weight: f32,
}

/// The output has a row and a column for each blend, and the input's quantization. `fused` asks for the roundings of
/// PyTorch's channels-last kernel.
pub fn bilinear(threads: Threads, x: Images, [rows, columns]: [&[Blend]; 2], fused: bool, out: &mut [u8]) {
    let ([_, height, width], channels) = (x.sizes, x.channels);
    let line = columns.len() * channels;
    assert_eq!(out.len(), x.batch * rows.len() * line);
    threads.for_rows(out, line, (1 << 14) / line.max(1), |first, out| {
        for (index, out) in (first..).zip(out.chunks_exact_mut(line)) {
            let (image, row) = (index / rows.len(), rows[index % rows.len()]);
            let lines = row.sources.map(|y| &x.data[(image * height + y) * width * channels..][..width * channels]);
            dispatch!(_s => blend_line(x, lines, row.weight, columns, fused, out));
        }
    });
}

#[inline(always)]
fn blend_line(x: Images, [upper, lower]: [&[u8]; 2], down: f32, columns: &[Blend], fused: bool, out: &mut [u8]) {
    let whole = x.channels - x.channels % PYTORCH_LANES;
    for (column, out) in columns.iter().zip(out.chunks_exact_mut(x.channels)) {
        let (left, right, weights) =
            (column.sources[0] * x.channels, column.sources[1] * x.channels, [column.weight, down]);
        let corners = |first: usize| {
            [&upper[left + first..], &upper[right + first..], &lower[left + first..], &lower[right + first..]]
        };
        let zero_point = x.affine.zero_point;
        if fused {
            blend(corners(0), weights, zero_point, &mut out[..whole], |a, b, w| w.mul_add(b, (1.0 - w) * a));
            blend(corners(whole), weights, zero_point, &mut out[whole..], |a, b, w| (1.0 - w).mul_add(a, w * b));
        } else {
            blend(corners(0), weights, zero_point, out, |a, b, w| (1.0 - w) * a + w * b);
        }
    }
}

#[inline(always)]
fn blend(
    corners: [&[u8]; 4],
    [across, down]: [f32; 2],
    zero_point: i32,
    out: &mut [u8],
    mix: impl Fn(f32, f32, f32) -> f32,
) {
    let ([a, b, c, d], rounding) = (corners, Rounding::new(zero_point, false));
    for ((((out, &a), &b), &c), &d) in out.iter_mut().zip(a).zip(b).zip(c).zip(d) {
        let mixed = mix(mix(a.into(), b.into(), across), mix(c.into(), d.into(), across), down);
        *out = rounding.apply(mixed - zero_point as f32);
    }
}
