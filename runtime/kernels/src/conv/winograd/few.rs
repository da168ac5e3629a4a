//! The products for a few tiles, where storing the transformed weights would take longer than using them.
//!
//! Here they are made in registers, anew for each group of tiles.
#![allow(unsafe_code)]
// Indices that the compiler unrolls are what keeps the sums in registers.
#![allow(clippy::needless_range_loop)]

use super::transforms::{self, PATCH};
use super::{POINTS, SLICE};
use crate::simd::{Floats, MAX_LANES, Simd, prefetch};

pub const GROUP: usize = 4;
pub const MAX_TILES: usize = 2 * GROUP;
/// How far apart the points' inputs lie. As a constant, it costs the loop no registers.
pub const INPUT_STRIDE: usize = MAX_TILES * SLICE + MAX_LANES;

/// One slice of the depth, for one panel.
pub struct Products<'a> {
    pub inputs: &'a [f32],
    pub groups: usize,
    pub taps: [&'a [f32]; 9],
    pub width: usize,
    /// The taps that come next, which are fetched meanwhile.
    pub ahead: [&'a [f32]; 9],
    pub sums: &'a mut [f32],
    pub sum_stride: usize,
    pub accumulate: bool,
}

impl Products<'_> {
    #[inline(always)]
    pub fn multiply<S: Simd>(&mut self, s: S) {
        let (len, width) = (self.taps[0].len(), self.width);
        assert!(self.taps.iter().all(|tap| tap.len() == len) && len / width <= SLICE && width.is_multiple_of(S::LANES));
        assert!(self.groups * GROUP <= MAX_TILES && POINTS * INPUT_STRIDE <= self.inputs.len());
        assert!(self.groups * GROUP * width <= self.sum_stride && POINTS * self.sum_stride <= self.sums.len());
        self.row::<S, 0>(s);
        self.row::<S, 1>(s);
        self.row::<S, 2>(s);
        self.row::<S, 3>(s);
        self.row::<S, 4>(s);
        self.row::<S, 5>(s);
    }

    #[inline(always)]
    fn row<S: Simd, const ROW: usize>(&mut self, s: S) {
        // Each two rows of points fetch three of the next taps.
        let (half, passes) = (self.ahead[0].len() / 2, self.groups * self.width / S::LANES);
        let step = size_of::<f32>() * half.div_ceil(passes * (self.taps[0].len() / self.width).div_ceil(2));
        let mut ahead = [0, 1, 2].map(|tap| self.ahead[ROW / 2 * 3 + tap][ROW % 2 * half..].as_ptr());
        for column in (0..self.width).step_by(S::LANES) {
            for tile in (0..self.groups * GROUP).step_by(GROUP) {
                if const { S::REGISTERS >= 32 } {
                    self.points::<S, ROW, 0, PATCH>(s, tile, column, &mut ahead, step);
                } else {
                    self.points::<S, ROW, 0, 3>(s, tile, column, &mut ahead, step);
                    self.points::<S, ROW, 3, 3>(s, tile, column, &mut ahead, step);
                }
            }
        }
    }

    /// `COUNT` points of a row from `FIRST` on, for one group of tiles and one vector of outputs.
    #[inline(always)]
    fn points<S: Simd, const ROW: usize, const FIRST: usize, const COUNT: usize>(
        &mut self,
        s: S,
        tile: usize,
        column: usize,
        ahead: &mut [*const f32; 3],
        step: usize,
    ) {
        let (width, first, sum_stride, taps) = (self.width, ROW * PATCH + FIRST, self.sum_stride, self.taps);
        let mut sums = [[s.zero(); GROUP]; COUNT];
        // SAFETY: `multiply` checked that the inputs and the sums hold every point's matrix for these tiles, and that
        // each tap has these rows of whole vectors.
        unsafe {
            let inputs = self.inputs.as_ptr().add(first * INPUT_STRIDE + tile * SLICE);
            for k in 0..taps[0].len() / width {
                if FIRST == 0 && k % 2 == 0 {
                    for address in &mut *ahead {
                        prefetch::<2>(*address);
                        *address = address.wrapping_byte_add(step);
                    }
                }
                let mut row = [s.zero(); 3];
                for j in 0..3 {
                    let mut plain = [s.zero(); 3];
                    for i in 0..3 {
                        plain[i] = s.load_ptr(taps[3 * i + j].as_ptr().add(k * width + column));
                    }
                    row[j] = transforms::weights(s, plain)[ROW];
                }
                let weights = transforms::weights(s, row);
                for point in 0..COUNT {
                    for t in 0..GROUP {
                        let input = s.splat(*inputs.add(point * INPUT_STRIDE + t * SLICE + k));
                        sums[point][t] = input.mul_add(weights[FIRST + point], sums[point][t]);
                    }
                }
            }
            let out = self.sums.as_mut_ptr().add(first * sum_stride + tile * width + column);
            for point in 0..COUNT {
                for t in 0..GROUP {
                    let to = out.add(point * sum_stride + t * width);
                    s.store_ptr(to, if self.accumulate { sums[point][t] + s.load_ptr(to) } else { sums[point][t] });
                }
            }
        }
    }
}
