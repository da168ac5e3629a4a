//! Kernels that treat each element alone. They are plain loops, which the compiler vectorizes for each instruction set.

use super::affine::{Affine, Rounding};
use crate::Threads;
use crate::simd::{Floats, Mask, Simd, dispatch};

/// The fewest elements that are worth a thread.
const GRAIN: usize = 1 << 14;

#[inline(always)]
fn map<A: Copy + Sync, B: Send>(threads: Threads, x: &[A], out: &mut [B], f: impl Fn(A) -> B + Copy + Sync) {
    assert_eq!(x.len(), out.len());
    threads.for_rows(out, 1, GRAIN, |first, out| {
        dispatch!(_s => map_slice(&x[first..], out, f));
    });
}

#[inline(always)]
fn map_slice<A: Copy, B>(x: &[A], out: &mut [B], f: impl Fn(A) -> B) {
    for (out, &x) in out.iter_mut().zip(x) {
        *out = f(x);
    }
}

/// `b` may be shorter than `a`, and then repeats.
#[inline(always)]
fn combine(threads: Threads, a: &[u8], b: &[u8], out: &mut [u8], f: impl Fn(u8, u8) -> u8 + Copy + Sync) {
    assert!(a.len() == out.len() && a.len().is_multiple_of(b.len()));
    let row = if b.len() == a.len() { 1 } else { b.len() };
    threads.for_rows(out, row, GRAIN.div_ceil(row), |first, out| {
        let b = if b.len() == a.len() { &b[first..][..out.len()] } else { b };
        dispatch!(_s => combine_slices(&a[first * row..], b, out, f));
    });
}

#[inline(always)]
fn combine_slices(a: &[u8], b: &[u8], out: &mut [u8], f: impl Fn(u8, u8) -> u8) {
    for (out, a) in out.chunks_exact_mut(b.len()).zip(a.chunks_exact(b.len())) {
        for ((out, &a), &b) in out.iter_mut().zip(a).zip(b) {
            *out = f(a, b);
        }
    }
}

pub fn quantize(threads: Threads, x: &[f32], to: Affine, out: &mut [u8]) {
    let (inverse, rounding) = (to.scale.recip(), Rounding::new(to.zero_point, false));
    map(threads, x, out, move |x| rounding.apply(x * inverse));
}

pub fn dequantize(threads: Threads, x: &[u8], from: Affine, out: &mut [f32]) {
    map(threads, x, out, move |x| from.dequantize(x));
}

pub fn clamp(threads: Threads, x: &[u8], low: u8, high: u8, out: &mut [u8]) {
    map(threads, x, out, move |x| x.max(low).min(high));
}

pub fn look_up(threads: Threads, x: &[u8], table: &[u8; 256], out: &mut [u8]) {
    assert_eq!(x.len(), out.len());
    threads.for_rows(out, 1, GRAIN, |first, out| map_slice(&x[first..], out, |x| table[usize::from(x)]));
}

/// Turns images of three planes, which each have `pixels` bytes, to channels-last order.
pub fn interleave_colours(x: &[u8], pixels: usize, out: &mut [u8]) {
    for (image, out) in x.chunks_exact(3 * pixels).zip(out.chunks_exact_mut(3 * pixels)) {
        dispatch!(_s => interleave(&image[..pixels], &image[pixels..], &image[2 * pixels..], out.as_chunks_mut().0));
    }
}

#[inline(always)]
fn interleave(red: &[u8], green: &[u8], blue: &[u8], out: &mut [[u8; 3]]) {
    for (((pixel, &red), &green), &blue) in out.iter_mut().zip(red).zip(green).zip(blue) {
        (pixel[0], pixel[1], pixel[2]) = (red, green, blue);
    }
}

/// The second operand may be shorter than the first, and then repeats.
pub fn add(threads: Threads, [a, b]: [(&[u8], Affine); 2], to: Affine, relu: bool, out: &mut [u8]) {
    let (inverse, rounding) = (to.scale.recip(), Rounding::new(to.zero_point, relu));
    // PyTorch's vector code dequantizes with one fused multiply-add.
    let [real_a, real_b] = [a.1, b.1].map(|from| {
        let offset = from.scale * -from.zero_point as f32;
        move |byte| f32::from(byte).mul_add(from.scale, offset)
    });
    combine(threads, a.0, b.0, out, move |a, b| rounding.apply((real_a(a) + real_b(b)) * inverse));
}

/// The second operand may be shorter than the first, and then repeats.
pub fn multiply(threads: Threads, [a, b]: [(&[u8], Affine); 2], to: Affine, relu: bool, out: &mut [u8]) {
    let (multiplier, rounding) = (a.1.scale * b.1.scale * to.scale.recip(), Rounding::new(to.zero_point, relu));
    let (a_zero, b_zero) = (a.1.zero_point as f32, b.1.zero_point as f32);
    combine(threads, a.0, b.0, out, move |a, b| {
        rounding.apply((f32::from(a) - a_zero) * (f32::from(b) - b_zero) * multiplier)
    });
}

/// The least and the greatest of zero and the elements, or None if one is NaN.
pub fn range(threads: Threads, x: &[f32]) -> Option<(f32, f32)> {
    let found = parking_lot::Mutex::new(Some((0f32, 0f32)));
    threads.for_ranges(x.len(), GRAIN, |part| {
        let part = dispatch!(s => slice_range(s, &x[part]));
        let mut found = found.lock();
        *found = found.zip(part).map(|(a, b)| (a.0.min(b.0), a.1.max(b.1)));
    });
    found.into_inner()
}

#[inline(always)]
fn slice_range<S: Simd>(s: S, x: &[f32]) -> Option<(f32, f32)> {
    let pairs = x.chunks_exact(2 * S::LANES);
    let (first, second) = pairs.remainder().split_at(pairs.remainder().len() / 2);
    let (first, second) = (s.load_partial(first), s.load_partial(second));
    let (mut low, mut high, mut nan) = (first.min(second), first.max(second), first.is_nan() | second.is_nan());
    for pair in pairs {
        let (first, second) = (s.load(pair), s.load(&pair[S::LANES..]));
        (low, high) = (low.min(first.min(second)), high.max(first.max(second)));
        nan = nan | first.is_nan() | second.is_nan();
    }
    if nan.any() { None } else { Some((low.reduce_min(), high.reduce_max())) }
}
