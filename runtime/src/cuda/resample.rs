//! Resizing and sampling.

use super::Cuda;
use crate::backend::{ResampleKernels, Sampling};
use crate::{Result, Tensor};

impl ResampleKernels for Cuda {
    fn weigh(&self, x: &Tensor, dim: usize, sources: &Tensor, weights: &Tensor) -> Result<Tensor> {
        self.host.weigh(x, dim, sources, weights)
    }

    fn grid_sample(&self, x: &Tensor, grid: &Tensor, sampling: Sampling) -> Result<Tensor> {
        self.host.grid_sample(x, grid, sampling)
    }
}
