//! The matrix product inside a tile of attention.
#![allow(unsafe_code)]

use crate::simd::{Floats, Simd};

/// How many rows are summed at once. A narrow group wastes less at the end.
pub(super) const WIDE: usize = 6;
const NARROW: usize = 4;

/// A matrix that is read one element at a time, so that it may have any strides.
#[derive(Clone, Copy)]
pub(super) struct Left<'a> {
    pub data: &'a [f32],
    pub rows: usize,
    pub row_stride: usize,
    pub depth: usize,
    pub depth_stride: usize,
}

/// Sets `output` to `left @ right`, plus its old value times `keep`. The rows of `right` and `output` are `N` vectors,
/// and `output` has [`WIDE`] rows to spare.
#[inline(always)]
pub(super) fn multiply<S: Simd, const N: usize>(
    s: S,
    left: Left,
    right: &[f32],
    keep: Option<&[S::F32; N]>,
    output: &mut [f32],
) {
    assert!(left.rows > 0 && left.depth > 0);
    let reach = (left.depth - 1).saturating_mul(left.depth_stride);
    assert!((left.rows - 1).saturating_mul(left.row_stride).saturating_add(reach) < left.data.len());
    s.vectorize(
        #[inline(always)]
        || {
            let right = &right[..left.depth * N * S::LANES];
            let mut first = 0;
            while first < left.rows {
                let output = &mut output[first * N * S::LANES..];
                first += match left.rows - first {
                    ..=NARROW | 7 | 8 => group::<S, N, NARROW>(s, left, first, right, keep, output),
                    _ => group::<S, N, WIDE>(s, left, first, right, keep, output),
                };
            }
        },
    );
}

/// Computes `ROWS` rows from `first` on, and returns that count.
#[inline(always)]
fn group<S: Simd, const N: usize, const ROWS: usize>(
    s: S,
    left: Left,
    first: usize,
    right: &[f32],
    keep: Option<&[S::F32; N]>,
    output: &mut [f32],
) -> usize {
    let width = N * S::LANES;
    let output = &mut output[..ROWS * width];
    let mut sums = [[s.zero(); N]; ROWS];
    let mut starts = [left.data.as_ptr(); ROWS];
    for row in 0..ROWS {
        // Rows past the end repeat the last one.
        starts[row] = starts[row].wrapping_add((first + row).min(left.rows - 1) * left.row_stride);
        if let Some(keep) = keep {
            for i in 0..N {
                sums[row][i] = s.load(&output[row * width + i * S::LANES..]) * keep[i];
            }
        }
    }
    for (step, right) in right.chunks_exact(width).enumerate() {
        let mut vectors = [s.zero(); N];
        for (i, vector) in vectors.iter_mut().enumerate() {
            *vector = s.load(&right[i * S::LANES..]);
        }
        for row in 0..ROWS {
            // SAFETY: `multiply` asserted that the last step of the last row is in bounds.
            let factor = s.splat(unsafe { *starts[row].add(step * left.depth_stride) });
            for i in 0..N {
                sums[row][i] = factor.mul_add(vectors[i], sums[row][i]);
            }
        }
    }
    for row in 0..ROWS {
        for i in 0..N {
            sums[row][i].store(&mut output[row * width + i * S::LANES..]);
        }
    }
    ROWS
}
