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

/// Groups of a table's rows.
pub(crate) struct Bags<'a> {
    /// Each is a row of the table.
    pub rows: &'a [i64],
    /// Where each bag starts in `rows`, and where the last one ends. They rise.
    pub bounds: &'a [i64],
    /// A contiguous factor for each of `rows`, of the table's dtype.
    pub scales: Option<&'a Tensor>,
    /// A row that no bag counts.
    pub padding: Option<usize>,
    /// Whether each sum is divided by the size of its bag.
    pub averages: bool,
}

pub(crate) trait IndexKernels {
    /// The contiguous sums of each index times its stride. All the tensors have these `sizes`. It fails if an index is
    /// out of range; a negative one counts from the end if `wrap` is set. The result may be one of the tensors itself.
    fn locate(&self, sizes: &[usize], indices: &[Indices], wrap: bool) -> Result<Tensor>;

    /// The selected elements, with these dense strides.
    fn take(&self, x: &Tensor, selection: &Selection, strides: Dims) -> Result<Tensor>;

    /// Stores in the selected elements, in row-major order. `source` has the selection's sizes and the dtype of
    /// `target`, and does not overlap it.
    fn put(&self, target: &Tensor, selection: &Selection, source: &Tensor, reduction: Combine) -> Result<()>;

    /// The coordinates of the set elements of a contiguous bool tensor, as a row for each.
    fn nonzero(&self, mask: &Tensor) -> Result<Tensor>;

    /// A row for each bag, or None to have that composed of `take` and `put`.
    fn sum_bags(&self, _table: &Tensor, _bags: &Bags) -> Result<Option<Tensor>> {
        Ok(None)
    }
}
