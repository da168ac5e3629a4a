//! Pooling.

use unjit_cpu::pooling::{Pooling, Reduction};

use super::Cuda;
use crate::backend::PoolKernels;
use crate::{Result, Tensor};

impl PoolKernels for Cuda {
    fn pool(&self, x: &Tensor, pooling: &Pooling, reduction: Reduction, sizes: &[usize]) -> Result<Tensor> {
        self.host.pool(x, pooling, reduction, sizes)
    }

    fn max_pool_with_indices(&self, x: &Tensor, pooling: &Pooling, sizes: &[usize]) -> Result<(Tensor, Tensor)> {
        self.host.max_pool_with_indices(x, pooling, sizes)
    }
}
