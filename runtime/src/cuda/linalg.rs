//! Matrix decompositions, which run on the host.

use unjit_linalg::Routine;

use super::Cuda;
use crate::backend::LinalgKernels;
use crate::{Result, Tensor};

impl LinalgKernels for Cuda {
    fn decompose(&self, routine: Routine, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        self.host.decompose(routine, inputs)
    }
}
