//! Sorting and searching.

use super::Cuda;
use crate::backend::SortKernels;
use crate::{Result, Tensor};

impl SortKernels for Cuda {
    fn argsort(&self, x: &Tensor, count: usize, descending: bool) -> Result<Tensor> {
        self.host.argsort(x, count, descending)
    }

    fn search(&self, sorted: &Tensor, values: &Tensor, right: bool) -> Result<Tensor> {
        self.host.search(sorted, values, right)
    }
}
