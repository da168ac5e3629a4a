//! Boxes and regions.

use super::Cuda;
use crate::backend::{Binning, DetectKernels};
use crate::{Result, Tensor};

impl DetectKernels for Cuda {
    fn suppress_overlaps(&self, boxes: &Tensor, threshold: f64) -> Result<Tensor> {
        self.host.suppress_overlaps(boxes, threshold)
    }

    fn rotated_overlap(&self, first: &Tensor, second: &Tensor) -> Result<Tensor> {
        self.host.rotated_overlap(first, second)
    }

    fn bin_regions(&self, x: &Tensor, regions: &Tensor, binning: Binning) -> Result<(Tensor, Option<Tensor>)> {
        self.host.bin_regions(x, regions, binning)
    }
}
