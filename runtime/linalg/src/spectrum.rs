//! Eigenvalues.

use faer::linalg::solvers::Eigen;
use faer::{Mat, Side};
use num_complex::Complex64;

use crate::{Failure, Matrix, Number, view_mut};

/// The matrix divided by a power of two near its largest entry, so that no square leaves the range, and that power.
pub fn scaled<T: Number>(mut a: Mat<T>) -> Result<(Mat<T>, f64), Failure> {
    if !a.is_all_finite() {
        return Err(Failure::NotFinite);
    }
    let scale = a.norm_max().max(f64::MIN_POSITIVE).log2().floor().exp2();
    a.col_iter_mut().flat_map(|column| column.iter_mut()).for_each(|x| *x *= T::of(scale.recip()));
    Ok((a, scale))
}

pub fn store<T: Number>(values: impl IntoIterator<Item = f64>, scale: f64, out: &mut [T]) {
    out.iter_mut().zip(values).for_each(|(out, value)| *out = T::of(value * scale));
}

pub fn hermitian_eigen<T: Number>(a: Matrix<T>, values: &mut [T], vectors: &mut [T]) -> Result<(), Failure> {
    let n = a.rows;
    if n == 0 {
        return Ok(());
    }
    let (lower, scale) = scaled(Mat::from_fn(n, n, |row, column| match a.elements[row * n + column] {
        element if row == column => T::of(element.complex().re),
        element if row > column => element,
        _ => T::zero(),
    }))?;
    let found = lower.self_adjoint_eigen(Side::Lower).or(Err(Failure::NoConvergence))?;
    store(found.S().column_vector().iter().map(|value| value.complex().re), scale, values);
    view_mut(vectors, n).copy_from(found.U());
    Ok(())
}

/// Each output comes as its real and its imaginary parts.
pub fn eigen<T: Number>(a: Matrix<T>, values: [&mut [T]; 2], vectors: [&mut [T]; 2]) -> Result<(), Failure> {
    let n = a.rows;
    if n == 0 {
        return Ok(());
    }
    let is_real = a.elements.iter().all(|x| x.complex().im == 0.0);
    let (matrix, scale) = scaled(Mat::from_fn(n, n, |row, column| a.elements[row * n + column].complex()))?;
    let noise = matrix.norm_l2() * 5.0 * f64::EPSILON * n as f64;
    let found = Eigen::new(matrix.as_ref()).or(Err(Failure::NoConvergence))?;
    for (column, (value, vector)) in found.S().column_vector().iter().zip(found.U().col_iter()).enumerate() {
        // As in LAPACK, a real eigenvalue of a real matrix is exactly real, and so is a vector's largest component.
        let imaginary = if is_real && value.im.abs() < noise { 0.0 } else { value.im };
        (values[0][column], values[1][column]) = (T::of(value.re * scale), T::of(imaginary * scale));
        let largest = vector.iter().fold(Complex64::ZERO, |best, &x| if x.norm() > best.norm() { x } else { best });
        let turn = largest.conj() / largest.norm() / vector.norm_l2();
        for (row, x) in vector.iter().map(|x| x * turn).enumerate() {
            (vectors[0][row * n + column], vectors[1][row * n + column]) = (T::of(x.re), T::of(x.im));
        }
    }
    Ok(())
}
