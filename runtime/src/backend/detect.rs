use crate::{Result, Tensor};

/// How a region becomes a grid of bins.
#[derive(Clone, Copy)]
pub(crate) struct Binning {
    /// From the regions' coordinates to pixels.
    pub scale: f64,
    pub bins: [usize; 2],
    /// Whether each bin reads channels of its own.
    pub position_sensitive: bool,
    pub method: BinMethod,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum BinMethod {
    /// The mean of bilinear samples: so many along each side of a bin, or about one for each pixel if that is 0.
    Align { samples: usize, aligned: bool },
    /// The maximum of whole pixels, or their mean if the bins are position-sensitive.
    Pool,
}

/// The tensors of a call are all float32 or all float64. Lists of boxes are contiguous.
pub(crate) trait DetectKernels {
    /// The indices of the boxes that overlap no earlier kept one by more than `threshold`.
    fn suppress_overlaps(&self, boxes: &Tensor, threshold: f64) -> Result<Tensor>;

    /// The boxes are float64, and so is the result.
    fn rotated_overlap(&self, first: &Tensor, second: &Tensor) -> Result<Tensor>;

    /// `x` is channels-last, as the result is. The second result holds the pixel of each maximum, if maxima are taken.
    fn bin_regions(&self, x: &Tensor, regions: &Tensor, binning: Binning) -> Result<(Tensor, Option<Tensor>)>;
}
