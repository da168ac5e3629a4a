//! Fourier transforms, filters and window functions.

mod fft;
mod filter;
mod istft;
pub(crate) mod stft;
mod windows;

use fft::Domains;
use unjit_graph::DType;
use unjit_graph::ops::SpectralOp;

use super::{Args, Fact, Family, Input};
use crate::{Context, Dims, Result, Tensor, Value, default_dtype};

impl Family for SpectralOp {
    fn run(self, cx: &Context, args: Args) -> Result<Value> {
        match self {
            SpectralOp::Fft => fft::transform(cx, Domains::Complex, args).map(Into::into),
            SpectralOp::RealFft => fft::transform(cx, Domains::FromReal, args).map(Into::into),
            SpectralOp::HermitianFft => fft::transform(cx, Domains::ToReal, args).map(Into::into),
            SpectralOp::FftShift => args.call(cx, fft::shift),
            SpectralOp::FftFrequencies => args.call(cx, windows::frequencies),
            SpectralOp::Stft => stft::stft(cx, args).map(Into::into),
            SpectralOp::Istft => istft::istft(cx, args).map(Into::into),
            SpectralOp::RecursiveFilter => args.call(cx, filter::recursive),
            SpectralOp::CosineWindow => args.call(cx, windows::cosine),
            SpectralOp::TriangleWindow => args.call(cx, windows::triangle),
            SpectralOp::KaiserWindow => args.call(cx, windows::kaiser),
        }
    }

    fn fact(self, inputs: &[Input]) -> Fact {
        if self == SpectralOp::Stft { stft::fact(inputs).unwrap_or_default() } else { Fact::Unknown }
    }
}

/// The dtype that a transform computes in.
fn precision(dtype: DType) -> Result<DType> {
    ensure!(
        !matches!(dtype, DType::F16 | DType::BF16),
        "Fourier transforms do not take {dtype}; convert it to float32"
    );
    Ok(if dtype.is_float() || dtype.is_complex() { dtype } else { default_dtype() })
}

/// `len` elements along `dim`: `before` zeros, then as much of `x` as fits, then zeros.
fn fit(cx: &Context, x: &Tensor, dim: usize, before: usize, len: usize) -> Result<Tensor> {
    let size = x.sizes()[dim];
    if before == 0 && len <= size {
        return x.narrow(dim, 0, len);
    }
    let mut sizes = Dims::from_slice(x.sizes());
    sizes[dim] = len;
    let result = cx.full(&sizes, 0, x.dtype())?;
    cx.write(&result.narrow(dim, before, size)?, x)?;
    Ok(result)
}
