//! The singular value decomposition.

use crate::spectrum::{scaled, store};
use crate::{Failure, Matrix, Number, view_mut};

pub fn singular_values<T: Number>(a: Matrix<T>, out: &mut [T]) -> Result<(), Failure> {
    let (matrix, scale) = scaled(a.view().to_owned())?;
    store(matrix.singular_values().or(Err(Failure::NoConvergence))?, scale, out);
    Ok(())
}

pub fn svd<T: Number>(a: Matrix<T>, full: bool, u: &mut [T], values: &mut [T], vh: &mut [T]) -> Result<(), Failure> {
    if values.is_empty() {
        for (square, side) in [(u, a.rows), (vh, a.columns)] {
            square.iter_mut().enumerate().for_each(|(at, out)| *out = T::whole((at % (side + 1) == 0).into()));
        }
        return Ok(());
    }
    let (matrix, scale) = scaled(a.view().to_owned())?;
    let found = if full { matrix.svd() } else { matrix.thin_svd() }.or(Err(Failure::NoConvergence))?;
    store(found.S().column_vector().iter().map(|value| value.complex().re), scale, values);
    view_mut(u, found.U().ncols()).copy_from(found.U());
    view_mut(vh, a.columns).copy_from(found.V().adjoint());
    Ok(())
}
