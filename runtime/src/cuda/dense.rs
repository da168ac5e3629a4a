//! Matrix products and convolutions.

use super::Cuda;
use crate::backend::{ConvShape, DenseKernels};
use crate::{Result, Tensor};

impl DenseKernels for Cuda {
    fn matmul(&self, a: &Tensor, b: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
        self.host.matmul(a, b, bias)
    }

    fn convolution(&self, x: &Tensor, weight: &Tensor, bias: Option<&Tensor>, shape: &ConvShape) -> Result<Tensor> {
        self.host.convolution(x, weight, bias, shape)
    }
}
