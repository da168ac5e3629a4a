use unjit_kernels::pooling::{Pooling, Reduction};

use crate::{Result, Tensor};

/// `x` is a real tensor with a batch dimension. `sizes` are the result's, and it has elements.
pub(crate) trait PoolKernels {
    /// The result is dense, in any order of dimensions.
    fn pool(&self, x: &Tensor, pooling: &Pooling, reduction: Reduction, sizes: &[usize]) -> Result<Tensor>;

    /// Each window's first largest element, or its last NaN, and that element's index in its channel.
    fn max_pool_with_indices(&self, x: &Tensor, pooling: &Pooling, sizes: &[usize]) -> Result<(Tensor, Tensor)>;
}
