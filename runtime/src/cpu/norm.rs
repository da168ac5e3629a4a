use unjit_kernels::norm::{GroupNorm, LayerNorm};
use unjit_kernels::softmax::Softmax;

use super::Cpu;
use crate::backend::{Affine, NormKernels};
use crate::{Buffer, Result, Tensor};

/// A tensor with the dense layout of `x`, whose elements `kernel` makes from those of `x`.
fn transformed(x: &Tensor, kernel: impl FnOnce(&[f32], &mut [f32])) -> Result<Tensor> {
    let mut output = Buffer::new(x.sizes())?;
    kernel(x.elements()?, &mut output);
    if x.is_contiguous() {
        return Tensor::new(output, x.sizes());
    }
    Tensor::from_buffer(output, x.dtype(), x.sizes(), x.strides().into())
}

fn elements(parameter: &Option<Tensor>) -> Result<Option<&[f32]>> {
    parameter.as_ref().map(Tensor::elements).transpose()
}

impl NormKernels for Cpu {
    fn softmax(&self, kind: Softmax, x: &Tensor, dim: usize) -> Result<Tensor> {
        let (len, inner) = (x.sizes()[dim], x.sizes()[dim + 1..].iter().product());
        transformed(x, |input, output| kind.apply(self.threads, input, len, inner, output))
    }

    fn layer_norm(&self, x: &Tensor, len: usize, centered: bool, affine: &Affine) -> Result<Tensor> {
        let (weight, bias) = (elements(&affine.weight)?, elements(&affine.bias)?);
        let norm = LayerNorm { len, weight, bias, epsilon: affine.eps as f32, centered };
        transformed(x, |input, output| norm.apply(self.threads, input, None, output))
    }

    fn group_norm(&self, x: &Tensor, groups: usize, affine: &Affine) -> Result<Tensor> {
        let norm = GroupNorm {
            channels: x.sizes()[1],
            groups,
            positions: x.sizes()[2..].iter().product(),
            channels_last: !x.is_contiguous(),
            weight: elements(&affine.weight)?,
            bias: elements(&affine.bias)?,
            epsilon: affine.eps as f32,
        };
        transformed(x, |input, output| norm.apply(self.threads, input, output))
    }
}
