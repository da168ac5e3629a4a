//! Softmax and the norms.

use unjit_cpu::softmax::Softmax;

use super::Cuda;
use crate::backend::{Affine, NormKernels};
use crate::{Result, Tensor};

impl NormKernels for Cuda {
    fn softmax(&self, kind: Softmax, x: &Tensor, dim: usize) -> Result<Tensor> {
        self.host.softmax(kind, x, dim)
    }

    fn layer_norm(&self, x: &Tensor, len: usize, centered: bool, affine: &Affine) -> Result<Tensor> {
        self.host.layer_norm(x, len, centered, affine)
    }

    fn group_norm(&self, x: &Tensor, groups: usize, affine: &Affine) -> Result<Tensor> {
        self.host.group_norm(x, groups, affine)
    }
}
