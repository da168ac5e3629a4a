use crate::backend::ConvShape;
use crate::{Result, Tensor};

/// The tensors of a call share a dtype, which is not bool, and may have any strides.
pub(crate) trait DenseKernels {
    /// The contiguous product of two batches of matrices, which have the same leading sizes. `bias` has an element for
    /// each column.
    fn matmul(&self, a: &Tensor, b: &Tensor, bias: Option<&Tensor>) -> Result<Tensor>;

    /// `x` has a batch dimension. The result is channels-last, or else has the strides that PyTorch would give it.
    fn convolution(&self, x: &Tensor, weight: &Tensor, bias: Option<&Tensor>, shape: &ConvShape) -> Result<Tensor>;
}
