//! Kernels for 8-bit quantized data, with the roundings of PyTorch's FBGEMM engine.
//!
//! Activations are unsigned bytes in channels-last order, and weights are signed bytes.

mod affine;
mod bilinear;
mod convolution;
mod depthwise;
mod elementwise;
mod frame;
mod gemm;
mod lanes;
mod pooling;
mod requantize;
#[cfg(test)]
mod tests;
mod tile;

pub use affine::Affine;
pub use bilinear::{Blend, bilinear};
pub use convolution::{Axis, Convolution, Filters, Geometry};
pub use elementwise::{add, clamp, dequantize, interleave_colours, look_up, multiply, quantize, range};
pub use pooling::{Reduction, pool};
pub use requantize::Output;

/// A batch of channels-last images with three spatial axes. One that has fewer gives the first ones size 1.
#[derive(Clone, Copy)]
pub struct Images<'a> {
    pub data: &'a [u8],
    pub batch: usize,
    pub sizes: [usize; 3],
    pub channels: usize,
    pub affine: Affine,
}

impl Images<'_> {
    /// The zero point as it is stored.
    fn zero(&self) -> u8 {
        self.affine.zero_point as u8
    }
}
