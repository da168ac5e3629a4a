//! Eigenvalues.

use nalgebra::{DMatrix, DVector};
use num_complex::Complex64;

use crate::{Failure, Matrix, Number};

/// An entry counts as zero once it is this small beside its neighbours.
const TOLERANCE: f64 = 5.0 * f64::EPSILON;

/// The methods need a few rounds for each value.
fn most_rounds(values: usize) -> usize {
    100 * values
}

pub fn finite<T: Number>(a: DMatrix<T>) -> Result<DMatrix<T>, Failure> {
    if a.iter().all(T::is_finite) { Ok(a) } else { Err(Failure::NotFinite) }
}

pub fn store<T: Number>(values: impl IntoIterator<Item = f64>, out: &mut [T]) {
    out.iter_mut().zip(values).for_each(|(out, value)| *out = T::from_real(value));
}

pub fn hermitian_eigen<T: Number>(a: Matrix<T>, values: &mut [T], vectors: &mut [T]) -> Result<(), Failure> {
    let n = a.rows;
    if n == 0 {
        return Ok(());
    }
    let lower = DMatrix::from_fn(n, n, |row, column| match a.elements[row * n + column] {
        element if row == column => T::from_real(element.real()),
        element if row > column => element,
        _ => T::zero(),
    });
    let eigen = finite(lower)?.try_symmetric_eigen(f64::EPSILON, most_rounds(n)).ok_or(Failure::NoConvergence)?;
    let mut order: Vec<usize> = (0..n).collect();
    order.sort_by(|&first, &second| eigen.eigenvalues[first].total_cmp(&eigen.eigenvalues[second]));
    store(order.iter().map(|&index| eigen.eigenvalues[index]), values);
    vectors.iter_mut().enumerate().for_each(|(at, out)| *out = eigen.eigenvectors[(at / n, order[at % n])]);
    Ok(())
}

/// The unitary `Q` and the triangular `T` of `A = Q T Q^H`.
fn schur(a: DMatrix<Complex64>) -> Result<(DMatrix<Complex64>, DMatrix<Complex64>), Failure> {
    // The shifts stall on matrices with much symmetry, such as permutations. A reflection with no pattern breaks it.
    let n = a.nrows();
    let normal = DVector::from_fn(n, |row, _| Complex64::cis((row * row + 1) as f64) * (1.0 + 1.0 / (row + 1) as f64));
    let mirror = DMatrix::identity(n, n) - &normal * normal.adjoint() * Complex64::from(2.0 / normal.norm_squared());
    let attempt = |a: DMatrix<Complex64>| a.try_schur(f64::EPSILON, most_rounds(n)).map(|schur| schur.unpack());
    let mirrored = || attempt(&mirror * &a * &mirror).map(|(q, triangle)| (&mirror * q, triangle));
    attempt(a.clone()).or_else(mirrored).ok_or(Failure::NoConvergence)
}

/// Each output comes as its real and its imaginary parts.
pub fn eigen<T: Number>(a: Matrix<T>, values: [&mut [T]; 2], vectors: [&mut [T]; 2]) -> Result<(), Failure> {
    let n = a.rows;
    if n == 0 {
        return Ok(());
    }
    let elements = a.elements.iter().map(|x| Complex64::new(x.real(), x.imaginary()));
    let matrix = finite(DMatrix::from_row_iterator(n, n, elements))?;
    let (noise, is_real) = ((matrix.norm() * TOLERANCE).max(1e-150), matrix.iter().all(|x| x.im == 0.0));
    let (q, triangle) = schur(matrix)?;
    for column in 0..n {
        let value = triangle[(column, column)];
        let mut vector = DVector::from_fn(n, |row, _| Complex64::from(f64::from(row == column)));
        for row in (0..column).rev() {
            let sum: Complex64 = (row + 1..=column).map(|known| triangle[(row, known)] * vector[known]).sum();
            let gap = value - triangle[(row, row)];
            vector[row] = sum / if gap.norm() < noise { noise.into() } else { gap };
            vector.normalize_mut();
        }
        let vector = &q * vector;
        // As in LAPACK, a real eigenvalue of a real matrix is exactly real, and so is a vector's largest component.
        let keep = if is_real && value.im.abs() < noise * n as f64 { 0.0 } else { 1.0 };
        (values[0][column], values[1][column]) = (T::from_real(value.re), T::from_real(value.im * keep));
        let largest = vector.iter().fold(Complex64::ZERO, |best, &x| if x.norm() > best.norm() { x } else { best });
        for (row, x) in vector.iter().map(|x| x * largest.conj() / largest.norm()).enumerate() {
            (vectors[0][row * n + column], vectors[1][row * n + column]) = (T::from_real(x.re), T::from_real(x.im));
        }
    }
    Ok(())
}
