use unjit_linalg::Routine;

use crate::{Result, Tensor};

pub(crate) trait LinalgKernels {
    /// Runs the routine on each matrix of a batch. The inputs are contiguous, all float64 or all complex128, and have
    /// the same batch; the outputs are the same in all three.
    fn decompose(&self, routine: Routine, inputs: &[Tensor]) -> Result<Vec<Tensor>>;
}
