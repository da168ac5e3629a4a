//! Describes a convolution to `kernels/convolution.cu`, and chooses its kernel.

use unjit_graph::DType;

use super::Cuda;
use super::launch::{Argument, Words};
use super::operands::{ACTIVATION, PLAIN_LAYER};
use super::source::Source;
use super::teams::{TEAMS, Teams};
use super::tiling::{FEW, Products, TILE, VARIANTS, any_variant};
use crate::{Result, Tensor};

pub(super) const KERNELS: &str = include_str!("kernels/convolution.cu");

pub(super) static CONVOLUTION: Source =
    Source { name: "convolution", files: &[TEAMS, TILE, ACTIVATION, PLAIN_LAYER, KERNELS], variants: VARIANTS };

/// The kernels add up three lengths along an axis in an `int`.
pub(super) const LONGEST: usize = 1 << 29;

/// A thread of the direct kernel takes all the taps of a channel, so a longer filter is quicker in tiles.
const MOST_DIRECT_TAPS: usize = 32;

pub(super) struct Convolution<'a> {
    x: &'a Tensor,
    weight: &'a Tensor,
    description: Words,
    /// The channels of one group.
    inputs: usize,
    /// One for each group, and for each phase of a transposed convolution. A row is a pixel.
    products: Products,
    result_len: usize,
}

/// Puts `absent` before the last of a tensor's sizes or strides, for the axes that it does not have.
pub(super) fn three_axes(all: &[usize], absent: usize) -> [usize; 3] {
    let mut axes = [absent; 3];
    axes[5 - all.len()..].copy_from_slice(&all[2..]);
    axes
}

impl<'a> Convolution<'a> {
    /// `axes` hold a kernel's size, stride, dilation and padding. The result is contiguous or channels-last. None if
    /// an axis is too long.
    pub fn new(
        x: &'a Tensor,
        weight: &'a Tensor,
        result: &Tensor,
        axes: [[usize; 4]; 3],
        groups: usize,
        transposed: bool,
    ) -> Option<Self> {
        let (images, inputs, outputs) = (x.sizes()[0], x.sizes()[1] / groups, result.sizes()[1] / groups);
        let [first, second] = [weight.strides()[0], weight.strides()[1]];
        let weight_strides =
            if transposed { [inputs * first, second, first] } else { [outputs * first, first, second] };
        let channel_stride = if result.is_channels_last() { 1 } else { result.strides()[1] };
        let strides = [x.strides()[0], x.strides()[1], result.strides()[0], channel_stride];
        let mut description: Vec<_> = [images, groups, transposed.into(), inputs, outputs]
            .into_iter()
            .chain(strides)
            .chain(weight_strides)
            .collect();
        let (mut count, mut pixels, mut depth) = (groups, images, inputs);
        for (at, [kernel, stride, dilation, padding]) in axes.into_iter().enumerate() {
            let [input, output] = [x, result].map(|x| three_axes(x.sizes(), 1)[at]);
            if [input, output, stride, kernel.saturating_mul(dilation), padding].iter().any(|&length| length > LONGEST)
            {
                return None;
            }
            description.extend([input, output, kernel, stride, dilation, padding]);
            description.extend([x, result, weight].map(|x| three_axes(x.strides(), 0)[at]));
            let step = if transposed { stride } else { 1 };
            (count, pixels) = (count * step.min(output), pixels * output.div_ceil(step));
            depth *= kernel.div_ceil(step);
        }
        let description = description.into_iter().collect();
        let products = Products { count, rows: pixels, columns: outputs, depth };
        Some(Convolution { x, weight, description, inputs, products, result_len: result.numel() })
    }

    /// Whether tiles would be full enough.
    pub fn is_tiled(&self) -> bool {
        let Products { rows, columns, depth, .. } = self.products;
        columns > FEW && (rows > FEW || depth > self.inputs * MOST_DIRECT_TAPS)
    }
}

impl Cuda {
    /// `sums` is the source's `T`, and `layer` is the source's `Layer`.
    pub(super) fn convolve(
        &self,
        source: &'static Source,
        sums: DType,
        convolution: &Convolution,
        layer: &dyn Argument,
    ) -> Result<()> {
        let Convolution { x, weight, ref description, inputs, products, result_len } = *convolution;
        if convolution.is_tiled() {
            let tiles = self.tiles(sums, products)?;
            let kernel = self.kernel(source, tiles.variant(), "tiled_convolution")?;
            return self.launch(kernel, tiles.grid(), &[layer, x, weight, description, &tiles.argument()]);
        }
        let teams = Teams::new(result_len, inputs, products.rows > FEW && x.strides()[1] > 1);
        let kernel = self.kernel(source, any_variant(sums), "direct")?;
        self.launch(kernel, teams.grid(result_len), &[layer, x, weight, description, &result_len, &teams.argument()])
    }
}
