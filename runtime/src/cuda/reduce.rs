//! Reductions and scans.

use super::Cuda;
use crate::backend::{Extreme, ReduceKernels, Reduction, Scan};
use crate::{Result, Tensor};

impl ReduceKernels for Cuda {
    fn reduce(&self, reduction: Reduction, x: &Tensor, dims: &[usize], sizes: &[usize]) -> Result<Tensor> {
        self.host.reduce(reduction, x, dims, sizes)
    }

    fn find_extreme(&self, extreme: Extreme, x: &Tensor, dim: usize, sizes: &[usize]) -> Result<(Tensor, Tensor)> {
        self.host.find_extreme(extreme, x, dim, sizes)
    }

    fn scan(&self, scan: Scan, x: &Tensor, dim: usize) -> Result<Tensor> {
        self.host.scan(scan, x, dim)
    }

    fn scan_extreme(&self, extreme: Extreme, x: &Tensor, dim: usize) -> Result<(Tensor, Tensor)> {
        self.host.scan_extreme(extreme, x, dim)
    }
}
