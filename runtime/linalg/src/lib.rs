//! Decomposes and solves one matrix at a time, in double precision.
//!
//! This is a crate of its own, with no generic entry point, so that faer's code is compiled once. Small triangular
//! factors take plain loops, which start sooner. So do singular ones and reflectors, where PyTorch exposes LAPACK's choices.

mod factor;
mod number;
pub mod product;
mod reflectors;
mod spectrum;
mod svd;

use std::fmt;

use faer::{MatMut, MatRef};
use num_complex::Complex64;
use number::Number;

/// What to compute. The first input is always the `m` by `n` matrix `A`, and `k` is the smaller of the two.
///
/// Every output has the inputs' element type, even if it holds real or whole numbers. An `info` is 0 on success, and
/// otherwise the number of the pivot that failed, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Routine {
    /// Gives both triangles in one matrix, the row that each row was swapped with (counted from 1), and `info`.
    Lu,
    /// From the results of `Lu`, with the pivots as a column, gives the `P` of `A = P L U`.
    Permutation,
    /// From a square `A` and `B`, gives the `X` of `A X = B`, and `info`.
    Solve,
    /// Gives the determinant, its sign, and the logarithm of its magnitude.
    Determinant,
    /// Reads the lower triangle. Gives the lower factor and `info`.
    Cholesky,
    /// As `Solve`, with no `info`. It reads one triangle, and takes the diagonal as ones if `unit` is set.
    SolveTriangular { upper: bool, unit: bool },
    /// Gives `R` with the Householder vectors below it, and their factors.
    Reflectors,
    /// From the results of `Reflectors`, with the factors as a column, gives the first columns of `Q`.
    Reflect { columns: usize },
    /// In falling order.
    SingularValues,
    /// Gives `U`, the singular values, and the adjoint of `V`.
    Svd { full: bool },
    /// Reads the lower triangle. Gives the eigenvalues in rising order, and the eigenvectors as columns.
    HermitianEigen,
    /// Gives the real and the imaginary parts of the eigenvalues, and then those of the eigenvectors.
    Eigen,
}

impl Routine {
    /// The sizes of the outputs, for an `A` of `m` by `n` and a second input with `right` columns.
    pub fn output_sizes(self, m: usize, n: usize, right: usize) -> Vec<Vec<usize>> {
        let k = m.min(n);
        match self {
            Routine::Lu => vec![vec![m, n], vec![k], vec![]],
            Routine::Permutation => vec![vec![m, m]],
            Routine::Solve => vec![vec![n, right], vec![]],
            Routine::Determinant => vec![vec![]; 3],
            Routine::Cholesky => vec![vec![n, n], vec![]],
            Routine::SolveTriangular { .. } => vec![vec![n, right]],
            Routine::Reflectors => vec![vec![m, n], vec![k]],
            Routine::Reflect { columns } => vec![vec![m, columns]],
            Routine::SingularValues => vec![vec![k]],
            Routine::Svd { full: true } => vec![vec![m, m], vec![k], vec![n, n]],
            Routine::Svd { full: false } => vec![vec![m, k], vec![k], vec![k, n]],
            Routine::HermitianEigen => vec![vec![n], vec![n, n]],
            Routine::Eigen => vec![vec![n], vec![n], vec![n, n], vec![n, n]],
        }
    }

    /// The inputs must have sizes that suit the routine, and the outputs those of [`Self::output_sizes`], in row-major order.
    pub fn run_real(self, inputs: &[Matrix<f64>], outputs: &mut [&mut [f64]]) -> Result<(), Failure> {
        self.run(inputs, outputs)
    }

    /// As [`Self::run_real`].
    pub fn run_complex(self, inputs: &[Matrix<Complex64>], outputs: &mut [&mut [Complex64]]) -> Result<(), Failure> {
        self.run(inputs, outputs)
    }

    fn run<T: Number>(self, inputs: &[Matrix<T>], outputs: &mut [&mut [T]]) -> Result<(), Failure> {
        let (a, b) = (inputs[0], inputs[inputs.len() - 1]);
        match (self, outputs) {
            (Routine::Lu, [lu, pivots, [info]]) => {
                let factored = factor::Lu::new(a);
                lu.copy_from_slice(&factored.triangles);
                pivots.iter_mut().zip(&factored.swaps).for_each(|(pivot, row)| *pivot = T::whole(row + 1));
                *info = T::whole(factored.info);
            }
            (Routine::Permutation, [permutation]) => factor::permutation(a.rows, b.elements, permutation)?,
            (Routine::Solve, [x, [info]]) => {
                let factored = factor::Lu::new(a);
                factored.solve(b, x);
                *info = T::whole(factored.info);
            }
            (Routine::Determinant, [[value], [sign], [logarithm]]) => {
                [*value, *sign, *logarithm] = factor::Lu::new(a).determinant();
            }
            (Routine::Cholesky, [lower, [info]]) => *info = T::whole(factor::cholesky(a, lower)),
            (Routine::SolveTriangular { upper, unit }, [x]) => {
                x.copy_from_slice(b.elements);
                factor::substitute(a.elements, upper, unit, x, b.columns);
            }
            (Routine::Reflectors, [reflectors, factors]) => reflectors::factor(a, reflectors, factors),
            (Routine::Reflect { columns }, [q]) => reflectors::multiply_out(a, b.elements, columns, q),
            (Routine::SingularValues, [values]) => svd::singular_values(a, values)?,
            (Routine::Svd { full }, [u, values, vh]) => svd::svd(a, full, u, values, vh)?,
            (Routine::HermitianEigen, [values, vectors]) => spectrum::hermitian_eigen(a, values, vectors)?,
            (Routine::Eigen, [re, im, vectors_re, vectors_im]) => {
                spectrum::eigen(a, [re, im], [vectors_re, vectors_im])?
            }
            _ => panic!("the outputs do not suit {self:?}"),
        }
        Ok(())
    }
}

/// In row-major order.
#[derive(Clone, Copy, Debug)]
pub struct Matrix<'a, T> {
    pub elements: &'a [T],
    pub rows: usize,
    pub columns: usize,
}

impl<'a, T> Matrix<'a, T> {
    fn view(self) -> MatRef<'a, T> {
        MatRef::from_row_major_slice(self.elements, self.rows, self.columns)
    }
}

/// Row-major elements as a matrix of this many columns.
fn view_mut<T>(elements: &mut [T], columns: usize) -> MatMut<'_, T> {
    let rows = elements.len().checked_div(columns).unwrap_or(0);
    MatMut::from_row_major_slice_mut(elements, rows, columns)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    NotFinite,
    NoConvergence,
    BadPivot,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Failure::NotFinite => "the matrix holds NaN or infinity",
            Failure::NoConvergence => "the decomposition did not converge; the matrix may be ill-conditioned",
            Failure::BadPivot => "a pivot is not the number of a row, counted from 1",
        })
    }
}

impl std::error::Error for Failure {}
