use crate::{Dims, Result, Tensor};

/// Some elements of a tensor, arranged in `sizes`. The one at a position lies, counting from the tensor's first, at the
/// sum of the position times `strides` and the entry of `offsets` there. Every such place is inside the tensor.
pub(crate) struct Selection {
    pub sizes: Dims,
    pub strides: Dims,
    /// An int64 tensor, which `offset_strides` broadcast to `sizes`.
    pub offsets: Tensor,
    pub offset_strides: Dims,
}

/// An int64 tensor of indices along one dimension of another tensor.
pub(crate) struct Indices {
    pub indices: Tensor,
    pub size: usize,
    pub stride: usize,
}

/// How a stored element combines with the one that it finds. NaN wins.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Combine {
    Replace,
    Sum,
    Product,
    Max,
    Min,
}

pub(crate) trait IndexKernels {
    /// The contiguous sums of each index times its stride. All the tensors have these `sizes`. It fails if an index is
    /// out of range; a negative one counts from the end if `wrap` is set.
    fn locate(&self, sizes: &[usize], indices: &[Indices], wrap: bool) -> Result<Tensor>;

    /// The selected elements, with these dense strides.
    fn take(&self, x: &Tensor, selection: &Selection, strides: Dims) -> Result<Tensor>;

    /// Stores in the selected elements, in row-major order. `source` has the selection's sizes and the dtype of
    /// `target`, and does not overlap it.
    fn put(&self, target: &Tensor, selection: &Selection, source: &Tensor, reduction: Combine) -> Result<()>;

    /// The coordinates of the set elements of a contiguous bool tensor, as a row for each.
    fn nonzero(&self, mask: &Tensor) -> Result<Tensor>;
}
