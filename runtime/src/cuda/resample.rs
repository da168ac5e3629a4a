//! Resizing and grid sampling.

use super::launch::{Out, items};
use super::source::Source;
use super::{Cuda, real_variant};
use crate::backend::{ResampleKernels, Sampling};
use crate::{Dims, Result, Tensor, resized, strides_for};

pub(super) static RESAMPLE: Source = Source {
    name: "resample",
    files: &[include_str!("kernels/resample.cu")],
    variants: &["Real=float", "Real=double"],
};

impl ResampleKernels for Cuda {
    fn weigh(&self, x: &Tensor, dim: usize, sources: &Tensor, weights: &Tensor) -> Result<Tensor> {
        let (taps, size, outputs) = (sources.size(0)?, x.sizes()[dim], sources.size(1)?);
        let out = self.image_like(x, &resized(x, dim, outputs))?;
        let inner = x.sizes()[dim + 1..].iter().product::<usize>() * if x.is_contiguous() { 1 } else { x.sizes()[1] };
        let (kernel, count) = (self.kernel(&RESAMPLE, real_variant(x.dtype()), "weigh")?, out.numel());
        self.launch(kernel, items(count), &[&Out(&out), x, sources, weights, &taps, &size, &outputs, &inner, &count])?;
        Ok(out)
    }

    fn grid_sample(&self, x: &Tensor, grid: &Tensor, sampling: Sampling) -> Result<Tensor> {
        let (rank, points) = (x.rank() - 2, &grid.sizes()[1..grid.rank() - 1]);
        let out = self.image_like(x, &x.sizes()[..2].iter().chain(points).copied().collect::<Dims>())?;
        let (channels_last, depth) = (usize::from(!x.is_contiguous()), if rank == 3 { x.size(2)? } else { 1 });
        let images = [rank, x.size(1)?, channels_last, points.iter().product(), x.size(-1)?, x.size(-2)?, depth];
        let sampling = [sampling.interpolation as usize, sampling.outside as usize, sampling.align_corners.into()];
        let (kernel, count) = (self.kernel(&RESAMPLE, real_variant(x.dtype()), "grid_sample")?, out.numel());
        self.launch(kernel, items(count), &[&Out(&out), x, grid, &images, &sampling, &count])?;
        Ok(out)
    }
}

impl Cuda {
    fn image_like(&self, x: &Tensor, sizes: &[usize]) -> Result<Tensor> {
        self.output_with(x.dtype(), sizes, strides_for(sizes, !x.is_contiguous())?)
    }
}
