use unjit_kernels::pooling::Pooling;
use unjit_kernels::quantized::{self, Affine, Blend, Geometry};

use super::Prepared;
use crate::{Result, Tensor};

/// A quantized layer's weights, and what each back end has made of them at its first use.
pub(crate) struct ByteFilters {
    pub geometry: Geometry,
    /// Contiguous, in PyTorch's order.
    pub weights: Tensor,
    /// These have an element for each output channel.
    pub scales: Vec<f32>,
    pub zero_points: Vec<i8>,
    pub bias: Vec<f32>,
    pub prepared: Prepared,
}

/// What a quantized convolution or linear layer gives: bytes, which a ReLU may hold at the zero point, or floats.
#[derive(Clone, Copy)]
pub(crate) struct Requantization {
    pub affine: Option<Affine>,
    pub relu: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ByteArithmetic {
    Add,
    Mul,
}

/// These take dense tensors of bytes, and return uint8 or float32 ones in the same layout.
pub(crate) trait QuantizedKernels {
    fn quantize(&self, x: &Tensor, to: Affine) -> Result<Tensor>;

    fn dequantize(&self, x: &Tensor, from: Affine) -> Result<Tensor>;

    /// The least and the greatest of zero and the floats, or None if one is NaN.
    fn range(&self, x: &Tensor) -> Result<Option<(f32, f32)>>;

    fn clamp_bytes(&self, x: &Tensor, low: u8, high: u8) -> Result<Tensor>;

    fn look_up(&self, x: &Tensor, table: &[u8; 256]) -> Result<Tensor>;

    /// The second operand has the layout of the first, or of a stretch of it that repeats.
    fn combine(&self, op: ByteArithmetic, operands: [(&Tensor, Affine); 2], to: Affine, relu: bool) -> Result<Tensor>;

    /// The result, which has these sizes, is a channels-last batch. The input is any dense one.
    fn convolve_bytes(
        &self,
        x: (&Tensor, Affine),
        filters: &ByteFilters,
        sizes: &[usize],
        to: Requantization,
    ) -> Result<Tensor>;

    /// The input and the result are channels-last batches of images.
    fn resize_bytes(&self, x: (&Tensor, Affine), blends: [&[Blend]; 2], fused: bool) -> Result<Tensor>;

    /// The input and the result are channels-last batches.
    fn pool_bytes(
        &self,
        x: (&Tensor, Affine),
        pooling: &Pooling,
        reduction: quantized::Reduction,
        sizes: &[usize],
    ) -> Result<Tensor>;
}
