//! Triangular factors, in the forms that LAPACK gives them.

use faer::linalg::cholesky::llt::factor::LltError;
use faer::{MatMut, MatRef, Side};

use crate::{Failure, Matrix, Number, rows_mut};

/// Gaussian elimination with partial pivoting.
pub struct Lu<T> {
    pub triangles: Vec<T>,
    /// The row that each row was swapped with, in turn.
    pub swaps: Vec<usize>,
    pub info: usize,
}

fn swap_rows<T>(elements: &mut [T], columns: usize, first: usize, second: usize) {
    (0..columns).for_each(|column| elements.swap(first * columns + column, second * columns + column));
}

/// `target -= factor * source`.
fn subtract<T: Number>(target: &mut [T], factor: T, source: &[T]) {
    target.iter_mut().zip(source).for_each(|(target, &source)| *target = *target - factor * source);
}

impl<T: Number> Lu<T> {
    pub fn new(a: Matrix<T>) -> Self {
        let (mut triangles, mut swaps, mut info, n) = (a.elements.to_vec(), Vec::new(), 0, a.columns);
        for step in 0..a.rows.min(n) {
            let size = |row: usize| triangles[row * n + step].l1_norm();
            let largest = (step..a.rows).fold(step, |best, row| if size(row) > size(best) { row } else { best });
            swaps.push(largest);
            swap_rows(&mut triangles, n, step, largest);
            let (done, below) = triangles.split_at_mut((step + 1) * n);
            let (pivot, rest) = (done[step * n + step], &done[step * n + step + 1..]);
            if pivot == T::real(0.0) {
                info = if info == 0 { step + 1 } else { info };
                continue;
            }
            for row in below.chunks_exact_mut(n) {
                let factor = row[step] / pivot;
                row[step] = factor;
                subtract(&mut row[step + 1..], factor, rest);
            }
        }
        Lu { triangles, swaps, info }
    }

    pub fn solve(&self, b: Matrix<T>, x: &mut [T]) {
        x.copy_from_slice(b.elements);
        self.swaps.iter().enumerate().for_each(|(row, &other)| swap_rows(x, b.columns, row, other));
        let triangles = MatRef::from_row_major_slice(&self.triangles, b.rows, b.rows);
        substitute(triangles, false, true, rows_mut(x, b.rows, b.columns));
        substitute(triangles, true, false, rows_mut(x, b.rows, b.columns));
    }

    /// The determinant, its sign, and the logarithm of its magnitude.
    pub fn determinant(&self) -> [T; 3] {
        let swapped = self.swaps.iter().enumerate().filter(|(row, other)| row != *other).count();
        let parity = T::real(if swapped % 2 == 0 { 1.0 } else { -1.0 });
        let diagonal = self.triangles.iter().step_by(self.swaps.len() + 1);
        diagonal.fold([parity, parity, T::real(0.0)], |[value, sign, logarithm], &pivot| {
            let direction = if pivot.abs() == 0.0 { pivot } else { pivot / T::real(pivot.abs()) };
            [value * pivot, sign * direction, logarithm + T::real(pivot.abs().ln())]
        })
    }
}

pub fn permutation<T: Number>(rows: usize, pivots: &[T], out: &mut [T]) -> Result<(), Failure> {
    let mut order: Vec<usize> = (0..rows).collect();
    for (row, pivot) in pivots.iter().enumerate() {
        if !(1.0..=rows as f64).contains(&pivot.re()) {
            return Err(Failure::BadPivot);
        }
        order.swap(row, pivot.re() as usize - 1);
    }
    out.fill(T::real(0.0));
    order.iter().enumerate().for_each(|(column, row)| out[row * rows + column] = T::real(1.0));
    Ok(())
}

pub fn substitute<T: Number>(a: MatRef<T>, upper: bool, unit: bool, x: MatMut<T>) {
    match (upper, unit) {
        (false, false) => a.solve_lower_triangular_in_place(x),
        (false, true) => a.solve_unit_lower_triangular_in_place(x),
        (true, false) => a.solve_upper_triangular_in_place(x),
        (true, true) => a.solve_unit_upper_triangular_in_place(x),
    }
}

/// Returns `info`. If that is not 0, the factor is NaN.
pub fn cholesky<T: Number>(a: Matrix<T>, lower: &mut [T]) -> usize {
    match a.view().llt(Side::Lower) {
        Ok(factored) => {
            rows_mut(lower, a.rows, a.rows).copy_from(factored.L());
            0
        }
        Err(LltError::NonPositivePivot { index }) => {
            lower.fill(T::real(f64::NAN));
            index + 1
        }
    }
}

/// Multiplies the columns from `start` on by `I - factor v v^H`. `rows` begins at the row where `v` does.
fn apply_reflector<T: Number>(vector: &[T], factor: T, rows: &mut [T], columns: usize, start: usize) {
    let mut projection = vec![T::real(0.0); columns - start];
    for (row, &v) in rows.chunks_exact(columns).zip(vector) {
        subtract(&mut projection, -v.conj(), &row[start..]);
    }
    for (row, &v) in rows.chunks_exact_mut(columns).zip(vector) {
        subtract(&mut row[start..], factor * v, &projection);
    }
}

/// The Householder vector of column `step`, whose leading 1 is not stored.
fn vector_at<T: Number>(elements: &[T], columns: usize, step: usize) -> Vec<T> {
    let below = elements[step * columns + step..].iter().step_by(columns).skip(1);
    std::iter::once(T::real(1.0)).chain(below.copied()).collect()
}

pub fn reflectors<T: Number>(a: Matrix<T>, out: &mut [T], factors: &mut [T]) {
    let n = a.columns;
    out.copy_from_slice(a.elements);
    for (step, factor) in factors.iter_mut().enumerate() {
        let column = &mut out[step * n + step..];
        let (head, tail) = (column[0], column.iter().step_by(n).skip(1).fold(0.0, |norm: f64, x| norm.hypot(x.abs())));
        if tail == 0.0 && head.im() == 0.0 {
            *factor = T::real(0.0);
            continue;
        }
        let diagonal = T::real(-tail.hypot(head.abs()).copysign(head.re()));
        *factor = (diagonal - head) / diagonal;
        column.iter_mut().step_by(n).for_each(|x| *x = *x / (head - diagonal));
        column[0] = diagonal;
        apply_reflector(&vector_at(out, n, step), factor.conj(), &mut out[step * n..], n, step + 1);
    }
}

pub fn reflect<T: Number>(reflectors: Matrix<T>, factors: &[T], columns: usize, q: &mut [T]) {
    q.fill(T::real(0.0));
    q.iter_mut().step_by(columns + 1).take(columns).for_each(|one| *one = T::real(1.0));
    for (step, &factor) in factors.iter().enumerate().take(columns).rev() {
        let vector = vector_at(reflectors.elements, reflectors.columns, step);
        apply_reflector(&vector, factor, &mut q[step * columns..], columns, step);
    }
}
