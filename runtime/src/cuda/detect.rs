//! Boxes and regions.

use unjit_graph::DType;

use super::launch::{Out, items};
use super::source::Source;
use super::{Cuda, real_variant};
use crate::backend::{Binning, DetectKernels, IndexKernels};
use crate::{Result, Tensor};

pub(super) static SUPPRESS: Source = Source {
    name: "suppress",
    files: &[include_str!("kernels/suppress.cu")],
    variants: &["Real=float", "Real=double"],
};

const WARP: usize = 32;
/// As in `kernels/suppress.cu`.
const BAND: usize = WARP * WARP;

impl DetectKernels for Cuda {
    fn suppress_overlaps(&self, boxes: &Tensor, threshold: f64) -> Result<Tensor> {
        let (count, kernel) = (boxes.size(0)?, |name| self.kernel(&SUPPRESS, real_variant(boxes.dtype()), name));
        let (alive, victims) =
            (self.output(DType::Bool, &[count])?, self.output(DType::I32, &[count.min(BAND), WARP])?);
        for first in (0..count).step_by(BAND) {
            let (len, later) = (BAND.min(count - first), (count - first).saturating_sub(BAND));
            self.launch(
                kernel("compare_band")?,
                items(len * WARP),
                &[&Out(&victims), boxes, &threshold, &first, &len],
            )?;
            self.launch(kernel("settle_band")?, items(WARP), &[&Out(&alive), &victims, &first, &len])?;
            self.launch(kernel("strike_later")?, items(later), &[&Out(&alive), boxes, &threshold, &first, &later])?;
        }
        self.nonzero(&alive)?.select(1, 0)
    }

    fn rotated_overlap(&self, first: &Tensor, second: &Tensor) -> Result<Tensor> {
        self.host.rotated_overlap(first, second)
    }

    fn bin_regions(&self, x: &Tensor, regions: &Tensor, binning: Binning) -> Result<(Tensor, Option<Tensor>)> {
        self.host.bin_regions(x, regions, binning)
    }
}
