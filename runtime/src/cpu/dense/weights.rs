//! The packed float32 weights of a plain or a transposed convolution.

use unjit_kernels::Threads;
use unjit_kernels::conv::{Filter, TransposedFilter};
use unjit_kernels::gemm::Epilogue;

use super::{Cpu, pixels};
use crate::backend::ConvShape;
use crate::{Buffer, Result, Tensor};

pub(crate) enum ConvWeights {
    Plain(Filter),
    Transposed(TransposedFilter),
}

impl ConvWeights {
    /// `weight` is contiguous and has elements. Each output channel is multiplied by its entry in `scales`.
    pub fn new(
        threads: Threads,
        weight: &Tensor,
        groups: usize,
        transposed: bool,
        scales: Option<&[f32]>,
    ) -> Result<Self> {
        let (elements, sizes) = (weight.elements()?, weight.sizes());
        let sizes = [sizes[0], sizes[1], sizes[2..].iter().product()];
        Ok(if transposed {
            Self::Transposed(TransposedFilter::new(threads, elements, sizes, groups, scales))
        } else {
            Self::Plain(Filter::new(threads, elements, sizes, groups, scales))
        })
    }

    /// `x` comes from [`Cpu::as_pixels`]. The output's pixels start `stride` apart.
    pub fn convolve(
        &self,
        cpu: &Cpu,
        x: &Tensor,
        shape: &ConvShape,
        out: &mut [f32],
        stride: usize,
        epilogue: &Epilogue,
    ) -> Result<()> {
        let input = pixels(x).ok_or_else(|| invalid!("{x:?} is not a channels-last image"))?;
        match self {
            Self::Plain(filter) => filter.convolve(cpu.threads, &shape.window, input, out, stride, epilogue),
            Self::Transposed(filter) => {
                let mut products = Buffer::new(&[input.rows(), shape.window.taps(), shape.sizes[1]])?;
                filter.convolve(cpu.threads, &shape.window, input, &mut products, out, stride, epilogue);
            }
        }
        Ok(())
    }
}
