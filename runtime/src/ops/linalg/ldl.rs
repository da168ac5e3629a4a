//! The factors `L D Lᵀ` of a symmetric or Hermitian matrix, by Bunch and Kaufman's pivoting, in LAPACK's form.
//!
//! PyTorch exposes LAPACK's pivots, which faer's differ from. Real matrices are treated as complex ones.

use num_complex::Complex64;
use unjit_graph::DType;

use super::{by_columns, checked, matrices, precise, squares};
use crate::{Buffer, Context, Result, Tensor};

/// The pivot that bounds the growth of the elements best: `(1 + √17) / 8`.
const THRESHOLD: f64 = 0.640_388_203_202_207_6;

/// One block of `D`: 1 or 2 rows from `first` on. The last of them was first swapped with `partner`.
#[derive(Clone, Copy)]
struct Block {
    first: usize,
    rows: usize,
    partner: usize,
}

impl Block {
    fn end(self) -> usize {
        self.first + self.rows
    }
}

/// A square matrix in row-major order, of which only the lower triangle is read and written.
struct Lower<'a> {
    elements: &'a mut [Complex64],
    side: usize,
    is_hermitian: bool,
}

impl Lower<'_> {
    /// The element on the other side of the diagonal from one that has this value.
    fn mirrored(&self, value: Complex64) -> Complex64 {
        if self.is_hermitian { value.conj() } else { value }
    }

    fn get(&self, row: usize, column: usize) -> Complex64 {
        match self.elements[row.max(column) * self.side + row.min(column)] {
            value if row == column && self.is_hermitian => value.re.into(),
            value if row < column => self.mirrored(value),
            value => value,
        }
    }

    fn set(&mut self, row: usize, column: usize, value: Complex64) {
        let stored = if row < column { self.mirrored(value) } else { value };
        self.elements[row.max(column) * self.side + row.min(column)] = stored;
    }

    /// The first of the largest elements beside the diagonal, from `first` on in a column, and its size.
    fn largest_beside(&self, column: usize, first: usize) -> (usize, f64) {
        let sizes = (first..self.side).filter(|&row| row != column).map(|row| (row, self.get(row, column).l1_norm()));
        sizes.fold((column, 0.0), |best, next| if next.1 > best.1 { next } else { best })
    }

    /// The block to eliminate next, or None if its column is zero.
    fn choose_block(&self, first: usize) -> Option<Block> {
        let (diagonal, (partner, below)) = (self.get(first, first).l1_norm(), self.largest_beside(first, first));
        if diagonal.is_nan() || diagonal.max(below) == 0.0 {
            return None;
        }
        let (_, beside) = self.largest_beside(partner, first);
        Some(if diagonal >= THRESHOLD * below || diagonal >= THRESHOLD * below * (below / beside) {
            Block { first, rows: 1, partner: first }
        } else if self.get(partner, partner).l1_norm() >= THRESHOLD * beside {
            Block { first, rows: 1, partner }
        } else {
            Block { first, rows: 2, partner }
        })
    }

    /// Swaps the block's last row and column with its partner's. The finished columns before it stay as they are.
    fn swap(&mut self, block: Block) {
        let (a, b) = (block.end() - 1, block.partner);
        let others = (block.first..self.side).filter(|&at| at != a && at != b).map(|at| [(a, at), (b, at)]);
        for [from, to] in others.chain([[(a, a), (b, b)], [(a, b), (b, a)]]) {
            let (x, y) = (self.get(from.0, from.1), self.get(to.0, to.1));
            self.set(from.0, from.1, y);
            self.set(to.0, to.1, x);
        }
    }

    /// The inverse of a block of `D`, padded with zeros.
    fn inverse_of(&self, Block { first, rows, .. }: Block) -> [[Complex64; 2]; 2] {
        let at = |row, column| self.get(first + row, first + column);
        if rows == 1 {
            return [[at(0, 0).finv(), Complex64::ZERO], [Complex64::ZERO; 2]];
        }
        let scale = (at(0, 0) * at(1, 1) - at(0, 1) * at(1, 0)).finv();
        [[at(1, 1) * scale, -at(0, 1) * scale], [-at(1, 0) * scale, at(0, 0) * scale]]
    }

    /// Replaces the columns under a block by those of `L`, and takes their share from the rest of the matrix.
    fn eliminate(&mut self, block: Block) {
        let (inverse, own) = (self.inverse_of(block), 0..block.rows);
        // From the bottom up, so that the rows above still hold their old columns.
        for row in (block.end()..self.side).rev() {
            let factor = |to: usize| own.clone().map(|at| self.get(row, block.first + at) * inverse[at][to]).sum();
            let factors: [Complex64; 2] = [factor(0), factor(1)];
            for column in block.end()..=row {
                let share: Complex64 = own.clone().map(|at| factors[at] * self.get(block.first + at, column)).sum();
                self.set(row, column, self.get(row, column) - share);
            }
            own.clone().for_each(|at| self.set(row, block.first + at, factors[at]));
        }
    }

    /// Replaces `x`, a matrix of this many columns, by the solution, if this holds the factors.
    fn solve(&self, blocks: &[Block], x: &mut [Complex64], columns: usize) {
        for column in 0..columns {
            let at = |row: usize| row * columns + column;
            for &block in blocks {
                x.swap(at(block.end() - 1), at(block.partner));
                let (old, inverse) = ([x[at(block.first)], x[at(block.end() - 1)]], self.inverse_of(block));
                for own in 0..block.rows {
                    (block.end()..self.side).for_each(|row| x[at(row)] -= self.get(row, block.first + own) * old[own]);
                    x[at(block.first + own)] = (0..block.rows).map(|from| inverse[own][from] * old[from]).sum();
                }
            }
            for &block in blocks.iter().rev() {
                for own in block.first..block.end() {
                    let known: Complex64 = (block.end()..self.side).map(|row| self.get(own, row) * x[at(row)]).sum();
                    x[at(own)] -= known;
                }
                x.swap(at(block.end() - 1), at(block.partner));
            }
        }
    }
}

