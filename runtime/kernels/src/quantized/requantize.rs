//! From a convolution's exact sums to its output.

use super::Affine;
use super::lanes::{Lanes, MAX_BLOCK};
use crate::pool::Disjoint;

/// Where a convolution writes, in channels-last order.
pub enum Output<'a> {
    /// `round((sum + bias / (sx * sw)) * (sx * sw / sy)) + zero_point` in `f32`. Other orders drift in deep nets.
    Quantized { data: &'a mut [u8], affine: Affine, relu: bool },
    /// `sum * (sx * sw) + bias`.
    Real(&'a mut [f32]),
}

/// An [`Output`] that tasks share.
pub struct Sink<'a> {
    pub bytes: Disjoint<'a, u8>,
    /// In elements.
    pub len: usize,
    pub input: Affine,
    /// None if the elements are floats.
    pub output: Option<Affine>,
    pub low: u8,
}

impl<'a> Sink<'a> {
    pub fn new(input: Affine, output: Output<'a>) -> Self {
        let (len, bytes, output, low) = match output {
            Output::Quantized { data, affine, relu } => {
                (data.len(), data, Some(affine), if relu { affine.zero_point as u8 } else { 0 })
            }
            Output::Real(data) => (data.len(), bytemuck::cast_slice_mut(data), None, 0),
        };
        Self { bytes: Disjoint::new(bytes), len, input, output, low }
    }
}

/// What each output channel needs besides its weights, in a kernel's order and with its padding.
#[derive(Default)]
pub struct Channels {
    /// Of the weights less their zero point.
    sums: Vec<i32>,
    scales: Vec<f32>,
    bias: Vec<f32>,
}

/// The terms of one call for a block of channels.
#[repr(align(64))]
pub struct Terms {
    /// What a sum starts from, which accounts for the input's zero point.
    start: [i32; MAX_BLOCK],
    bias: [f32; MAX_BLOCK],
    multiplier: [f32; MAX_BLOCK],
}

impl Terms {
    #[inline(always)]
    pub fn start<L: Lanes, const VECTORS: usize>(&self) -> [L::Vector; VECTORS] {
        bytemuck::pod_read_unaligned(bytemuck::cast_slice(&self.start[..VECTORS * L::WIDTH]))
    }

    /// The bias and the multiplier of one vector of the block.
    #[inline(always)]
    pub fn load<L: Lanes>(&self, lanes: L, vector: usize) -> (L::Vector, L::Vector) {
        (lanes.load(&self.bias[vector * L::WIDTH..]), lanes.load(&self.multiplier[vector * L::WIDTH..]))
    }
}

impl Channels {
    /// Adds a channel by its sum, scale and bias, or one that is padding.
    pub fn push(&mut self, channel: Option<(i32, f32, f32)>) {
        let (sum, scale, bias) = channel.unwrap_or((0, 1.0, 0.0));
        self.sums.push(sum);
        self.scales.push(scale);
        self.bias.push(bias);
    }

    pub fn len(&self) -> usize {
        self.sums.len()
    }

    #[inline(always)]
    pub fn terms(&self, first: usize, len: usize, sink: &Sink) -> Terms {
        let mut terms = Terms { start: [0; MAX_BLOCK], bias: [0.0; MAX_BLOCK], multiplier: [0.0; MAX_BLOCK] };
        let (sums, scales, bias) =
            (&self.sums[first..][..len], &self.scales[first..][..len], &self.bias[first..][..len]);
        for i in 0..len {
            let scale = sink.input.scale * scales[i];
            terms.start[i] = sums[i].wrapping_mul(-sink.input.zero_point);
            (terms.bias[i], terms.multiplier[i]) = match sink.output {
                Some(output) => (bias[i] / scale, scale / output.scale),
                None => (bias[i], scale),
            };
        }
        terms
    }
}
