//! Products with so few rows or columns that packing would not pay: their vectors run along the depth.

use super::{Grid, Matrix, Output};
use crate::Threads;
use crate::simd::{Floats, Isa, Simd, dispatch};

pub fn suits(isa: Isa, rows: usize, b: Matrix) -> bool {
    let deep = b.rows() >= 2 * isa.lanes();
    deep && (b.columns() <= 2 || rows <= 3 && b.strides()[0] == 1)
}

/// Writes `a × bᵀ`. Both have dense rows.
pub fn multiply(isa: Isa, threads: Threads, a: Matrix, b: Matrix, output: Output) {
    let grid = Grid::new(isa, threads, [a.rows(), a.columns(), b.rows()], 1, true);
    output.fill(
        isa,
        &grid,
        &|row, columns, sums| dispatch!(isa, s => add_dots(s, a.row(row), b.row_range(columns), sums)),
    );
}

#[inline(always)]
fn add_dots<S: Simd>(s: S, a: &[f32], b: Matrix, sums: &mut [f32]) {
    for (index, sum) in sums.iter_mut().enumerate() {
        *sum += dot(s, a, b.row(index));
    }
}

#[inline(always)]
pub fn dot<S: Simd>(s: S, a: &[f32], b: &[f32]) -> f32 {
    let mut sums = [s.zero(); 4];
    let (a, b) = (a.chunks_exact(4 * S::LANES), b[..a.len()].chunks_exact(4 * S::LANES));
    for (a, b) in a.remainder().chunks(S::LANES).zip(b.remainder().chunks(S::LANES)) {
        sums[0] = s.load_partial(a).mul_add(s.load_partial(b), sums[0]);
    }
    for (a, b) in a.zip(b) {
        for (i, sum) in sums.iter_mut().enumerate() {
            *sum = s.load(&a[i * S::LANES..]).mul_add(s.load(&b[i * S::LANES..]), *sum);
        }
    }
    ((sums[0] + sums[1]) + (sums[2] + sums[3])).reduce_sum()
}
