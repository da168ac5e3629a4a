//! One task of a product: its loops over depth, panels and tiles, and the bounds that make the kernel safe to call.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::Range;
use std::ptr::null;

use super::epilogue::add_to;
use super::grid::{max_depth, part};
use super::kernel::{MAX_ROWS, Tile, row_addresses, tile_heights};
use super::matrix::extent;
use super::{Activation, Epilogue, Grid, Matrix, Panels, Right, panel_width};
use crate::pool::Disjoint;
use crate::scratch::Scratch;
use crate::simd::{Isa, MAX_LANES};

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
        self.push_all(run, &[0]);
    }

    /// Adds the run at each of `offsets` in `data`.
    #[inline(always)]
    pub fn push_all(&mut self, data: &'a [f32], offsets: &[usize]) {
        let addresses = &mut self.addresses[self.filled..][..offsets.len()];
        for (address, &offset) in addresses.iter_mut().zip(offsets) {
            *address = data[offset..][..self.zeros.len()].as_ptr().expose_provenance();
        }
        self.filled += offsets.len();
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
    pub fn fill(self, isa: Isa, grid: &Grid, sum: &(dyn Fn(usize, Range<usize>, &mut [f32]) + Sync)) {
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
                        let next = match () {
                            _ if end < columns.end => panels.panel(end).row_range(depth.clone()).data().as_ptr(),
                            _ if !last => panels.panel(columns.start).data().as_ptr().wrapping_add(depth.end * step),
                            _ if end < panels.columns() => panels.panel(end).data().as_ptr(),
                            _ => null(),
                        };
                        (panels.panel(column).row_range(depth.clone()), next)
                    }
                    Right::Matrix(matrix) => {
                        let piece = matrix.row_range(depth.clone()).column_range(column..end);
                        (readable(isa, piece, rows, &mut storage), null())
                    }
                };
                // SAFETY: the caller's promise.
                unsafe {
                    self.multiply_panel(isa, left, &pass, b, ahead, origin[0], origin[1] + column..origin[1] + end)
                };
            }
        }
    }

    /// `b` holds the pass's rows of one panel, in whole vectors. `ahead` is the slice to be used next, or null.
    #[allow(clippy::too_many_arguments)]
    #[inline(always)]
    unsafe fn multiply_panel(
        &self,
        isa: Isa,
        left: Left,
        pass: &Pass,
        b: Matrix,
        ahead: *const f32,
        first_row: usize,
        columns: Range<usize>,
    ) {
        let (rows, vectors, epilogue) = (left.shape()[0], b.columns() / isa.lanes(), self.epilogue);
        assert!(b.columns() == columns.len().next_multiple_of(isa.lanes()) && b.columns() <= panel_width(isa));
        let tiles = rows.div_ceil(MAX_ROWS);
        let (clamp, activation) = if pass.last { epilogue.activation.split() } else { Default::default() };
        let (bias, residual) = if pass.last { (epilogue.bias, epilogue.residual) } else { (None, None) };
        // With one tile, the hardware's own prefetching follows the panel.
        let ahead_step = if ahead.is_null() || tiles == 1 { 0 } else { (8 * b.columns()).div_ceil(tiles).min(64) };
        let mut tile = Tile {
            segments: pass.segments.len(),
            offset: pass.within.start,
            len: pass.within.len(),
            accumulate: epilogue.accumulate || !pass.first,
            bias: bias.map_or(null(), |bias| bias[columns.clone()].as_ptr()),
            residual_stride: residual.map_or(0, |residual| residual.strides()[0]),
            clamp,
            ahead: if ahead_step == 0 { b.data().as_ptr() } else { ahead },
            ahead_step,
            ..Tile::new(b, self.data.as_ptr(), self.stride)
        };
        let mut next = 0;
        for height in tile_heights(rows) {
            let (row, addresses);
            row = first_row + next;
            match left {
                Left::Matrix(a) => {
                    addresses = row_addresses(a, next);
                    tile.a = addresses.as_ptr();
                }
                Left::Table(table) => {
                    tile.a = table.addresses[next * table.segments + pass.segments.start..].as_ptr();
                    (tile.a_stride, tile.zeros) = (table.segments, table.zeros.as_ptr().addr());
                }
            }
            tile.c = self.data.as_ptr().wrapping_add(row * self.stride + columns.start);
            tile.residual = residual
                .map_or(null(), |residual| residual.data()[row * tile.residual_stride + columns.start..].as_ptr());
            // SAFETY: `left` and `b` hold the pass's depth for these rows and vectors, and the output and its addends
            // cover these rows and columns. A tile whose last vector would reach past them is not stored directly.
            unsafe {
                if b.columns() == columns.len() {
                    tile.run(isa, height, vectors);
                    self.activate(isa, activation, row..row + height, columns.clone());
                } else {
                    self.multiply_edge(isa, &tile, pass.last, row..row + height, columns.clone());
                }
            }
            tile.ahead = tile.ahead.wrapping_byte_add(ahead_step * b.rows() / 2);
            next += height;
        }
    }

    /// A tile that does not fill its last vector.
    #[inline(never)]
    unsafe fn multiply_edge(&self, isa: Isa, tile: &Tile, last: bool, rows: Range<usize>, columns: Range<usize>) {
        const WIDTH: usize = 4 * MAX_LANES;
        let mut sums = [[0.0; WIDTH]; MAX_ROWS];
        // SAFETY: `sums` holds the largest tile, and the caller vouches for the rest.
        unsafe {
            tile.plain(sums.as_mut_ptr().cast(), WIDTH).run(isa, rows.len(), columns.len().div_ceil(isa.lanes()));
            for (row, sums) in rows.clone().zip(&sums) {
                let out = self.run(row, columns.clone());
                if tile.accumulate {
                    add_to(isa, out, sums)
                } else {
                    out.copy_from_slice(&sums[..out.len()])
                }
                if last {
                    self.epilogue.add(isa, [row, columns.start], out);
                }
            }
            if last {
                self.activate(isa, self.epilogue.activation, rows, columns);
            }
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
