use crate::{Result, Tensor};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Interpolation {
    Nearest,
    Linear,
    Cubic,
}

/// What lies outside an image.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Outside {
    Zeros,
    Border,
    Reflection,
}

#[derive(Clone, Copy)]
pub(crate) struct Sampling {
    pub interpolation: Interpolation,
    pub outside: Outside,
    /// Whether -1 and 1 are the centres of the outer pixels, not their edges.
    pub align_corners: bool,
}

/// Images are float32 or float64, are contiguous or channels-last, and have fewer than 2^31 pixels and at least one.
/// Each result has the layout of its image.
pub(crate) trait ResampleKernels {
    /// Weighted sums of the slices along `dim`. `sources` is int32 and `weights` has the dtype of `x`; both are
    /// contiguous, with a row for each tap and a column for each new slice. A negative source is skipped.
    fn weigh(&self, x: &Tensor, dim: usize, sources: &Tensor, weights: &Tensor) -> Result<Tensor>;

    /// `grid` is contiguous and has the dtype of `x`.
    fn grid_sample(&self, x: &Tensor, grid: &Tensor, sampling: Sampling) -> Result<Tensor>;
}

/// The cubic convolution kernel, whose slope at distance 1 is `slope`.
pub(crate) fn cubic(distance: f64, slope: f64) -> f64 {
    match distance.abs() {
        2.0.. => 0.0,
        x @ 1.0.. => (((x - 5.0) * x + 8.0) * x - 4.0) * slope,
        x => ((slope + 2.0) * x - (slope + 3.0)) * x * x + 1.0,
    }
}
