//! The output of a product, and how its tasks share it.
#![allow(unsafe_code)]

use std::ops::Range;

use super::matrix::extent;
use super::{Activation, Epilogue, Grid, Left, Right};
use crate::pool::Disjoint;
use crate::simd::{Isa, MAX_LANES};

/// Given a group and some rows, it calls back with those rows of that group's left operand.
type LeftSource<'a> = &'a (dyn Fn(usize, Range<usize>, &dyn Fn(Left)) + Sync);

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

impl<'a> Output<'a> {
    #[inline]
    pub fn new(data: &'a mut [f32], stride: usize, rows: usize, columns: usize, epilogue: &'a Epilogue<'a>) -> Self {
        assert!(extent([rows, columns], [stride, 1]) <= data.len() && (stride >= columns || rows <= 1));
        epilogue.check(rows, columns);
        Self { data: Disjoint::new(data), stride, rows, columns, epilogue }
    }

    /// Fills the output with each group's product.
    #[inline]
    pub fn multiply<'b>(self, isa: Isa, grid: &Grid, right: &(dyn Fn(usize) -> Right<'b> + Sync), left: LeftSource) {
        assert_eq!(grid.shape(), (self.rows, self.columns));
        grid.run(|group, rows, columns| {
            let (right, group_start) = (right(group), group * grid.group_columns());
            assert!(right.shape().1 == grid.group_columns());
            left(group, rows.clone(), &|left| {
                // SAFETY: the grid gives these rows and columns of this group to one task. The callback cannot leave that
                // task's thread, and the block ends with each call.
                let mut block =
                    unsafe { self.claim(rows.clone(), group_start + columns.start..group_start + columns.end) };
                block.multiply(isa, left, right, columns.start);
                block.finish();
            });
        });
    }

    /// Fills the output with what `sum(row, columns, sums)` adds to `sums`, a few columns at a time.
    pub fn fill(self, isa: Isa, grid: &Grid, sum: RowSums) {
        assert_eq!(grid.shape(), (self.rows, grid.group_columns()));
        assert_eq!(grid.group_columns(), self.columns);
        grid.run(|_, rows, columns| {
            // SAFETY: there is one group, and the grid gives each of its elements to one task.
            let mut block = unsafe { self.claim(rows.clone(), columns.clone()) };
            for first in columns.clone().step_by(MAX_LANES) {
                let columns = first..columns.end.min(first + MAX_LANES);
                for row in rows.clone() {
                    let sums = block.row(row, columns.clone());
                    if !self.epilogue.accumulate {
                        sums.fill(0.0);
                    }
                    sum(row, columns.clone(), sums);
                    self.epilogue.add(isa, [row, first], sums);
                }
            }
            block.activate(isa, self.epilogue.activation, columns);
            block.finish();
        });
    }

    /// # Safety
    /// No other block may cover any of these elements while this one lives.
    #[inline(always)]
    unsafe fn claim(&self, rows: Range<usize>, columns: Range<usize>) -> Block<'_> {
        assert!(rows.end <= self.rows && columns.end <= self.columns);
        Block { output: self, rows, columns }
    }
}

/// A rectangle of the output that one task has to itself. Rows and columns count from the start of the whole output.
pub(super) struct Block<'o> {
    output: &'o Output<'o>,
    rows: Range<usize>,
    columns: Range<usize>,
}

impl<'o> Block<'o> {
    pub fn rows(&self) -> Range<usize> {
        self.rows.clone()
    }

    pub fn columns(&self) -> Range<usize> {
        self.columns.clone()
    }

    pub fn epilogue(&self) -> &'o Epilogue<'o> {
        self.output.epilogue
    }

    /// How many elements the whole output has.
    pub fn output_len(&self) -> usize {
        self.output.rows * self.output.columns
    }

    /// Where the block's first row has the first of these columns, and how far apart the rows are.
    #[inline(always)]
    pub fn corner(&mut self, columns: &Range<usize>) -> (*mut f32, usize) {
        self.check(columns);
        let Output { data, stride, .. } = self.output;
        (data.as_ptr().wrapping_add(self.rows.start * stride + columns.start), *stride)
    }

    #[inline(always)]
    fn check(&self, columns: &Range<usize>) {
        assert!(self.columns.start <= columns.start && columns.end <= self.columns.end);
    }

    #[inline(always)]
    fn row(&mut self, row: usize, columns: Range<usize>) -> &mut [f32] {
        self.check(&columns);
        assert!(self.rows.contains(&row));
        let start = row * self.output.stride;
        // SAFETY: the run lies in this block, which stays borrowed for as long as the slice lives.
        unsafe { self.output.data.slice(start + columns.start..start + columns.end) }
    }

    /// The longest runs that make up these columns, each with its first row.
    #[inline(always)]
    fn runs(&mut self, columns: Range<usize>) -> impl Iterator<Item = (usize, &mut [f32])> {
        self.check(&columns);
        let Output { data, stride, .. } = self.output;
        let merged_rows = if columns.len() == *stride { self.rows.len().max(1) } else { 1 };
        self.rows().step_by(merged_rows).map(move |row| {
            let start = row * stride + columns.start;
            // SAFETY: each run has rows of its own, and those that are merged have no other block's columns between them.
            (row, unsafe { data.slice(start..start + merged_rows * columns.len()) })
        })
    }

    #[inline]
    pub fn activate(&mut self, isa: Isa, activation: Activation, columns: Range<usize>) {
        if activation != Activation::Identity {
            activation.apply_to_rows(isa, &mut self.runs(columns).map(|(_, run)| run));
        }
    }

    /// Runs the epilogue's last step.
    #[inline]
    fn finish(mut self) {
        if let Some(finish) = self.output.epilogue.finish {
            let (width, columns) = (self.output.columns, self.columns());
            self.runs(columns.clone()).for_each(|(row, run)| finish(row * width + columns.start, run));
        }
    }
}
