//! The left operand of a product: a matrix, or rows that are gathered from anywhere.

use std::marker::PhantomData;

use super::Matrix;
use super::matrix::extent;
use crate::scratch::Scratch;

/// Rows that each consist of `segments` runs of `len` floats, which may lie anywhere.
pub struct Table<'a> {
    addresses: Scratch<usize>,
    filled: usize,
    segments: usize,
    zeros: &'a [f32],
    runs: PhantomData<fn(&'a [f32])>,
}

impl<'a> Table<'a> {
    /// Each run is as long as `zeros`.
    pub fn new(rows: usize, segments: usize, zeros: &'a [f32]) -> Self {
        Self { addresses: Scratch::new(rows * segments), filled: 0, segments, zeros, runs: PhantomData }
    }

    /// The address of each run so far, row by row.
    #[inline(always)]
    pub(super) fn addresses(&self) -> &[usize] {
        &self.addresses[..self.filled]
    }

    /// The run that stands for padding.
    #[inline(always)]
    pub(super) fn zeros(&self) -> &[f32] {
        self.zeros
    }

    /// Adds the run at the start of `run`.
    #[inline(always)]
    pub fn push(&mut self, run: &'a [f32]) {
        self.addresses[self.filled] = run[..self.zeros.len()].as_ptr().expose_provenance();
        self.filled += 1;
    }

    /// Adds, `count` times, the run at each of `offsets` in `data`, which moves on by `step` each time.
    #[inline(always)]
    pub fn push_all(&mut self, data: &'a [f32], offsets: &[usize], count: usize, step: usize) {
        let reach = offsets.iter().max().map_or(0, |last| last + self.zeros.len());
        assert!(extent([count, reach], [step, 1]) <= data.len());
        let (start, addresses) =
            (data.as_ptr().expose_provenance(), &mut self.addresses[self.filled..][..count * offsets.len()]);
        for (index, offset) in offsets.iter().enumerate() {
            for time in 0..count {
                addresses[time * offsets.len() + index] = start + (offset + time * step) * size_of::<f32>();
            }
        }
        self.filled += addresses.len();
    }
}

/// Some rows of the left operand.
#[derive(Clone, Copy)]
pub enum Left<'a, 'b> {
    /// With a column stride of 1.
    Matrix(Matrix<'a>),
    Table(&'a Table<'b>),
}

impl Left<'_, '_> {
    #[inline]
    pub(super) fn shape(&self) -> LeftShape {
        match self {
            Self::Matrix(matrix) => {
                assert_eq!(matrix.strides()[1], 1);
                LeftShape { rows: matrix.rows(), segments: 1, segment_len: matrix.columns() }
            }
            Self::Table(table) => LeftShape {
                rows: table.filled / table.segments,
                segments: table.segments,
                segment_len: table.zeros.len(),
            },
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct LeftShape {
    pub rows: usize,
    /// How many each row has.
    pub segments: usize,
    pub segment_len: usize,
}
