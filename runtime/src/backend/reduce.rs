use crate::{Result, Tensor};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reduction {
    Sum,
    SumOfSquares,
    Mean,
    Prod,
    Extreme(Extreme),
}

/// NaN is beyond every number, at both ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Extreme {
    Max,
    Min,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scan {
    Sum,
    Prod,
    LogSumExp,
}

/// `x` is int64, float32 or float64, or complex128 for a product or a scan; it has at least one dimension. Results are
/// contiguous and of its dtype, and indices are int64.
pub(crate) trait ReduceKernels {
    /// `sizes` are those of the result. An extreme is never asked of no elements.
    fn reduce(&self, reduction: Reduction, x: &Tensor, dims: &[usize], sizes: &[usize]) -> Result<Tensor>;

    /// Whether [`reduce`](Self::reduce) also takes the extremes of a bool tensor.
    fn reduces_masks(&self) -> bool {
        false
    }

    /// The extremes along `dim`, which is not empty, and the first index of each.
    fn find_extreme(&self, extreme: Extreme, x: &Tensor, dim: usize, sizes: &[usize]) -> Result<(Tensor, Tensor)>;

    /// `x` is contiguous.
    fn scan(&self, scan: Scan, x: &Tensor, dim: usize) -> Result<Tensor>;

    /// The running extremes of a contiguous `x`, and the last index of each.
    fn scan_extreme(&self, extreme: Extreme, x: &Tensor, dim: usize) -> Result<(Tensor, Tensor)>;
}
