//! A product with constant weights, and the elementwise ops after it.

use std::fmt;
use std::ops::RangeInclusive;

use unjit_graph::DType;

use super::{ConvSettings, ConvShape};
use crate::Tensor;

/// `activation(product(x) * scale + bias + residual)`, in any float dtype. Its arguments are `x` and, if it has one, the
/// residual.
#[derive(Clone)]
pub(crate) struct Layer {
    pub product: Product,
    /// It has elements, and the dtype that `x` must have.
    pub weight: Tensor,
    /// These two are contiguous, have an element for each output channel, and are float32 unless the weight is float64.
    pub scale: Option<Tensor>,
    pub bias: Option<Tensor>,
    /// The 16-bit dtype that the user allows a float32 weight to be rounded to.
    pub precision: Option<DType>,
    pub has_residual: bool,
    pub activation: Option<Activation>,
    /// The ranks of `x` for which the scale and the bias mean what the replaced ops did.
    pub ranks: RangeInclusive<usize>,
    /// Whether the result must have PyTorch's strides. If not, it may have any that are dense.
    pub keeps_strides: bool,
}

#[derive(Clone)]
pub(crate) enum Product {
    /// The weight has a row for each output.
    Linear,
    Convolution(Box<ConvSettings>),
    /// A batch norm by itself: a depthwise convolution whose weight is one tap of 1.
    Scale,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Activation {
    /// To a lower and an upper bound, neither of them NaN.
    Clamp(f64, f64),
    /// With this slope below zero.
    LeakyRelu(f64),
    Sigmoid,
    Tanh,
    Silu,
    Gelu,
    GeluTanh,
    Hardsigmoid,
    Hardswish,
}

impl Activation {
    pub const RELU: Self = Self::Clamp(0.0, f64::INFINITY);

    fn name(self) -> &'static str {
        match self {
            Self::Clamp(..) if self == Self::RELU => "relu",
            Self::Clamp(..) => "clamp",
            Self::LeakyRelu(_) => "leaky_relu",
            Self::Sigmoid => "sigmoid",
            Self::Tanh => "tanh",
            Self::Silu => "silu",
            Self::Gelu => "gelu",
            Self::GeluTanh => "gelu_tanh",
            Self::Hardsigmoid => "hardsigmoid",
            Self::Hardswish => "hardswish",
        }
    }
}

impl Layer {
    /// The settings of a convolution that is not transposed.
    pub fn plain_convolution(&self) -> Option<&ConvSettings> {
        match &self.product {
            Product::Convolution(settings) if settings.output_padding.is_none() => Some(settings),
            _ => None,
        }
    }

    /// Whether it is a convolution that mixes the channels of each pixel, and does nothing else.
    pub fn is_pointwise(&self) -> bool {
        self.plain_convolution().is_some_and(|settings| {
            settings.groups == 1
                && settings.stride.iter().all(|&step| step == 1)
                && settings.padding.iter().flatten().all(|&pad| pad == 0)
                && self.weight.sizes()[2..].iter().all(|&size| size == 1)
        })
    }

    /// Whether it is a convolution with one filter for each channel.
    pub fn is_depthwise(&self) -> bool {
        self.plain_convolution()
            .is_some_and(|settings| settings.groups > 1 && self.weight.sizes()[..2] == [settings.groups, 1])
    }

    /// The sizes of the convolution of an input of these sizes, unless that lacks a batch dimension or does not fit.
    pub fn shape(&self, input: &[usize]) -> Option<ConvShape> {
        match &self.product {
            _ if !self.ranks.contains(&input.len()) => None,
            Product::Convolution(settings) => settings.shape(input, self.weight.sizes()).ok(),
            Product::Scale if input.get(1) == self.weight.sizes().first() => {
                Some(ConvShape::pointwise(input, input[1]))
            }
            Product::Scale | Product::Linear => None,
        }
    }

    pub fn changes_layout(&self) -> bool {
        !self.keeps_strides && (self.has_residual || !matches!(self.product, Product::Linear))
    }
}

impl fmt::Display for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self.product {
            Product::Linear => "packed_linear",
            Product::Convolution(_) => "packed_convolution",
            Product::Scale => "scale_channels",
        };
        write!(f, "{name}{:?}{}", self.weight.sizes(), if self.has_residual { "+residual" } else { "" })?;
        self.activation.iter().try_for_each(|activation| write!(f, "+{}", activation.name()))
    }
}
