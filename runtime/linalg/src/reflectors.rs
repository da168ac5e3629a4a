//! The QR decomposition, as Householder's reflectors with LAPACK's signs.

use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, Mat, MatMut, MatRef, Par};

use crate::{Matrix, Number, view_mut};

/// This many reflectors are applied at once, by matrix products.
const BLOCK: usize = 16;

fn blocks(count: usize) -> impl DoubleEndedIterator<Item = Range<usize>> {
    (0..count).step_by(BLOCK).map(move |start| start..count.min(start + BLOCK))
}

/// Multiplies `target` by the product of some reflectors, or by its adjoint. The vectors lie below the diagonal of `stored`.
fn apply<T: Number>(stored: MatRef<T>, factors: &[T], adjoint: bool, target: MatMut<T>) {
    let count = factors.len();
    let mut vectors = Mat::identity(stored.nrows(), count);
    vectors.copy_from_strict_triangular_lower(stored);
    // The product is `I - V W V^H`, with a triangular `W`.
    let (overlaps, mut weights) = (vectors.adjoint() * &vectors, Mat::<T>::zeros(count, count));
    for (column, &factor) in factors.iter().enumerate() {
        for row in 0..column {
            let sum = (row..column).fold(T::zero(), |sum, at| sum + weights[(row, at)] * overlaps[(at, column)]);
            weights[(row, column)] = -factor * sum;
        }
        weights[(column, column)] = factor;
    }
    let projections = vectors.adjoint() * target.rb();
    let weighted = if adjoint { weights.adjoint() * projections } else { weights * projections };
    matmul(target, Accum::Add, &vectors, &weighted, -T::one(), Par::Seq);
}

/// Factors a few columns, one by one.
fn factor_block<T: Number>(mut block: MatMut<T>, factors: &mut [T]) {
    for (step, factor) in factors.iter_mut().enumerate() {
        let (mut column, mut later) = block.rb_mut().get_mut(step.., step..).split_at_col_mut(1);
        let (head, mut tail) = (column[(0, 0)], column.rb_mut().get_mut(1.., 0));
        let length = tail.norm_l2();
        if length == 0.0 && head.complex().im == 0.0 {
            *factor = T::zero();
            continue;
        }
        let diagonal = T::of(-length.hypot(head.modulus()).copysign(head.complex().re));
        *factor = (diagonal - head) / diagonal;
        tail.rb_mut().iter_mut().for_each(|x| *x /= head - diagonal);
        column[(0, 0)] = T::one();
        let projections = column.rb().adjoint() * later.rb();
        matmul(later.rb_mut(), Accum::Add, column.rb(), &projections, -factor.conjugate(), Par::Seq);
        column[(0, 0)] = diagonal;
    }
}

pub fn factor<T: Number>(a: Matrix<T>, out: &mut [T], factors: &mut [T]) {
    let mut work = a.view().to_owned();
    for block in blocks(factors.len()) {
        let (mut own, later) = work.get_mut(block.start.., block.start..).split_at_col_mut(block.len());
        factor_block(own.rb_mut(), &mut factors[block.clone()]);
        if later.ncols() > 0 {
            apply(own.rb(), &factors[block], true, later);
        }
    }
    if !out.is_empty() {
        view_mut(out, a.columns).copy_from(work);
    }
}

/// Writes the first columns of `Q`.
pub fn multiply_out<T: Number>(reflectors: Matrix<T>, factors: &[T], columns: usize, q: &mut [T]) {
    q.fill(T::zero());
    q.iter_mut().step_by(columns + 1).take(columns).for_each(|one| *one = T::one());
    for block in blocks(factors.len().min(columns)).rev() {
        let target = view_mut(q, columns).get_mut(block.start.., block.start..);
        apply(reflectors.view().get(block.start.., block.clone()), &factors[block], false, target);
    }
}
