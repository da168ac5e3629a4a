use unjit_kernels::softmax::Softmax;

use crate::{Result, Tensor};

/// What follows a norm's standardization, and what keeps that from dividing by zero. The tensors are contiguous.
pub(crate) struct Affine {
    pub weight: Option<Tensor>,
    pub bias: Option<Tensor>,
    pub eps: f64,
}

/// All tensors are float32, and none is empty.
pub(crate) trait NormKernels {
    /// `x` is contiguous.
    fn softmax(&self, kind: Softmax, x: &Tensor, dim: usize) -> Result<Tensor>;

    /// Normalizes runs of `len` elements of `x`, which is contiguous: about their mean if `centered`, or else zero.
    fn layer_norm(&self, x: &Tensor, len: usize, centered: bool, affine: &Affine) -> Result<Tensor>;

    /// `x` is contiguous or channels-last, and the result is alike.
    fn group_norm(&self, x: &Tensor, groups: usize, affine: &Affine) -> Result<Tensor>;
}
