//! What products and convolutions take, on unjit's kernels and on NVIDIA's.

use super::launch::{Argument, Out};
use crate::Tensor;
use crate::backend::Activation;

pub(super) const ACTIVATION: &str = include_str!("kernels/activation.cu");
pub(super) const PLAIN_LAYER: &str = include_str!("kernels/plain_layer.cu");

/// `activation(product(input, weight) + bias + residual)`. The tensors share a dtype.
#[derive(Clone, Copy)]
pub(super) struct Operands<'a> {
    pub input: &'a Tensor,
    pub weight: &'a Tensor,
    /// Contiguous, with an element for each column or channel.
    pub bias: Option<&'a Tensor>,
    /// Laid out as the result is.
    pub residual: Option<&'a Tensor>,
    /// Only for float32 and the narrower floats.
    pub activation: Option<Activation>,
}

impl<'a> Operands<'a> {
    pub fn plain(input: &'a Tensor, weight: &'a Tensor, bias: Option<&'a Tensor>) -> Self {
        Operands { input, weight, bias, residual: None, activation: None }
    }

    /// The `Layer` of `kernels/plain_layer.cu`.
    pub fn layer(self, result: &'a Tensor) -> impl Argument {
        ((Out(result), self.bias), (self.residual, activation_argument(self.activation)))
    }
}

/// The `Activation` of `kernels/activation.cu`.
pub(super) fn activation_argument(activation: Option<Activation>) -> [usize; 2] {
    let (kind, low, high) = match activation {
        None => (0, 0.0, 0.0),
        Some(Activation::Clamp(low, high)) => (1, low, high),
        Some(Activation::LeakyRelu(slope)) => (2, slope, 0.0),
        Some(Activation::Sigmoid) => (3, 0.0, 0.0),
        Some(Activation::Tanh) => (4, 0.0, 0.0),
        Some(Activation::Silu) => (5, 0.0, 0.0),
        Some(Activation::Gelu) => (6, 0.0, 0.0),
        Some(Activation::GeluTanh) => (7, 0.0, 0.0),
        Some(Activation::Hardsigmoid) => (8, 0.0, 0.0),
        Some(Activation::Hardswish) => (9, 0.0, 0.0),
    };
    [kind, bytemuck::cast([low as f32, high as f32])]
}
