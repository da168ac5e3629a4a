//! The layout of a packed right operand.
//!
//! Its columns are cut into panels as wide as the kernel's tile, each stored row by row. The last panel is only as many
//! vectors wide as it needs, and zeros fill its last vector.

use std::ops::Range;

use super::Matrix;
use super::matrix::COPIES_PER_THREAD;
use crate::Threads;
use crate::aligned::Aligned;
use crate::simd::{Floats, Isa, Simd, dispatch};

/// How many vectors wide the kernel's tile is.
pub(super) const fn panel_vectors<S: Simd>() -> usize {
    S::REGISTERS / 8
}

/// How many columns a whole panel has.
#[inline]
pub(crate) fn panel_width(isa: Isa) -> usize {
    isa.lanes() * isa.registers() / 8
}

/// A packed matrix in borrowed memory.
#[derive(Clone, Copy)]
pub struct Panels<'a> {
    isa: Isa,
    data: &'a [f32],
    /// The depth and the columns of the whole matrix, of which this may be a part.
    whole: [usize; 2],
    origin: [usize; 2],
    depth: usize,
    columns: usize,
}

impl<'a> Panels<'a> {
    /// How many floats [`Self::pack`] needs.
    pub fn len_for(depth: usize, columns: usize) -> usize {
        depth * columns.next_multiple_of(Isa::best().lanes())
    }

    /// Packs `matrix` into `storage`, which should start on a cache line.
    pub fn pack(matrix: Matrix, storage: &'a mut [f32]) -> Self {
        Self::pack_with(Isa::best(), matrix, 1, storage)
    }

    /// With `taps` above 1, the source's rows go by channel and then by tap, and the packed ones by tap and then channel.
    pub(crate) fn pack_with(isa: Isa, matrix: Matrix, taps: usize, storage: &'a mut [f32]) -> Self {
        let (depth, columns, step) = (matrix.rows(), matrix.columns(), panel_width(isa));
        let channels = depth / taps.max(1);
        for first in (0..columns).step_by(step) {
            let source = matrix.column_range(first..columns.min(first + step));
            let width = source.columns().next_multiple_of(isa.lanes());
            let panel = &mut storage[first * depth..][..width * depth];
            if width != source.columns() {
                panel.fill(0.0);
            }
            dispatch!(isa, s => source.copy_rows(s, panel, #[inline(always)] |row| {
                width * if taps <= 1 { row } else { row % taps * channels + row / taps }
            }));
        }
        Self::from_packed(isa, storage, depth, columns)
    }

    /// Views memory that already has this layout.
    #[inline]
    fn from_packed(isa: Isa, data: &'a [f32], depth: usize, columns: usize) -> Self {
        Self { isa, data, whole: [depth, columns], origin: [0, 0], depth, columns }
    }

    pub(crate) fn row_range(self, rows: Range<usize>) -> Self {
        assert!(rows.end <= self.depth);
        Self { origin: [self.origin[0] + rows.start, self.origin[1]], depth: rows.len(), ..self }
    }

    /// The columns must start a panel, or else start a vector and lie in one panel.
    pub(crate) fn column_range(self, columns: Range<usize>) -> Self {
        let (first, step) = (self.origin[1] + columns.start, panel_width(self.isa));
        assert!(columns.end <= self.columns && first.is_multiple_of(self.isa.lanes()));
        assert!(first.is_multiple_of(step) || first % step + columns.len() <= step);
        Self { origin: [self.origin[0], first], columns: columns.len(), ..self }
    }

    pub fn depth(&self) -> usize {
        self.depth
    }

    pub fn columns(&self) -> usize {
        self.columns
    }

    pub(crate) fn isa(&self) -> Isa {
        self.isa
    }

    /// The panel whose first column is `first`, with its padding.
    #[inline]
    pub(crate) fn panel(&self, first: usize) -> Matrix<'a> {
        let (start, stride) = self.place(self.origin[0], self.origin[1] + first);
        let width = stride.min(whole_vectors(self.isa, self.columns - first));
        Matrix::new(&self.data[start..], self.depth, width, stride)
    }

    /// The memory from an element on, if the whole matrix has that element. It may lie beyond this part.
    #[inline]
    pub(crate) fn memory_from(&self, row: usize, column: usize) -> Option<&'a [f32]> {
        let (row, column) = (self.origin[0] + row, self.origin[1] + column);
        (row < self.whole[0] && column < self.whole[1]).then(|| &self.data[self.place(row, column).0..])
    }

    /// Where an element of the whole matrix lies, and how wide its panel is.
    #[inline]
    fn place(&self, row: usize, column: usize) -> (usize, usize) {
        let within = column & (panel_width(self.isa) - 1);
        let width = panel_width(self.isa).min(whole_vectors(self.isa, self.whole[1] - (column - within)));
        ((column - within) * self.whole[0] + row * width + within, width)
    }
}

/// Rounds up to a multiple of the lanes, with no division.
#[inline]
pub(super) fn whole_vectors(isa: Isa, columns: usize) -> usize {
    (columns + isa.lanes() - 1) & !(isa.lanes() - 1)
}

#[inline(always)]
pub(super) fn scale_columns<S: Simd>(s: S, panel: &mut [f32], scales: &[f32]) {
    for row in panel.chunks_exact_mut(scales.len().next_multiple_of(S::LANES)) {
        for (vector, scales) in row.chunks_exact_mut(S::LANES).zip(scales.chunks(S::LANES)) {
            (s.load(vector) * s.load_partial(scales)).store(vector);
        }
    }
}

/// A packed matrix, for weights that many products use.
pub struct PackedMatrix {
    isa: Isa,
    data: Aligned<f32>,
    depth: usize,
    columns: usize,
}

impl PackedMatrix {
    /// `matrix` has one column for each output: pass a linear layer's weight transposed.
    pub fn new(matrix: Matrix) -> Self {
        Self::scaled(Threads::ONE, matrix, None)
    }

    /// Multiplies column `i` by `scales[i]`.
    pub fn scaled(threads: Threads, matrix: Matrix, scales: Option<&[f32]>) -> Self {
        Self::with(Isa::best(), threads, matrix, 1, scales)
    }

    /// For `taps`, see [`Panels::pack_with`].
    pub(crate) fn with(isa: Isa, threads: Threads, matrix: Matrix, taps: usize, scales: Option<&[f32]>) -> Self {
        let (depth, columns, step) = (matrix.rows(), matrix.columns(), panel_width(isa));
        let mut data = Aligned::zeroed(depth * columns.next_multiple_of(isa.lanes()));
        threads.limit(data.len(), COPIES_PER_THREAD).for_chunks(&mut data, step * depth, |index, panel| {
            let columns = index * step..columns.min((index + 1) * step);
            Panels::pack_with(isa, matrix.column_range(columns.clone()), taps, panel);
            if let Some(scales) = scales {
                dispatch!(isa, s => scale_columns(s, panel, &scales[columns]));
            }
        });
        Self { isa, data, depth, columns }
    }

    #[inline]
    pub fn panels(&self) -> Panels<'_> {
        Panels::from_packed(self.isa, &self.data, self.depth, self.columns)
    }

    pub fn depth(&self) -> usize {
        self.depth
    }

    pub fn columns(&self) -> usize {
        self.columns
    }
}
