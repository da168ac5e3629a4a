//! A strided view of a matrix.

use std::ops::Range;

use crate::Threads;
use crate::scratch::Scratch;
use crate::simd::{Floats, MAX_LANES, Simd, dispatch};

pub(super) const COPIES_PER_THREAD: usize = 1 << 14;

/// Every element lies inside `data`.
#[derive(Clone, Copy, Debug)]
pub struct Matrix<'a> {
    data: &'a [f32],
    sizes: [usize; 2],
    strides: [usize; 2],
}

impl<'a> Matrix<'a> {
    /// Rows of adjacent elements that start `row_stride` apart.
    #[inline]
    pub fn new(data: &'a [f32], rows: usize, columns: usize, row_stride: usize) -> Self {
        Self::strided(data, [rows, columns], [row_stride, 1])
    }

    /// Panics if an element would lie outside `data`.
    #[inline]
    pub fn strided(data: &'a [f32], sizes: [usize; 2], strides: [usize; 2]) -> Self {
        assert!(extent(sizes, strides) <= data.len(), "a matrix reaches past its data");
        Self { data, sizes, strides: [strides[0], if sizes[1] <= 1 { 1 } else { strides[1] }] }
    }

    #[inline]
    pub fn transposed(self) -> Self {
        Self::strided(self.data, [self.sizes[1], self.sizes[0]], [self.strides[1], self.strides[0]])
    }

    #[inline]
    pub fn rows(&self) -> usize {
        self.sizes[0]
    }

    #[inline]
    pub fn columns(&self) -> usize {
        self.sizes[1]
    }

    #[inline]
    pub fn row_range(self, rows: Range<usize>) -> Self {
        assert!(rows.end <= self.rows());
        let data = self.data.get(rows.start.saturating_mul(self.strides[0])..).unwrap_or_default();
        Self { data, sizes: [rows.len(), self.columns()], strides: self.strides }
    }

    #[inline]
    pub fn column_range(self, columns: Range<usize>) -> Self {
        self.transposed().row_range(columns).transposed()
    }

    #[inline]
    pub(crate) fn strides(&self) -> [usize; 2] {
        self.strides
    }

    #[inline]
    pub(crate) fn data(&self) -> &'a [f32] {
        self.data
    }

    /// One row of a matrix whose column stride is 1.
    #[inline(always)]
    pub(crate) fn row(&self, row: usize) -> &'a [f32] {
        if self.columns() == 0 { &[] } else { &self.data[row * self.strides[0]..][..self.columns()] }
    }

    /// This matrix if its column stride is 1, and otherwise a copy in `storage`.
    #[inline]
    pub(crate) fn with_dense_rows(self, storage: &'a mut Option<Scratch<f32>>) -> Self {
        if self.strides[1] == 1 {
            return self;
        }
        let copy = storage.insert(Scratch::new(self.rows() * self.columns()));
        self.copy_to(copy, self.columns());
        Self::new(copy, self.rows(), self.columns(), self.columns())
    }

    /// Copies the rows to places in `out` that start `out_stride` apart.
    pub fn copy_to(self, out: &mut [f32], out_stride: usize) {
        if self.columns() == 3 && out_stride == 3 && self.strides[0] == 1 {
            // The planes of a colour image. The compiler turns this loop into shuffles.
            let [red, green, blue] = [0, 1, 2].map(|plane| self.transposed().row(plane));
            let pixels = out[..3 * self.rows()].as_chunks_mut().0.iter_mut().zip(red).zip(green).zip(blue);
            return dispatch!(_s => for (((pixel, red), green), blue) in pixels {
                *pixel = [*red, *green, *blue];
            });
        }
        dispatch!(s => self.copy_rows(s, out, #[inline(always)] |row| row * out_stride));
    }

    /// [`Self::copy_to`], with the rows shared out.
    pub fn copy_in_parallel(self, threads: Threads, out: &mut [f32], out_stride: usize) {
        let out = &mut out[..extent(self.sizes, [out_stride, 1])];
        threads.for_rows(out, out_stride, COPIES_PER_THREAD / self.columns().max(1), |first, out| {
            self.row_range(first..first + out.len().div_ceil(out_stride)).copy_to(out, out_stride);
        });
    }

    /// Copies each row to `out[place(row)..]`.
    #[inline(always)]
    pub(crate) fn copy_rows<S: Simd>(self, s: S, out: &mut [f32], place: impl Fn(usize) -> usize) {
        let ([rows, columns], [row_stride, column_stride]) = (self.sizes, self.strides);
        if columns == 0 {
            return;
        }
        if column_stride == 1 {
            for row in 0..rows {
                let to = &mut out[place(row)..][..columns];
                for (to, from) in to.chunks_mut(S::LANES).zip(self.row(row).chunks(S::LANES)) {
                    s.load_partial(from).store_partial(to);
                }
            }
        } else if row_stride == 1 && columns > 4 && rows > 2 {
            for row in (0..rows).step_by(S::LANES) {
                for column in (0..columns).step_by(S::LANES) {
                    let (height, width) = (S::LANES.min(rows - row), S::LANES.min(columns - column));
                    let from = &self.data[row + column * column_stride..];
                    if height == S::LANES && width == S::LANES {
                        transpose_square(
                            s,
                            from,
                            column_stride,
                            [S::LANES; 2],
                            out,
                            #[inline(always)]
                            |i| place(row + i) + column,
                        );
                    } else {
                        transpose_square(
                            s,
                            from,
                            column_stride,
                            [height, width],
                            out,
                            #[inline(always)]
                            |i| place(row + i) + column,
                        );
                    }
                }
            }
        } else {
            for row in 0..rows {
                for (column, to) in out[place(row)..][..columns].iter_mut().enumerate() {
                    *to = self.data[row * row_stride + column * column_stride];
                }
            }
        }
    }
}

#[inline(always)]
fn transpose_square<S: Simd>(
    s: S,
    from: &[f32],
    stride: usize,
    [height, width]: [usize; 2],
    out: &mut [f32],
    place: impl Fn(usize) -> usize,
) {
    let mut square = [s.zero(); MAX_LANES];
    for (i, vector) in square.iter_mut().enumerate().take(width) {
        *vector = s.load_partial(&from[i * stride..][..height]);
    }
    s.transpose(&mut square);
    for (i, vector) in square.iter().enumerate().take(height) {
        vector.store_partial(&mut out[place(i)..][..width]);
    }
}

/// How many elements a strided matrix spans.
#[inline]
pub(crate) fn extent(sizes: [usize; 2], strides: [usize; 2]) -> usize {
    if sizes.contains(&0) {
        return 0;
    }
    (sizes[0] - 1)
        .saturating_mul(strides[0])
        .saturating_add((sizes[1] - 1).saturating_mul(strides[1]))
        .saturating_add(1)
}
