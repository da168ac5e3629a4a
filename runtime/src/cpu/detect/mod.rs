//! Kernels on boxes.

mod overlap;
mod regions;

use unjit_graph::DType;

use super::Cpu;
use crate::backend::{Binning, DetectKernels};
use crate::{Buffer, Result, Tensor};

/// Pairs of rotated boxes that are worth a thread of their own.
const GRAIN: usize = 512;

impl DetectKernels for Cpu {
    fn suppress_overlaps(&self, boxes: &Tensor, threshold: f64) -> Result<Tensor> {
        let kept = match boxes.dtype() {
            DType::F32 => overlap::suppress(boxes.elements::<f32>()?.as_chunks().0, threshold),
            _ => overlap::suppress(boxes.elements::<f64>()?.as_chunks().0, threshold),
        };
        Tensor::from_slice(&kept, &[kept.len()])
    }

    fn rotated_overlap(&self, first: &Tensor, second: &Tensor) -> Result<Tensor> {
        let (first, second) = (first.elements::<f64>()?.as_chunks().0, second.elements::<f64>()?.as_chunks().0);
        let sizes = [first.len(), second.len()];
        let mut out = Buffer::<f64>::new(&sizes)?;
        self.threads.for_rows(&mut out, 1, GRAIN, |start, out| {
            for (at, slot) in (start..).zip(out) {
                *slot = overlap::rotated(first[at / sizes[1]], second[at % sizes[1]]);
            }
        });
        Tensor::new(out, &sizes)
    }

    fn bin_regions(&self, x: &Tensor, regions: &Tensor, binning: Binning) -> Result<(Tensor, Option<Tensor>)> {
        let kernel = if x.dtype() == DType::F32 { regions::bin::<f32> } else { regions::bin::<f64> };
        kernel(self.threads, x, regions, binning)
    }
}
