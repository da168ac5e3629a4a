//! Singular values and eigenvalues.

use faer::{Mat, MatRef, Side};
use num_complex::Complex64;

use crate::{Failure, Matrix, Number, rows_mut};

fn finite<T: Number>(a: MatRef<T>) -> Result<MatRef<T>, Failure> {
    if a.is_all_finite() { Ok(a) } else { Err(Failure::NotFinite) }
}

fn store<'a, T: Number + 'a>(values: impl IntoIterator<Item = &'a T>, out: &mut [T]) {
    out.iter_mut().zip(values).for_each(|(out, value)| *out = *value);
}

pub fn singular_values<T: Number>(a: Matrix<T>, out: &mut [T]) -> Result<(), Failure> {
    if !out.is_empty() {
        let values = finite(a.view())?.singular_values().map_err(|_| Failure::NoConvergence)?;
        out.iter_mut().zip(values).for_each(|(out, value)| *out = T::real(value));
    }
    Ok(())
}

pub fn svd<T: Number>(a: Matrix<T>, full: bool, u: &mut [T], values: &mut [T], vh: &mut [T]) -> Result<(), Failure> {
    let (left, right) = if full { (a.rows, a.columns) } else { (values.len(), values.len()) };
    let (mut u, mut vh) = (rows_mut(u, a.rows, left), rows_mut(vh, right, a.columns));
    if values.is_empty() {
        u.copy_from(Mat::<T>::identity(a.rows, left));
        vh.copy_from(Mat::<T>::identity(right, a.columns));
        return Ok(());
    }
    let a = finite(a.view())?;
    let svd = if full { a.svd() } else { a.thin_svd() }.map_err(|_| Failure::NoConvergence)?;
    u.copy_from(svd.U());
    vh.copy_from(svd.V().adjoint());
    store(svd.S().column_vector().iter(), values);
    Ok(())
}

pub fn hermitian_eigen<T: Number>(a: Matrix<T>, values: &mut [T], vectors: &mut [T]) -> Result<(), Failure> {
    let n = a.rows;
    if n == 0 {
        return Ok(());
    }
    let lower = Mat::from_fn(n, n, |row, column| match a.elements[row * n + column] {
        element if row == column => T::real(element.re()),
        element if row > column => element,
        _ => T::real(0.0),
    });
    let eigen = finite(lower.as_ref())?.self_adjoint_eigen(Side::Lower).map_err(|_| Failure::NoConvergence)?;
    store(eigen.S().column_vector().iter(), values);
    rows_mut(vectors, n, n).copy_from(eigen.U());
    Ok(())
}

/// Each output comes as its real and its imaginary parts.
pub fn eigen<T: Number>(a: Matrix<T>, values: [&mut [T]; 2], vectors: [&mut [T]; 2]) -> Result<(), Failure> {
    let n = a.rows;
    if n == 0 {
        return Ok(());
    }
    let eigen = finite(a.view())?.eigen().map_err(|_| Failure::NoConvergence)?;
    for (column, vector) in eigen.U().col_iter().enumerate() {
        let value = eigen.S()[column];
        (values[0][column], values[1][column]) = (T::real(value.re), T::real(value.im));
        // LAPACK's vectors have length 1, and their largest component is real.
        let largest = vector.iter().fold(Complex64::ZERO, |best, &x| if x.norm() > best.norm() { x } else { best });
        let scale = largest.conj() / (largest.norm() * vector.norm_l2());
        for (row, x) in vector.iter().map(|x| x * scale).enumerate() {
            (vectors[0][row * n + column], vectors[1][row * n + column]) = (T::real(x.re), T::real(x.im));
        }
    }
    Ok(())
}
