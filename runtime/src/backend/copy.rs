use unjit_graph::DType;

use crate::{Dims, Result, Tensor};

pub(crate) trait CopyKernels {
    /// A tensor with dense strides whose elements are arbitrary until they are written.
    fn empty(&self, dtype: DType, sizes: &[usize], strides: Dims) -> Result<Tensor>;

    /// Stores `source`, converted, in `target`. They have the same sizes, and do not overlap; `target` repeats no element.
    fn copy(&self, target: &Tensor, source: &Tensor) -> Result<()>;
}
