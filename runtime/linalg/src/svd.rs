//! The singular value decomposition, by Jacobi's rotations. nalgebra's own loses digits on some small matrices.

use nalgebra::DMatrix;

use crate::spectrum::{finite, store};
use crate::{Failure, Matrix, Number, factor};

const MOST_SWEEPS: usize = 100;
/// A column that is shorter than this, when the largest entry is 1, has no direction to speak of.
const NEGLIGIBLE: f64 = 1e-100;

/// `A = columns * rotations^H`, where `A` is the input, or its adjoint if that is taller.
struct Orthogonalized<T> {
    /// Orthogonal to each other, and divided by `scale`.
    columns: DMatrix<T>,
    rotations: DMatrix<T>,
    scale: f64,
    /// Each column's index and length, the longest first.
    lengths: Vec<(usize, f64)>,
}

impl<T: Number> Orthogonalized<T> {
    fn new(a: Matrix<T>) -> Result<Self, Failure> {
        let matrix = finite(DMatrix::from_row_slice(a.rows, a.columns, a.elements))?;
        let scale = matrix.iter().fold(f64::MIN_POSITIVE, |largest, x| largest.max(x.modulus()));
        let mut columns = if a.rows < a.columns { matrix.adjoint() } else { matrix }.unscale(scale);
        let n = columns.ncols();
        let mut rotations = DMatrix::identity(n, n);
        for _ in 0..MOST_SWEEPS {
            let pairs = (0..n).flat_map(|first| (first + 1..n).map(move |second| (first, second)));
            if pairs.filter(|&pair| orthogonalize(&mut columns, &mut rotations, pair)).count() == 0 {
                let mut lengths: Vec<_> = columns.column_iter().map(|column| column.norm()).enumerate().collect();
                lengths.sort_by(|a, b| b.1.total_cmp(&a.1));
                return Ok(Orthogonalized { columns, rotations, scale, lengths });
            }
        }
        Err(Failure::NoConvergence)
    }

    fn values(&self) -> impl Iterator<Item = f64> {
        self.lengths.iter().map(|(_, length)| length * self.scale)
    }
}

/// Turns two columns in their plane until they are orthogonal. Returns false if they already were.
fn orthogonalize<T: Number>(
    columns: &mut DMatrix<T>,
    rotations: &mut DMatrix<T>,
    (first, second): (usize, usize),
) -> bool {
    let (x, y) = (columns.column(first), columns.column(second));
    let (of_x, of_y, product) = (x.norm(), y.norm(), x.dotc(&y));
    let noise = 2.0 * f64::EPSILON * (x.len() as f64).sqrt() * of_x * of_y;
    if of_x.min(of_y) < NEGLIGIBLE || product.modulus() <= noise {
        return false;
    }
    let ratio = (of_y * of_y - of_x * of_x) / (2.0 * product.modulus());
    let tangent = (ratio.abs() + ratio.hypot(1.0)).recip().copysign(ratio);
    let cosine = tangent.hypot(1.0).recip();
    let sine = product.unscale(product.modulus()).scale(cosine * tangent);
    for matrix in [columns, rotations] {
        let rows = matrix.nrows();
        let (before, after) = matrix.as_mut_slice().split_at_mut(second * rows);
        for (x, y) in before[first * rows..][..rows].iter_mut().zip(after) {
            (*x, *y) = (x.scale(cosine) - sine.conjugate() * *y, sine * *x + y.scale(cosine));
        }
    }
    true
}

/// Extends orthonormal columns to this many.
fn completed<T: Number>(known: DMatrix<T>, columns: usize) -> DMatrix<T> {
    let (rows, count) = known.shape();
    if count == columns {
        return known;
    }
    let zeros = |len| vec![T::zero(); len];
    let (mut reflectors, mut factors, mut q) = (zeros(rows * count), zeros(count), zeros(rows * columns));
    let by_rows = known.transpose();
    factor::reflectors(Matrix { elements: by_rows.as_slice(), rows, columns: count }, &mut reflectors, &mut factors);
    factor::reflect(Matrix { elements: &reflectors, rows, columns: count }, &factors, columns, &mut q);
    DMatrix::from_fn(
        rows,
        columns,
        |row, column| if column < count { known[(row, column)] } else { q[row * columns + column] },
    )
}

pub fn singular_values<T: Number>(a: Matrix<T>, out: &mut [T]) -> Result<(), Failure> {
    store(Orthogonalized::new(a)?.values(), out);
    Ok(())
}

pub fn svd<T: Number>(a: Matrix<T>, full: bool, u: &mut [T], values: &mut [T], vh: &mut [T]) -> Result<(), Failure> {
    let found = Orthogonalized::new(a)?;
    store(found.values(), values);
    let Orthogonalized { columns, rotations, lengths, .. } = found;
    let (rows, n) = columns.shape();
    let rank = lengths.iter().filter(|(_, length)| *length >= NEGLIGIBLE).count();
    let directions = DMatrix::from_fn(rows, rank, |row, at| columns[(row, lengths[at].0)].unscale(lengths[at].1));
    let long = completed(directions, if full { rows } else { n });
    let short = DMatrix::from_fn(n, n, |row, at| rotations[(row, lengths[at].0)]);
    let (left, right) = if a.rows < a.columns { (short, long) } else { (long, short) };
    // nalgebra's matrices are column-major, so a transpose holds the rows in order.
    u.copy_from_slice(left.transpose().as_slice());
    vh.copy_from_slice(right.conjugate().as_slice());
    Ok(())
}
