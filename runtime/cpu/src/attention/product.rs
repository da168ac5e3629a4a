//! The matrix product inside a tile of attention.
#![allow(unsafe_code)]

use crate::simd::{Floats, Simd};

/// The most rows that are summed at once. An output has room for a whole number of such groups.
pub(super) const ROW_GROUP: usize = 8;

/// A matrix that is read one element at a time, so that it may have any strides.
#[derive(Clone, Copy)]
pub(super) struct Left<'a> {
    pub data: &'a [f32],
    pub rows: usize,
    pub row_stride: usize,
    pub depth: usize,
    pub depth_stride: usize,
}

/// Sets `output` to `left @ right`, plus its old value times `keep`. The rows of `right` and `output` are `N` vectors.
#[inline(always)]
pub(super) fn multiply<S: Simd, const N: usize>(
    s: S,
    left: Left,
    right: &[f32],
    keep: Option<&[S::F32; N]>,
    output: &mut [f32],
) {
    s.vectorize(
        #[inline(always)]
        || {
            if S::REGISTERS >= 32 {
                in_groups::<S, N, ROW_GROUP>(s, left, right, keep, output);
            } else {
                in_groups::<S, N, { ROW_GROUP / 2 }>(s, left, right, keep, output);
            }
        },
    );
}

#[inline(always)]
fn in_groups<S: Simd, const N: usize, const ROWS: usize>(
    s: S,
    left: Left,
    right: &[f32],
    keep: Option<&[S::F32; N]>,
    output: &mut [f32],
) {
    let width = N * S::LANES;
    assert!(left.rows > 0 && left.depth > 0);
    let last_row = left.rows - 1;
    let reach = (left.depth - 1).saturating_mul(left.depth_stride);
    assert!(last_row.saturating_mul(left.row_stride).saturating_add(reach) < left.data.len());
    let right = &right[..left.depth * width];
    let output = &mut output[..left.rows.next_multiple_of(ROWS) * width];
    for (group, output) in output.chunks_exact_mut(ROWS * width).enumerate() {
        let mut sums = [[s.zero(); N]; ROWS];
        let mut starts = [left.data.as_ptr(); ROWS];
        for row in 0..ROWS {
            // Rows past the end repeat the last one.
            starts[row] = starts[row].wrapping_add((group * ROWS + row).min(last_row) * left.row_stride);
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
                // SAFETY: the assertion above covers the last step of the last row.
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
    }
}
