//! Hands quantized tensors to the int8 kernels.

use unjit_kernels::pooling::Pooling;
use unjit_kernels::quantized::{self as kernels, Affine, Blend, Convolution, Filters, Images, Output, Reduction};

use super::Cpu;
use crate::backend::{ByteArithmetic, ByteFilters, CopyKernels, QuantizedKernels, Requantization};
use crate::{Buffer, Dims, Element, Result, Tensor, channels_last_strides};

fn filled<T: Element>(sizes: &[usize], strides: Dims, fill: impl FnOnce(&mut [T])) -> Result<Tensor> {
    let mut buffer = Buffer::<T>::new(sizes)?;
    if !buffer.is_empty() {
        fill(&mut buffer);
    }
    Tensor::from_buffer(buffer, T::DTYPE, sizes, strides)
}

fn filled_like<T: Element>(x: &Tensor, fill: impl FnOnce(&mut [T])) -> Result<Tensor> {
    filled(x.sizes(), Dims::from_slice(x.strides()), fill)
}

/// Puts ones before the spatial sizes of a batch.
fn three_axes(sizes: &[usize]) -> [usize; 3] {
    let mut axes = [1; 3];
    axes[5 - sizes.len()..].copy_from_slice(&sizes[2..]);
    axes
}

fn images((x, affine): (&Tensor, Affine)) -> Result<Images<'_>> {
    Ok(Images { data: x.raw()?, batch: x.sizes()[0], sizes: three_axes(x.sizes()), channels: x.sizes()[1], affine })
}

fn channels_last(host: &Cpu, x: &Tensor) -> Result<Tensor> {
    if x.is_channels_last() {
        return Ok(x.clone());
    }
    let (sizes, strides, bytes) = (x.sizes(), channels_last_strides(x.sizes()), x.raw()?);
    // A model's first layer, where the general copy would take as long as the convolution.
    if x.is_contiguous() && sizes[1] == 3 {
        return filled(sizes, strides, |out| kernels::interleave_colours(bytes, sizes[2..].iter().product(), out));
    }
    let copy = host.empty(x.dtype().stored(), sizes, strides)?;
    host.copy(&copy, x)?;
    Ok(copy)
}

impl QuantizedKernels for Cpu {
    fn quantize(&self, x: &Tensor, to: Affine) -> Result<Tensor> {
        let reals = x.elements()?;
        filled_like(x, |out| kernels::quantize(self.threads, reals, to, out))
    }

    fn dequantize(&self, x: &Tensor, from: Affine) -> Result<Tensor> {
        let bytes = x.raw()?;
        filled_like(x, |out| kernels::dequantize(self.threads, bytes, from, out))
    }

    fn range(&self, x: &Tensor) -> Result<Option<(f32, f32)>> {
        Ok(kernels::range(self.threads, x.elements()?))
    }

    fn clamp_bytes(&self, x: &Tensor, low: u8, high: u8) -> Result<Tensor> {
        let bytes = x.raw()?;
        filled_like(x, |out| kernels::clamp(self.threads, bytes, low, high, out))
    }

    fn look_up(&self, x: &Tensor, table: &[u8; 256]) -> Result<Tensor> {
        let bytes = x.raw()?;
        filled_like(x, |out| kernels::look_up(self.threads, bytes, table, out))
    }

    fn combine(&self, op: ByteArithmetic, [a, b]: [(&Tensor, Affine); 2], to: Affine, relu: bool) -> Result<Tensor> {
        let operands = [(a.0.raw()?, a.1), (b.0.raw()?, b.1)];
        let kernel = if op == ByteArithmetic::Add { kernels::add } else { kernels::multiply };
        filled_like(a.0, |out| kernel(self.threads, operands, to, relu, out))
    }

    fn convolve_bytes(
        &self,
        x: (&Tensor, Affine),
        filters: &ByteFilters,
        sizes: &[usize],
        to: Requantization,
    ) -> Result<Tensor> {
        let ByteFilters { geometry, scales, zero_points, bias, .. } = filters;
        let plain = Filters { weights: filters.weights.elements()?, scales, zero_points, bias };
        let weights = filters.prepared.get_or_make(|| Ok(Convolution::new(*geometry, plain)))?;
        let bytes = channels_last(self, x.0)?;
        let (x, strides) = (images((&bytes, x.1))?, channels_last_strides(sizes));
        let run = |output: Output| weights.run(self.threads, x, three_axes(sizes), output);
        match to.affine {
            Some(affine) => filled(sizes, strides, |data| run(Output::Quantized { data, affine, relu: to.relu })),
            None => filled(sizes, strides, |data| run(Output::Real(data))),
        }
    }

    fn resize_bytes(&self, x: (&Tensor, Affine), blends: [&[Blend]; 2], fused: bool) -> Result<Tensor> {
        let x = images(x)?;
        let sizes = [x.batch, x.channels, blends[0].len(), blends[1].len()];
        filled(&sizes, channels_last_strides(&sizes), |out| kernels::bilinear(self.threads, x, blends, fused, out))
    }

    fn pool_bytes(
        &self,
        x: (&Tensor, Affine),
        pooling: &Pooling,
        reduction: Reduction,
        sizes: &[usize],
    ) -> Result<Tensor> {
        let x = images(x)?;
        filled(sizes, channels_last_strides(sizes), |out| kernels::pool(self.threads, x, pooling, reduction, out))
    }
}
