//! One task of a product: its loops over depth, panels and tiles, and the bounds that make the kernel safe to call.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::Range;
use std::ptr::null;

use super::grid::{max_depth, part};
use super::kernel::{MAX_ROWS, Tiles, row_addresses};
use super::matrix::extent;
use super::pack::whole_vectors;
use super::{Activation, Epilogue, Grid, Matrix, Panels, Right, panel_width};
use crate::pool::Disjoint;
use crate::scratch::Scratch;
use crate::simd::{Isa, MAX_LANES};

/// A larger output is unlikely to be in the second-level cache.
const CACHED_FLOATS: usize = 32 << 10;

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
    /// Its rows, the segments of each, and the length of a segment.
    #[inline]
    fn shape(&self) -> [usize; 3] {
        match self {
            Self::Matrix(matrix) => {
                assert_eq!(matrix.strides()[1], 1);
                [matrix.rows(), 1, matrix.columns()]
            }
            Self::Table(table) => [table.filled / table.segments, table.segments, table.zeros.len()],
        }
    }
}

/// Given a group and some rows, it calls back with those rows of that group's left operand.
type Source<'a> = &'a (dyn Fn(usize, Range<usize>, &dyn Fn(Left)) + Sync);

/// Given a row and some columns, it adds their products to the sums.
type RowSums<'a> = &'a (dyn Fn(usize, Range<usize>, &mut [f32]) + Sync);

/// Where results go. It and its epilogue are known to cover `rows` by `columns`.
pub struct Output<'a> {
    data: Disjoint<'a, f32>,
    stride: usize,
    rows: usize,
    columns: usize,
    epilogue: &'a Epilogue<'a>,
}

/// A slice of the depth: some whole segments, or a part of one.
struct Pass {
    segments: Range<usize>,
    within: Range<usize>,
    first: bool,
    last: bool,
}

impl<'a> Output<'a> {
    #[inline]
    pub fn new(data: &'a mut [f32], stride: usize, rows: usize, columns: usize, epilogue: &'a Epilogue<'a>) -> Self {
        assert!(extent([rows, columns], [stride, 1]) <= data.len() && (stride >= columns || rows <= 1));
        epilogue.check(rows, columns);
        Self { data: Disjoint::new(data), stride, rows, columns, epilogue }
    }

