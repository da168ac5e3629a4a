//! The parts of layers that are no matrix product.

use super::Cuda;
use super::convolution::LONGEST;
use super::format::{FORMAT, format_of};
use super::launch::{Out, items};
use super::operands::{ACTIVATION, Operands, activation_argument};
use super::source::Source;
use crate::backend::{Activation, ConvShape};
use crate::{Result, Tensor, channels_last_strides};

pub(super) static LAYERS: Source =
    Source { name: "layers", files: &[FORMAT, ACTIVATION, include_str!("kernels/layers.cu")], variants: &[] };

/// The channels that a thread of a depthwise convolution takes.
pub(super) const FOUR: usize = 4;

impl Cuda {
    /// In place, on a dense tensor.
    pub(super) fn activate(&self, x: &Tensor, activation: Activation) -> Result<()> {
        let (kernel, activation) = (self.kernel(&LAYERS, "", "activate")?, activation_argument(Some(activation)));
        self.launch(kernel, items(x.numel()), &[&Out(x), &format_of(x.dtype()), &activation, &x.numel()])
    }

    /// For one or two axes, and channels that come in fours. The weight and the bias are float32, and the weight's first
    /// dimension is innermost. The result is channels-last. None if an axis is too long.
    pub(super) fn convolve_depthwise(&self, operands: Operands, shape: &ConvShape) -> Result<Option<Tensor>> {
        let [_, down, across] =
            shape.window.axes.map(|a| [a.input, a.output, a.kernel, a.stride, a.dilation, a.padding]);
        let reaches = shape.window.axes.map(|axis| axis.kernel * axis.dilation);
        if down.iter().chain(&across).chain(&reaches).any(|&length| length > LONGEST) {
            return Ok(None);
        }
        let (x, dtype) = (self.in_fours(operands.input)?, operands.input.dtype());
        let residual = operands.residual.map(|residual| self.in_fours(residual)).transpose()?;
        let result = self.output_with(dtype, &shape.sizes, channels_last_strides(&shape.sizes))?;
        let (fours, count) = (shape.sizes[1] / FOUR, result.numel() / FOUR);
        let operands = Operands { residual: residual.as_ref(), ..operands };
        self.launch(
            self.kernel(&LAYERS, "", "depthwise")?,
            items(count),
            &[&operands.layer(&result), &x, operands.weight, &format_of(dtype), &down, &across, &fours, &count],
        )?;
        Ok(Some(result))
    }

    /// `x` itself if it is channels-last and aligned for four elements, and otherwise such a copy.
    fn in_fours(&self, x: &Tensor) -> Result<Tensor> {
        let is_aligned = x.device_address(self.device)?.is_multiple_of((FOUR * x.dtype().size()) as u64);
        if is_aligned {
            self.channels_last_as(x, x.dtype())
        } else {
            self.copy_with(x, x.dtype(), channels_last_strides(x.sizes()))
        }
    }
}
