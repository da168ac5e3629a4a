//! Boxes and regions.

use unjit_graph::DType;

use super::launch::{Out, items};
use super::source::Source;
use super::{Cuda, real_variant};
use crate::backend::{BinMethod, Binning, DetectKernels, IndexKernels};
use crate::{Result, Tensor, channels_last_strides};

pub(super) static SUPPRESS: Source = Source {
    name: "suppress",
    files: &[include_str!("kernels/suppress.cu")],
    variants: &["Real=float", "Real=double"],
};

pub(super) static ALIGN: Source =
    Source { name: "align", files: &[include_str!("kernels/align.cu")], variants: SUPPRESS.variants };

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
        let (BinMethod::Align { samples, aligned }, &[images @ (1..), channels, height @ (1..), width @ (1..)]) =
            (binning.method, x.sizes())
        else {
            return self.host.bin_regions(x, regions, binning);
        };
        let Binning { scale, bins: [rows, columns], position_sensitive, .. } = binning;
        let depth = if position_sensitive { channels / (rows * columns) } else { channels };
        let sizes = [regions.size(0)?, depth, rows, columns];
        let (result, fault) = (self.output_with(x.dtype(), &sizes, channels_last_strides(&sizes))?, self.fault_word()?);
        let counts = [images, channels, height, width, depth, rows, columns, samples];
        let binning = ((counts, [aligned, position_sensitive].map(usize::from)), scale);
        let (kernel, count) = (self.kernel(&ALIGN, real_variant(x.dtype()), "align_regions")?, result.numel());
        self.launch(kernel, items(count), &[&Out(&result), &Out(&fault), x, regions, &binning, &count])?;
        Ok((result, None))
    }
}
