//! Triangular factors, in the forms that LAPACK gives them.

use faer::linalg::solvers::LltError;
use faer::{MatRef, Side};

use crate::{Failure, Matrix, Number, view_mut};

/// From this side on, faer's blocked routines are the faster.
const LARGE: usize = 32;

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
pub fn subtract<T: Number>(target: &mut [T], factor: T, source: &[T]) {
    target.iter_mut().zip(source).for_each(|(target, &source)| *target -= factor * source);
}

impl<T: Number> Lu<T> {
    pub fn new(a: Matrix<T>) -> Self {
        let blocked = (a.rows == a.columns && a.rows >= LARGE).then(|| Self::blocked(a));
        blocked.flatten().unwrap_or_else(|| Self::row_by_row(a))
    }

    /// None for a singular matrix, which faer divides by zero for.
    fn blocked(a: Matrix<T>) -> Option<Self> {
        let (factored, n) = (a.view().partial_piv_lu(), a.rows);
        let (lower, upper) = (factored.L(), factored.U());
        if upper.diagonal().column_vector().iter().any(|pivot| !pivot.modulus().is_normal()) {
            return None;
        }
        let mut triangles = vec![T::zero(); n * n];
        view_mut(&mut triangles, n).copy_from_triangular_upper(upper);
        view_mut(&mut triangles, n).copy_from_strict_triangular_lower(lower);
        let mut order: Vec<usize> = (0..n).collect();
        let swap = |(row, wanted): (usize, &usize)| {
            let other = order.iter().position(|held| held == wanted).unwrap_or(row);
            order.swap(row, other);
            other
        };
        Some(Lu { triangles, swaps: factored.P().arrays().0.iter().enumerate().map(swap).collect(), info: 0 })
    }

    fn row_by_row(a: Matrix<T>) -> Self {
        let (mut triangles, mut swaps, mut info, n) = (a.elements.to_vec(), Vec::with_capacity(a.rows), 0, a.columns);
        for step in 0..a.rows.min(n) {
            let size = |row: usize| triangles[row * n + step].complex().l1_norm();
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
        let parity = T::of(if swapped % 2 == 0 { 1.0 } else { -1.0 });
        let diagonal = self.triangles.iter().step_by(self.swaps.len() + 1);
        diagonal.fold([parity, parity, T::zero()], |[value, sign, logarithm], &pivot| {
            let direction = if pivot.modulus() == 0.0 { pivot } else { pivot / T::of(pivot.modulus()) };
            [value * pivot, sign * direction, logarithm + T::of(pivot.modulus().ln())]
        })
    }
}

pub fn permutation<T: Number>(rows: usize, pivots: &[T], out: &mut [T]) -> Result<(), Failure> {
    let mut order: Vec<usize> = (0..rows).collect();
    for (row, pivot) in pivots.iter().enumerate() {
        if !(1.0..=rows as f64).contains(&pivot.complex().re) {
            return Err(Failure::BadPivot);
        }
        order.swap(row, pivot.complex().re as usize - 1);
    }
    out.fill(T::zero());
    order.iter().enumerate().for_each(|(column, row)| out[row * rows + column] = T::one());
    Ok(())
}

/// Replaces `x`, which has this many columns, by the solution for one triangle of the square `a`.
pub fn substitute<T: Number>(a: &[T], upper: bool, unit: bool, x: &mut [T], columns: usize) {
    let n = x.len().checked_div(columns).unwrap_or(0);
    if n >= LARGE {
        let (a, x) = (MatRef::from_row_major_slice(a, n, n), view_mut(x, columns));
        return match (upper, unit) {
            (false, false) => a.solve_lower_triangular_in_place(x),
            (false, true) => a.solve_unit_lower_triangular_in_place(x),
            (true, false) => a.solve_upper_triangular_in_place(x),
            (true, true) => a.solve_unit_upper_triangular_in_place(x),
        };
    }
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
    let info = if a.rows >= LARGE { blocked_cholesky(a, lower) } else { cholesky_by_elements(a, lower) };
    if info != 0 {
        lower.fill(T::of(f64::NAN));
    }
    info
}

fn blocked_cholesky<T: Number>(a: Matrix<T>, lower: &mut [T]) -> usize {
    match a.view().llt(Side::Lower) {
        Ok(factored) => view_mut(lower, a.rows).copy_from(factored.L()),
        Err(LltError::NonPositivePivot { index }) => return index + 1,
    }
    0
}

fn cholesky_by_elements<T: Number>(a: Matrix<T>, lower: &mut [T]) -> usize {
    let n = a.rows;
    lower.fill(T::zero());
    for (row, column) in (0..n).flat_map(|row| (0..=row).map(move |column| (row, column))) {
        let pairs = lower[row * n..][..column].iter().zip(&lower[column * n..]);
        let rest = pairs.fold(a.elements[row * n + column], |rest, (&x, &y)| rest - x * y.conjugate());
        lower[row * n + column] = if column < row {
            rest / lower[column * n + column]
        } else if rest.complex().re > 0.0 {
            T::of(rest.complex().re.sqrt())
        } else {
            return row + 1;
        };
    }
    0
}
