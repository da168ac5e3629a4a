//! Products of `f32` matrices.
//!
//! The right operand is packed into panels a few vectors wide. The left one is read where it lies, one broadcast element
//! at a time, so that convolution can hand the same kernel a table of pixels.

mod block;
mod dot;
mod epilogue;
mod grid;
mod kernel;
mod left;
mod matrix;
mod narrow;
mod output;
mod pack;
#[cfg(test)]
pub(crate) mod tests;

pub(crate) use epilogue::add_to;
pub use epilogue::{Activation, Epilogue, Finish};
pub(crate) use grid::{Grid, part};
pub(crate) use kernel::multiply_in_cache;
pub(crate) use left::{Left, Table};
pub use matrix::Matrix;
pub(crate) use matrix::extent;
pub use narrow::NarrowMatrix;
pub(crate) use output::Output;
pub(crate) use pack::panel_width;
pub use pack::{PackedMatrix, Panels};

use crate::Threads;
use crate::scratch::Scratch;
use crate::simd::Isa;

/// The right operand of a product.
#[derive(Clone, Copy)]
pub enum Right<'a> {
    Panels(Panels<'a>),
    /// Widened piece by piece during the product.
    Narrow(&'a NarrowMatrix),
    /// Packed piece by piece during the product, where that pays.
    Matrix(Matrix<'a>),
}

impl<'a> From<&'a PackedMatrix> for Right<'a> {
    fn from(packed: &'a PackedMatrix) -> Self {
        Self::Panels(packed.panels())
    }
}

impl<'a> From<&'a NarrowMatrix> for Right<'a> {
    fn from(narrow: &'a NarrowMatrix) -> Self {
        Self::Narrow(narrow)
    }
}

impl<'a> From<Panels<'a>> for Right<'a> {
    fn from(panels: Panels<'a>) -> Self {
        Self::Panels(panels)
    }
}

impl<'a> From<Matrix<'a>> for Right<'a> {
    fn from(matrix: Matrix<'a>) -> Self {
        Self::Matrix(matrix)
    }
}

impl Right<'_> {
    /// Its depth and its columns.
    fn shape(&self) -> (usize, usize) {
        match self {
            Self::Panels(panels) => (panels.depth(), panels.columns()),
            Self::Narrow(narrow) => narrow.shape(),
            Self::Matrix(matrix) => (matrix.rows(), matrix.columns()),
        }
    }

    /// The instruction set that it was packed for, if it is packed.
    fn isa(&self) -> Option<Isa> {
        match self {
            Self::Panels(panels) => Some(panels.isa()),
            Self::Narrow(narrow) => Some(narrow.isa()),
            Self::Matrix(_) => None,
        }
    }
}

/// Writes `epilogue(a × b)` to rows of `out` that start `out_stride` apart. Panics if the sizes do not agree.
#[inline]
pub fn gemm<'a>(
    threads: Threads,
    a: Matrix,
    b: impl Into<Right<'a>>,
    out: &mut [f32],
    out_stride: usize,
    epilogue: &Epilogue,
) {
    let b = b.into();
    gemm_with(b.isa().unwrap_or_else(Isa::best), threads, a, b, out, out_stride, epilogue);
}

/// Fills `out` with the dense products of the pairs that `operands` gives for `0..count`, which all have one shape.
pub fn batched_gemm<'a>(
    threads: Threads,
    count: usize,
    operands: &(dyn Fn(usize) -> (Matrix<'a>, Matrix<'a>) + Sync),
    out: &mut [f32],
) {
    if out.is_empty() {
        return;
    }
    let size = out.len() / count;
    let work = size.saturating_mul(operands(0).0.columns().max(1));
    let across =
        if count.is_multiple_of(threads.count()) || count >= 4 * threads.count() { threads } else { Threads::ONE };
    across.for_rows(out, size, grid::WORK_PER_THREAD.div_ceil(work), |first, products| {
        for (index, product) in (first..).zip(products.chunks_exact_mut(size)) {
            let (a, b) = operands(index);
            gemm(threads, a, b, product, b.columns(), &Epilogue::default());
        }
    });
}

fn gemm_with(isa: Isa, threads: Threads, a: Matrix, b: Right, out: &mut [f32], out_stride: usize, epilogue: &Epilogue) {
    let (rows, (depth, columns)) = (a.rows(), b.shape());
    assert_eq!(a.columns(), depth, "the matrices' inner sizes differ");
    if rows == 0 || columns == 0 {
        return;
    }
    let mut copy = None;
    let a = a.with_dense_rows(&mut copy);
    let output = Output::new(out, out_stride, rows, columns, epilogue);
    if let Right::Matrix(b) = b
        && dot::suits(isa, rows, b)
    {
        let mut copy: Option<Scratch<f32>> = None;
        return dot::multiply(isa, threads, a, b.transposed().with_dense_rows(&mut copy), output);
    }
    let grid = Grid::new(isa, threads, [rows, depth, columns], 1, matches!(b, Right::Panels(_)));
    output.multiply(isa, &grid, &|_| b, &|_, rows, multiply| multiply(Left::Matrix(a.row_range(rows))));
}