/// LAPACK numbers a partner from 1, and negates it in both rows of a block of two.
fn blocks_of(pivots: &[i64]) -> Result<Vec<Block>> {
    let (mut blocks, mut first) = (Vec::new(), 0);
    while let Some(&pivot) = pivots.get(first) {
        let (rows, number) = (if pivot < 0 { 2 } else { 1 }, pivot.unsigned_abs() as usize);
        ensure!((1..=pivots.len()).contains(&number) && first + rows <= pivots.len(), "{pivot} is no pivot of a row");
        blocks.push(Block { first, rows, partner: number - 1 });
        first += rows;
    }
    Ok(blocks)
}

/// The elements of `x` broadcast to these sizes, in a buffer of their own.
fn working_copy(cx: &Context, x: &Tensor, sizes: &[usize]) -> Result<Buffer<Complex64>> {
    let mut copy = Buffer::new(sizes)?;
    copy.copy_from_slice(cx.contiguous_as(&precise(cx, x)?.expand(sizes)?, DType::C128)?.elements()?);
    Ok(copy)
}

pub fn factor(cx: &Context, a: &Tensor, is_hermitian: bool, check: bool) -> Result<(Tensor, Tensor, Tensor)> {
    let (batch, side) = squares(a)?;
    let pivot_sizes = &a.sizes()[..a.rank() - 1];
    let mut factors = working_copy(cx, a, a.sizes())?;
    let (mut all_pivots, mut infos) = (Buffer::<i32>::new(pivot_sizes)?, Buffer::<i32>::new(batch)?);
    infos.fill(0);
    let each = factors.chunks_exact_mut((side * side).max(1)).zip(all_pivots.chunks_exact_mut(side.max(1)));
    for ((elements, pivots), info) in each.zip(infos.iter_mut()) {
        (0..side).for_each(|row| elements[row * side..][row + 1..side].fill(Complex64::ZERO));
        let (mut matrix, mut first) = (Lower { elements, side, is_hermitian }, 0);
        while first < side {
            cx.poll()?;
            let chosen = matrix.choose_block(first);
            let block = chosen.unwrap_or(Block { first, rows: 1, partner: first });
            if chosen.is_some() {
                matrix.swap(block);
                matrix.eliminate(block);
            } else if *info == 0 {
                *info = first as i32 + 1;
            }
            let number = block.partner as i32 + 1;
            pivots[first..block.end()].fill(if block.rows == 2 { -number } else { number });
            first = block.end();
        }
    }
    let factors = by_columns(cx, &Tensor::new(factors, a.sizes())?, a.dtype())?;
    Ok((factors, Tensor::new(all_pivots, pivot_sizes)?, checked(cx, Tensor::new(infos, batch)?, check, "singular")?))
}

pub fn solve(cx: &Context, factors: &Tensor, pivots: &Tensor, b: &Tensor, is_hermitian: bool) -> Result<Tensor> {
    let ((own_batch, side), (other_batch, rows, columns)) = (squares(factors)?, matrices(b)?);
    ensure!(rows == side && b.dtype() == factors.dtype(), "the right-hand side {b:?} does not fit {factors:?}");
    let fits = pivots.dtype().is_integral() && pivots.sizes() == &factors.sizes()[..factors.rank() - 1];
    ensure!(fits, "{pivots:?} are not the pivots of {factors:?}");
    let batch = crate::broadcast_sizes(own_batch, other_batch)?;
    let batched = |own: &[usize]| [&batch, own].concat();
    let (sizes, pivots) = (batched(&[side, columns]), cx.to_vec::<i64>(&pivots.expand(&batched(&[side]))?)?);
    let (mut factors, mut x) = (working_copy(cx, factors, &batched(&[side, side]))?, working_copy(cx, b, &sizes)?);
    let each = factors.chunks_exact_mut((side * side).max(1)).zip(pivots.chunks_exact(side.max(1)));
    for ((elements, pivots), x) in each.zip(x.chunks_exact_mut((side * columns).max(1))) {
        cx.poll()?;
        Lower { elements, side, is_hermitian }.solve(&blocks_of(pivots)?, x, columns);
    }
    by_columns(cx, &Tensor::new(x, &sizes)?, b.dtype())
}
