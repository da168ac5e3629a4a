//! Triangular factors, in the forms that LAPACK gives them.

use crate::{Failure, Matrix, Number};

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
    target.iter_mut().zip(source).for_each(|(target, &source)| *target -= factor * source);
}

impl<T: Number> Lu<T> {
    pub fn new(a: Matrix<T>) -> Self {
        let (mut triangles, mut swaps, mut info, n) = (a.elements.to_vec(), Vec::new(), 0, a.columns);
        for step in 0..a.rows.min(n) {
            let size = |row: usize| triangles[row * n + step].norm1();
            let largest = (step..a.rows).fold(step, |best, row| if size(row) > size(best) { row } else { best });
            swaps.push(largest);
            swap_rows(&mut triangles, n, step, largest);
            let (done, below) = triangles.split_at_mut((step + 1) * n);
            let (pivot, rest) = (done[step * n + step], &done[step * n + step + 1..]);
            if pivot == T::zero() {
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
        substitute(&self.triangles, false, true, x, b.columns);
        substitute(&self.triangles, true, false, x, b.columns);
    }

    /// The determinant, its sign, and the logarithm of its magnitude.
    pub fn determinant(&self) -> [T; 3] {
        let swapped = self.swaps.iter().enumerate().filter(|(row, other)| row != *other).count();
        let parity = T::from_real(if swapped % 2 == 0 { 1.0 } else { -1.0 });
        let diagonal = self.triangles.iter().step_by(self.swaps.len() + 1);
        diagonal.fold([parity, parity, T::zero()], |[value, sign, logarithm], &pivot| {
            let direction = if pivot.modulus() == 0.0 { pivot } else { pivot / T::from_real(pivot.modulus()) };
            [value * pivot, sign * direction, logarithm + T::from_real(pivot.modulus().ln())]
        })
    }
}

pub fn permutation<T: Number>(rows: usize, pivots: &[T], out: &mut [T]) -> Result<(), Failure> {
    let mut order: Vec<usize> = (0..rows).collect();
    for (row, pivot) in pivots.iter().enumerate() {
        if !(1.0..=rows as f64).contains(&pivot.real()) {
            return Err(Failure::BadPivot);
        }
        order.swap(row, pivot.real() as usize - 1);
    }
    out.fill(T::zero());
    order.iter().enumerate().for_each(|(column, row)| out[row * rows + column] = T::one());
    Ok(())
}

/// Replaces `x`, which has this many columns, by the solution for one triangle of the square `a`.
pub fn substitute<T: Number>(a: &[T], upper: bool, unit: bool, x: &mut [T], columns: usize) {
    let n = x.len().checked_div(columns).unwrap_or(0);
    for row in (0..n).map(|step| if upper { n - 1 - step } else { step }) {
        let (above, rest) = x.split_at_mut(row * columns);
        let (target, below) = rest.split_at_mut(columns);
        let (solved, factors) = if upper { (below, &a[row * n + row + 1..]) } else { (above, &a[row * n..]) };
        solved.chunks_exact(columns).zip(factors).for_each(|(source, &factor)| subtract(target, factor, source));
        if !unit {
            target.iter_mut().for_each(|x| *x /= a[row * n + row]);
        }
    }
}

/// Returns `info`. If that is not 0, the factor is NaN.
pub fn cholesky<T: Number>(a: Matrix<T>, lower: &mut [T]) -> usize {
    let n = a.rows;
    lower.fill(T::zero());
    for (row, column) in (0..n).flat_map(|row| (0..=row).map(move |column| (row, column))) {
        let pairs = lower[row * n..][..column].iter().zip(&lower[column * n..]);
        let rest = pairs.fold(a.elements[row * n + column], |rest, (&x, &y)| rest - x * y.conjugate());
        lower[row * n + column] = if column < row {
            rest / lower[column * n + column]
        } else if rest.real() > 0.0 {
            T::from_real(rest.real().sqrt())
        } else {
            lower.fill(T::from_real(f64::NAN));
            return row + 1;
        };
    }
    0
}

/// Multiplies the columns from `start` on by `I - factor v v^H`. `rows` begins at the row where `v` does.
fn apply_reflector<T: Number>(vector: &[T], factor: T, rows: &mut [T], columns: usize, start: usize) {
    let mut projection = vec![T::zero(); columns - start];
    for (row, &v) in rows.chunks_exact(columns).zip(vector) {
        subtract(&mut projection, -v.conjugate(), &row[start..]);
    }
    for (row, &v) in rows.chunks_exact_mut(columns).zip(vector) {
        subtract(&mut row[start..], factor * v, &projection);
    }
}

/// The Householder vector of column `step`, whose leading 1 is not stored.
fn vector_at<T: Number>(elements: &[T], columns: usize, step: usize) -> Vec<T> {
    let below = elements[step * columns + step..].iter().step_by(columns).skip(1);
    std::iter::once(T::one()).chain(below.copied()).collect()
}

pub fn reflectors<T: Number>(a: Matrix<T>, out: &mut [T], factors: &mut [T]) {
    let n = a.columns;
    out.copy_from_slice(a.elements);
    for (step, factor) in factors.iter_mut().enumerate() {
        let column = &mut out[step * n + step..];
        let (head, tail) =
            (column[0], column.iter().step_by(n).skip(1).fold(0.0, |norm: f64, x| norm.hypot(x.modulus())));
        if tail == 0.0 && head.imaginary() == 0.0 {
            *factor = T::zero();
            continue;
        }
        let diagonal = T::from_real(-tail.hypot(head.modulus()).copysign(head.real()));
        *factor = (diagonal - head) / diagonal;
        column.iter_mut().step_by(n).for_each(|x| *x /= head - diagonal);
        column[0] = diagonal;
        apply_reflector(&vector_at(out, n, step), factor.conjugate(), &mut out[step * n..], n, step + 1);
    }
}

pub fn reflect<T: Number>(reflectors: Matrix<T>, factors: &[T], columns: usize, q: &mut [T]) {
    q.fill(T::zero());
    q.iter_mut().step_by(columns + 1).take(columns).for_each(|one| *one = T::one());
    for (step, &factor) in factors.iter().enumerate().take(columns).rev() {
        let vector = vector_at(reflectors.elements, reflectors.columns, step);
        apply_reflector(&vector, factor, &mut q[step * columns..], columns, step);
    }
}
