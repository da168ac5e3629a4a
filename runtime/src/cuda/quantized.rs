//! Quantized tensors.

use unjit_cpu::pooling::Pooling;
use unjit_cpu::quantized::{self, Affine, Blend, Convolution};

use super::Cuda;
use crate::backend::{ByteArithmetic, QuantizedKernels, Requantization};
use crate::{Result, Tensor};

impl QuantizedKernels for Cuda {
    fn quantize(&self, x: &Tensor, to: Affine) -> Result<Tensor> {
        self.host.quantize(x, to)
    }

    fn dequantize(&self, x: &Tensor, from: Affine) -> Result<Tensor> {
        self.host.dequantize(x, from)
    }

    fn range(&self, x: &Tensor) -> Result<Option<(f32, f32)>> {
        self.host.range(x)
    }

    fn clamp_bytes(&self, x: &Tensor, low: u8, high: u8) -> Result<Tensor> {
        self.host.clamp_bytes(x, low, high)
    }

    fn look_up(&self, x: &Tensor, table: &[u8; 256]) -> Result<Tensor> {
        self.host.look_up(x, table)
    }

    fn combine(&self, op: ByteArithmetic, operands: [(&Tensor, Affine); 2], to: Affine, relu: bool) -> Result<Tensor> {
        self.host.combine(op, operands, to, relu)
    }

    fn convolve_bytes(
        &self,
        x: (&Tensor, Affine),
        weights: &Convolution,
        sizes: &[usize],
        to: Requantization,
    ) -> Result<Tensor> {
        self.host.convolve_bytes(x, weights, sizes, to)
    }

    fn resize_bytes(&self, x: (&Tensor, Affine), blends: [&[Blend]; 2], fused: bool) -> Result<Tensor> {
        self.host.resize_bytes(x, blends, fused)
    }

    fn pool_bytes(
        &self,
        x: (&Tensor, Affine),
        pooling: &Pooling,
        reduction: quantized::Reduction,
        sizes: &[usize],
    ) -> Result<Tensor> {
        self.host.pool_bytes(x, pooling, reduction, sizes)
    }
}
