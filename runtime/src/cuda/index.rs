//! Gathers and scatters.

use super::Cuda;
use crate::backend::{Combine, IndexKernels, Indices, Selection};
use crate::{Dims, Result, Tensor};

impl IndexKernels for Cuda {
    fn locate(&self, sizes: &[usize], indices: &[Indices], wrap: bool) -> Result<Tensor> {
        self.host.locate(sizes, indices, wrap)
    }

    fn take(&self, x: &Tensor, selection: &Selection, strides: Dims) -> Result<Tensor> {
        self.host.take(x, selection, strides)
    }

    fn put(&self, target: &Tensor, selection: &Selection, source: &Tensor, reduction: Combine) -> Result<()> {
        self.host.put(target, selection, source, reduction)
    }

    fn nonzero(&self, mask: &Tensor) -> Result<Tensor> {
        self.host.nonzero(mask)
    }
}
