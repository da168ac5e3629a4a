//! The transforms of inputs, weights and sums. Each of the 36 points has a matrix, `stride` floats after the last.
#![allow(unsafe_code)]
// Indices that the compiler unrolls are what keeps the vectors in registers.
#![allow(clippy::needless_range_loop)]

use std::ops::Range;

use super::transforms::{self, PATCH, TILE};
use super::{POINTS, Place, SLICE, Slice};
use crate::gemm::Matrix;
use crate::pool::Disjoint;
use crate::simd::{Floats, Mask, Simd};
use crate::window::Window;

/// Each output of a tile gets the rounding errors of the largest, about a millionth of it. If in every channel some
/// output is this many times smaller than that, a huge input lies nearby, and the small ones cannot be trusted.
const WIDEST_RANGE: f32 = 1024.0;

static ZEROS: [f32; SLICE] = [0.0; SLICE];

/// Gives each point a row for each tile, `SLICE` floats apart, and a column for each of the slice's channels.
#[inline(always)]
pub fn transform_inputs<S: Simd>(
    s: S,
    window: &Window,
    input: Matrix,
    places: &[Place],
    slice: &Slice,
    out: &mut [f32],
    stride: usize,
) {
    let ([depth, height, width], len) = (window.axes, slice.channels.len());
    assert!(
        len <= SLICE && len.is_multiple_of(S::LANES) && places.len() * SLICE <= stride && POINTS * stride <= out.len()
    );
    assert!(slice.channels.end <= input.columns() && input.rows() == window.input_pixels() && input.strides()[1] == 1);
    for (tile, place) in places.iter().enumerate() {
        let mut pixels = [[ZEROS.as_ptr(); PATCH]; PATCH];
        if depth.taps(place.z).contains(&slice.tap) {
            assert!(place.image < window.batch);
            let plane = place.image * depth.input + depth.source(place.z, slice.tap);
            for i in 0..PATCH {
                for j in 0..PATCH {
                    let (y, x) = (
                        (place.y + i * height.dilation).wrapping_sub(height.padding),
                        (place.x + j * width.dilation).wrapping_sub(width.padding),
                    );
                    if y < height.input && x < width.input {
                        let pixel = (plane * height.input + y) * width.input + x;
                        pixels[i][j] =
                            input.data().as_ptr().wrapping_add(pixel * input.strides()[0] + slice.channels.start);
                    }
                }
            }
        }
        for channel in (0..len).step_by(S::LANES) {
            let mut columns = [[s.zero(); PATCH]; PATCH];
            for j in 0..PATCH {
                for i in 0..PATCH {
                    // SAFETY: each pointer has the slice's channels after it, in the input or in the zeros.
                    columns[j][i] = unsafe { s.load_ptr(pixels[i][j].add(channel)) };
                }
                columns[j] = transforms::inputs(s, columns[j]);
            }
            let mut to = out.as_mut_ptr().wrapping_add(tile * SLICE + channel);
            for i in 0..PATCH {
                for vector in transforms::inputs(s, across(&columns, i)) {
                    // SAFETY: `out` was checked to hold every point's matrix.
                    unsafe { s.store_ptr(to, vector) };
                    to = to.wrapping_add(stride);
                }
            }
        }
    }
}

#[inline(always)]
fn across<T: Copy, const N: usize>(columns: &[[T; N]; PATCH], i: usize) -> [T; PATCH] {
    [columns[0][i], columns[1][i], columns[2][i], columns[3][i], columns[4][i], columns[5][i]]
}