    /// Fills the output with each group's product.
    #[inline]
    pub fn multiply<'b>(self, isa: Isa, grid: &Grid, right: &(dyn Fn(usize) -> Right<'b> + Sync), left: Source) {
        assert_eq!(grid.shape(), (self.rows, self.columns));
        grid.run(|group, rows, columns| {
            let (right, offset) = (right(group), group * grid.group_columns());
            assert!(!matches!(right, Right::Panels(panels) if panels.isa() != isa));
            left(group, rows.clone(), &|left| {
                assert!(left.shape()[0] == rows.len() && right.shape().1 == grid.group_columns());
                // SAFETY: the grid gives each element of the output to one task.
                unsafe { self.multiply_block(isa, left, right, [rows.start, offset], columns.clone()) };
            });
            // SAFETY: as above.
            unsafe { self.finish(rows, offset + columns.start..offset + columns.end) };
        });
    }

    /// Fills the output with what `sum(row, columns, sums)` adds to `sums`, a few columns at a time.
    pub fn fill(self, isa: Isa, grid: &Grid, sum: RowSums) {
        assert_eq!(grid.shape(), (self.rows, grid.group_columns()));
        assert_eq!(grid.group_columns(), self.columns);
        grid.run(|_, rows, columns| {
            for first in columns.clone().step_by(MAX_LANES) {
                let columns = first..columns.end.min(first + MAX_LANES);
                for row in rows.clone() {
                    // SAFETY: the grid gives each element of the output to one task.
                    let sums = unsafe { self.run(row, columns.clone()) };
                    if !self.epilogue.accumulate {
                        sums.fill(0.0);
                    }
                    sum(row, columns.clone(), sums);
                    self.epilogue.add(isa, [row, first], sums);
                }
            }
            // SAFETY: as above.
            unsafe {
                self.activate(isa, self.epilogue.activation, rows.clone(), columns.clone());
                self.finish(rows, columns);
            }
        });
    }

    /// # Safety
    /// Here and below: the calling task must be the only one to use the elements that it names.
    #[inline(always)]
    unsafe fn run(&self, row: usize, columns: Range<usize>) -> &'a mut [f32] {
        // SAFETY: the caller's promise.
        unsafe { self.data.slice(row * self.stride + columns.start..row * self.stride + columns.end) }
    }

    /// The longest runs that make up a block, each with its first row.
    #[inline(always)]
    unsafe fn runs(&self, rows: Range<usize>, columns: Range<usize>) -> impl Iterator<Item = (usize, &'a mut [f32])> {
        let merged = if columns.len() == self.stride { rows.len().max(1) } else { 1 };
        // SAFETY: the caller's promise; rows that are merged have no gaps between them.
        rows.step_by(merged)
            .map(move |row| (row, unsafe { self.run(row, columns.start..columns.start + merged * columns.len()) }))
    }

    #[inline]
    unsafe fn activate(&self, isa: Isa, activation: Activation, rows: Range<usize>, columns: Range<usize>) {
        if activation != Activation::Identity {
            // SAFETY: the caller's promise.
            activation.apply_to_rows(isa, &mut unsafe { self.runs(rows, columns) }.map(|(_, run)| run));
        }
    }

    #[inline]
    unsafe fn finish(&self, rows: Range<usize>, columns: Range<usize>) {
        if let Some(finish) = self.epilogue.finish {
            // SAFETY: the caller's promise.
            unsafe { self.runs(rows, columns.clone()) }
                .for_each(|(row, run)| finish(row * self.columns + columns.start, run));
        }
    }

    /// Writes `left × right[.., columns]`. Element (0, 0) of the whole product belongs at `origin`.
    unsafe fn multiply_block(&self, isa: Isa, left: Left, right: Right, origin: [usize; 2], columns: Range<usize>) {
        let ([rows, segments, len], step, limit) = (left.shape(), panel_width(isa), max_depth(isa));
        assert!(
            segments * len == right.shape().0
                && origin[0] + rows <= self.rows
                && origin[1] + columns.end <= self.columns
        );
        // One tile reads each weight once, so it gains nothing from keeping a slice of the panel in cache.
        let whole = segments * len <= limit || rows <= MAX_ROWS && matches!(right, Right::Panels(_));
        let (outer, inner) = match () {
            _ if whole => (1, 1),
            _ if len > limit => (segments, len.div_ceil(limit)),
            _ => (segments.div_ceil(limit / len), 1),
        };
        let mut storage = None;
        for (i, j) in (0..outer).flat_map(|i| (0..inner).map(move |j| (i, j))) {
            let (first, last) = (i + j == 0, i + j == outer + inner - 2);
            let pass = Pass { segments: part(segments, outer, i), within: part(len, inner, j), first, last };
            let start = pass.segments.start * len + pass.within.start;
            let depth = start..start + pass.segments.len() * pass.within.len();
            for column in columns.clone().step_by(step) {
                let end = columns.end.min(column + step);
                let (b, ahead) = match right {
                    Right::Panels(panels) => {
                        let next = if end < columns.end {
                            panels.memory_from(depth.start, end)
                        } else {
                            panels.memory_from(depth.end, columns.start).or_else(|| panels.memory_from(0, end))
                        };
                        (panels.panel(column).row_range(depth.clone()), next)
                    }
                    Right::Matrix(matrix) => {
                        let piece = matrix.row_range(depth.clone()).column_range(column..end);
                        (readable(isa, piece, rows, &mut storage), None)
                    }
                };
                // SAFETY: the caller's promise.
                unsafe {
                    self.multiply_panel(isa, left, &pass, b, ahead, origin[0], origin[1] + column..origin[1] + end)
                };
            }
        }
    }

    /// `b` holds the pass's rows of one panel, in whole vectors. `ahead` is the slice to be used next.
    #[allow(clippy::too_many_arguments)]
    #[inline(always)]
    unsafe fn multiply_panel(
        &self,
        isa: Isa,
        left: Left,
        pass: &Pass,
        b: Matrix,
        ahead: Option<&[f32]>,
        first_row: usize,
        columns: Range<usize>,
    ) {
        let (rows, epilogue) = (left.shape()[0], self.epilogue);
        assert!(b.columns() == whole_vectors(isa, columns.len()) && b.columns() <= panel_width(isa));
        let (clamp, activation) = if pass.last { epilogue.activation.split() } else { Default::default() };
        let residual = epilogue.residual.filter(|_| pass.last);
        let c = self.data.as_ptr().wrapping_add(first_row * self.stride + columns.start);
        let mut tiles = Tiles {
            segments: pass.segments.len(),
            offset: pass.within.start,
            len: pass.within.len(),
            accumulate: epilogue.accumulate || !pass.first,
            cold: self.rows * self.columns > CACHED_FLOATS,
            bias: epilogue.bias.filter(|_| pass.first).map_or(null(), |bias| bias[columns.clone()].as_ptr()),
            clamp,
            ..Tiles::new(b, c, self.stride)
        };
        if let Some(residual) = residual {
            let from = &residual.row_range(first_row..first_row + rows).data()[columns.start..];
            (tiles.residual, tiles.residual_stride) = (from.as_ptr(), residual.strides()[0]);
        }
        // With one tile, the hardware's own prefetching follows the panel.
        if let Some(ahead) = ahead.filter(|_| rows > MAX_ROWS) {
            tiles.fetch(ahead.as_ptr(), b.rows() * b.strides()[0], rows);
        }
        let addresses;
        match left {
            Left::Matrix(a) => {
                addresses = row_addresses(a);
                (tiles.a, tiles.row_offset) = (addresses.as_ptr(), a.strides()[0]);
            }
            Left::Table(table) => {
                (tiles.a, tiles.zeros) = (table.addresses[pass.segments.start..].as_ptr(), table.zeros.as_ptr().addr());
                (tiles.a_stride, tiles.row_entries) = (table.segments, table.segments);
            }
        }
        // SAFETY: `left` and `b` hold the pass's depth for these rows and columns, which the output and its addends cover.
        unsafe {
            tiles.run(isa, rows, columns.len());
            self.activate(isa, activation, first_row..first_row + rows, columns);
        }
    }
}

/// A piece of an unpacked operand as the kernel reads it: in place, unless that cannot be or many rows share a packed copy.
fn readable<'a>(isa: Isa, piece: Matrix<'a>, rows: usize, storage: &'a mut Option<Scratch<f32>>) -> Matrix<'a> {
    let [row_stride, column_stride] = piece.strides();
    if column_stride == 1
        && piece.columns().is_multiple_of(isa.lanes())
        && (rows <= 2 * MAX_ROWS || row_stride == piece.columns())
    {
        return piece;
    }
    let storage = storage.get_or_insert_with(|| Scratch::new(max_depth(isa) * panel_width(isa)));
    Panels::pack_with(isa, piece, 1, storage).panel(0)
}
