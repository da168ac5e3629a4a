//! Quantized convolution and linear layers.

use unjit_graph::ops::ElementwiseOp;
use unjit_graph::{DType, Quantization};
use unjit_kernels::quantized::{Axis, Geometry};

use super::encoding::{Encoding, quantization};
use crate::backend::{ByteFilters, ConvSettings, Prepared, Requantization, per_axis};
use crate::{Context, Dims, Result, Tensor, Value};

/// Packed weights, which serve any number of calls.
pub(crate) struct ByteLayer {
    filters: ByteFilters,
    weight_sizes: Dims,
    /// None for a linear layer.
    settings: Option<ConvSettings>,
}

/// The weight's scale and zero point for each output channel.
fn channel_parameters(weight: &Tensor, geometry: &Geometry) -> Result<(Vec<f32>, Vec<i8>)> {
    let pairs: Vec<(f64, i64)> = match quantization(weight)? {
        Quantization::PerTensor { scale, zero_point } => vec![(scale.0, *zero_point)],
        Quantization::PerChannel { axis, scales, zero_points } if *axis == usize::from(geometry.transposed) => {
            scales.iter().map(|scale| scale.0).zip(zero_points.iter().copied()).collect()
        }
        _ => bail!("the weight {weight:?} must have one scale, or one for each output channel"),
    };
    ensure!(!pairs.is_empty(), "the weight {weight:?} has no scale");
    let narrow = |&(scale, zero_point): &(f64, i64)| {
        Encoding::new(DType::QInt8, scale, zero_point).map(|_| (scale as f32, zero_point as i8))
    };
    pairs.iter().cycle().take(geometry.outputs).map(narrow).collect()
}

impl ByteLayer {
    /// The arguments of either op that `pack` takes, and those after them that `run` takes.
    pub fn split<T>(arguments: &[T]) -> (&[T], &[T]) {
        arguments[1..].split_at(arguments.len() - 4)
    }

    pub fn pack(cx: &Context, arguments: &[&Value]) -> Result<Self> {
        let [weight, bias, spatial @ ..] = arguments else { bail!("a layer needs a weight and a bias") };
        let (weight, bias) = (weight.get::<&Tensor>()?, bias.get::<Option<&Tensor>>()?);
        let ranks = if spatial.is_empty() { 2..=2 } else { 3..=5 };
        let fits = weight.dtype() == DType::QInt8 && ranks.contains(&weight.rank());
        ensure!(fits, "the weight must be qint8 and have {ranks:?} dimensions, not {weight:?}");
        if weight.numel() == 0 {
            unsupported!("a quantized layer with the empty weight {weight:?}");
        }
        let (sizes, axes) = (weight.sizes(), [Axis::UNIT; 3]);
        let mut geometry = Geometry { inputs: sizes[1], outputs: sizes[0], groups: 1, axes, transposed: false };
        let mut settings = None;
        if let &[stride, padding, output_padding, dilation, groups, transposed] = spatial {
            geometry.transposed = transposed.get()?;
            let output_padding = geometry.transposed.then_some(output_padding);
            let settings = settings.insert(ConvSettings::new([stride, padding, dilation, groups], output_padding)?);
            ([geometry.inputs, geometry.outputs], geometry.groups) = (settings.channels(sizes)?, settings.groups);
            let (rank, padding) = (sizes.len() - 2, padding.get::<crate::Ints>()?);
            for (i, axis) in geometry.axes[3 - rank..].iter_mut().enumerate() {
                *axis = Axis {
                    kernel: sizes[i + 2],
                    stride: per_axis("stride", &settings.stride, rank, i, 1)?,
                    dilation: per_axis("dilation", &settings.dilation, rank, i, 1)?,
                    padding: per_axis("padding", &padding, rank, i, 0)?,
                };
            }
        }
        let bias = bias.map_or_else(|| Ok(vec![0.0; geometry.outputs]), |bias| cx.to_vec(&cx.dequantize(bias)?))?;
        ensure!(bias.len() == geometry.outputs, "a bias of {} does not fit the weight {weight:?}", bias.len());
        let (weights, (scales, zero_points)) = (cx.contiguous(weight)?, channel_parameters(weight, &geometry)?);

        let filters = ByteFilters { geometry, weights, scales, zero_points, bias, prepared: Prepared::default() };
        Ok(Self { filters, weight_sizes: Dims::from_slice(sizes), settings })
    }

    pub fn run(&self, cx: &Context, x: &Tensor, output: &[&Value]) -> Result<Tensor> {
        let [scale, zero_point, relu] = output else { bail!("a layer needs a scale, a zero point and a ReLU flag") };
        let (from, relu) = (Encoding::of(x)?, relu.get()?);
        let to =
            scale.get::<Option<f64>>()?.map(|scale| Encoding::new(x.dtype(), scale, zero_point.get()?)).transpose()?;
        let Geometry { inputs, outputs, groups, .. } = self.filters.geometry;
        if to.is_none() && groups > 1 {
            unsupported!("a grouped quantized convolution that is fused with an addition");
        }
        let (batch, sizes) = if let Some(settings) = &self.settings {
            (x.clone(), settings.shape(x.sizes(), &self.weight_sizes)?.sizes)
        } else {
            ensure!(x.sizes().last() == Some(&inputs), "the last size of {x:?} must be {inputs}, as the weight's is");
            let rows = x.numel() / inputs;
            (cx.reshape(x, &[1, rows, inputs])?.transpose(1, 2)?, Dims::from_slice(&[1, outputs, rows]))
        };
        let batch = from.unsigned(cx, &batch)?;
        let requantization = Requantization { affine: to.map(Encoding::affine), relu };
        let mut result = cx.backend.convolve_bytes((&batch, from.affine()), &self.filters, &sizes, requantization)?;
        cx.count_flops(result.numel().saturating_mul(2 * self.weight_sizes.iter().product::<usize>() / outputs));
        if self.settings.is_none() {
            let sizes: Dims = x.sizes()[..x.rank() - 1].iter().copied().chain([outputs]).collect();
            result = result.transpose(1, 2)?.view(&sizes)?;
        }
        match to {
            Some(to) => to.finish(cx, result),
            None if relu => cx.unary(ElementwiseOp::Relu, &result),
            None => Ok(result),
        }
    }
}