/// Makes the points' matrices from those of the nine taps.
#[inline(always)]
pub fn transform_weights<S: Simd>(s: S, taps: [&[f32]; 9], out: &mut [f32], stride: usize) {
    let len = taps[0].len();
    assert!(taps.iter().all(|tap| tap.len() == len) && len.is_multiple_of(S::LANES));
    assert!(len <= stride && POINTS * stride <= out.len());
    for at in (0..len).step_by(S::LANES) {
        let mut columns = [[s.zero(); PATCH]; 3];
        for j in 0..3 {
            let mut column = [s.zero(); 3];
            for i in 0..3 {
                // SAFETY: every tap is `len` floats long, a whole number of vectors.
                column[i] = unsafe { s.load_ptr(taps[3 * i + j].as_ptr().add(at)) };
            }
            columns[j] = transforms::weights(s, column);
        }
        let mut to = out.as_mut_ptr().wrapping_add(at);
        for i in 0..PATCH {
            for vector in transforms::weights(s, [columns[0][i], columns[1][i], columns[2][i]]) {
                // SAFETY: `out` was checked to hold every point's matrix.
                unsafe { s.store_ptr(to, vector) };
                to = to.wrapping_add(stride);
            }
        }
    }
}

/// The output, and the part of its epilogue that is applied in registers.
pub struct Results<'a> {
    pub out: Disjoint<'a, f32>,
    pub out_stride: usize,
    pub bias: Option<&'a [f32]>,
    pub residual: Option<Matrix<'a>>,
    pub clamp: Option<[f32; 2]>,
}

impl Results<'_> {
    /// Turns the points' sums into output pixels, and says whether they are all finite and accurate.
    ///
    /// # Safety
    /// Nothing else may be using these tiles' part of these output channels.
    #[inline(always)]
    pub unsafe fn write<S: Simd>(
        &self,
        s: S,
        window: &Window,
        places: &[Place],
        channels: Range<usize>,
        sums: &[f32],
        stride: usize,
    ) -> bool {
        let ([depth, height, width], len) = (window.axes, channels.len());
        assert!(len.is_multiple_of(S::LANES) && places.len() * len <= stride && POINTS * stride <= sums.len());
        let [low, high] = self.clamp.unwrap_or([f32::NEG_INFINITY, f32::INFINITY]);
        let (low, high, mut poison, mut is_accurate) = (s.splat(low), s.splat(high), s.zero(), true);
        for (tile, place) in places.iter().enumerate() {
            let first = ((place.image * depth.output + place.z) * height.output + place.y) * width.output + place.x;
            let (rows, columns) = (
                (height.output - place.y).div_ceil(height.dilation),
                (width.output - place.x).div_ceil(width.dilation),
            );
            let mut has_narrow_channel = false;
            for channel in channels.clone().step_by(S::LANES) {
                let (mut least, mut most) = (s.splat(f32::INFINITY), s.zero());
                let mut from = sums.as_ptr().wrapping_add(tile * len + channel - channels.start);
                let mut lines = [[s.zero(); TILE]; PATCH];
                for i in 0..PATCH {
                    let mut line = [s.zero(); PATCH];
                    for j in 0..PATCH {
                        // SAFETY: `sums` was checked to hold every point's matrix.
                        line[j] = unsafe { s.load_ptr(from) };
                        from = from.wrapping_add(stride);
                    }
                    lines[i] = transforms::outputs(s, line);
                }
                let bias = if let Some(bias) = self.bias { s.load(&bias[channel..]) } else { s.zero() };
                for j in 0..TILE {
                    let column = transforms::outputs(s, across(&lines, j));
                    poison = ((column[0] + column[1]) + (column[2] + column[3])).mul_add(s.zero(), poison);
                    for i in 0..TILE {
                        let mut value = column[i] + bias;
                        most = most.max(value.abs());
                        if i < rows && j < columns {
                            least = least.min(value.abs());
                            let pixel = first + i * height.dilation * width.output + j * width.dilation;
                            if let Some(residual) = &self.residual {
                                value = value + s.load(&residual.data()[pixel * residual.strides()[0] + channel..]);
                            }
                            let start = pixel * self.out_stride + channel;
                            // SAFETY: the caller's promise.
                            value.clamp(low, high).store(unsafe { self.out.slice(start..start + S::LANES) });
                        }
                    }
                }
                has_narrow_channel |= most.le(least * s.splat(WIDEST_RANGE)).any();
            }
            is_accurate &= has_narrow_channel;
        }
        is_accurate && !poison.is_nan().any()
    }
}
