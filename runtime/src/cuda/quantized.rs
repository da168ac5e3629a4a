//! Quantized tensors.

use unjit_graph::DType;
use unjit_kernels::pooling::Pooling;
use unjit_kernels::quantized::{self, Affine, Blend};

use super::Cuda;
use super::convolution::{self, Convolution, three_axes};
use super::launch::{Argument, Out, items};
use super::source::Source;
use super::teams::TEAMS;
use super::tiling::{QUANTIZED_VARIANT, TILE};
use crate::backend::{
    ByteArithmetic, ByteFilters, Extreme, QuantizedKernels, ReduceKernels, Reduction, Requantization,
};
use crate::{Buffer, Dims, Result, Tensor, channels_last_strides};

const AFFINE: &str = include_str!("kernels/affine.cu");
const LAYER: &str = include_str!("kernels/quantized_layer.cu");

pub(super) static QUANTIZED: Source =
    Source { name: "quantized", files: &[AFFINE, include_str!("kernels/quantized.cu")], variants: &[] };

pub(super) static QUANTIZED_CONVOLUTION: Source = Source {
    name: "quantized convolution",
    files: &[TEAMS, TILE, AFFINE, LAYER, convolution::KERNELS],
    variants: &[QUANTIZED_VARIANT],
};

/// It multiplies four channels at once.
pub(super) static PACKED_CONVOLUTION: Source = Source {
    name: "packed convolution",
    files: &["#define PACKED\n", TILE, AFFINE, LAYER, convolution::KERNELS],
    variants: &[QUANTIZED_VARIANT],
};

/// A layer's filters as the kernels take them. They go to the device at their first use.
struct CenteredFilters {
    /// Channels-last int16, less the zero points.
    weights: Tensor,
    scales: Tensor,
    bias: Tensor,
    /// The weights in [words](in_words), and the sum of each filter, if they fit in bytes and come in fours.
    packed: Option<(Tensor, Tensor)>,
}

/// Channels-last bytes as int32, each of which holds four channels. None if they are not laid out for that.
fn in_words(x: &Tensor) -> Result<Option<Tensor>> {
    if !(x.is_channels_last() && x.sizes()[1].is_multiple_of(4) && x.offset().is_multiple_of(4)) {
        return Ok(None);
    }
    let mut sizes = Dims::from_slice(x.sizes());
    sizes[1] /= 4;
    let strides = channels_last_strides(&sizes);
    Tensor::over(x.storage().clone(), DType::I32, sizes, strides, x.offset() / 4).map(Some)
}

/// An `Affine` of `kernels/affine.cu`.
fn word(Affine { scale, zero_point }: Affine) -> usize {
    scale.to_bits() as usize | (zero_point.cast_unsigned() as usize) << 32
}

/// `Images` of `kernels/quantized.cu`.
fn images(sizes: &[usize]) -> [usize; 4] {
    let [depth, height, width] = three_axes(sizes, 1);
    [sizes[1], depth, height, width]
}

fn table(words: impl Iterator<Item = usize>) -> Result<Tensor> {
    let words: Vec<_> = words.map(|word| word as i64).collect();
    Tensor::from_slice(&words, &[words.len()])
}

impl Cuda {
    /// Launches a kernel that takes the result, these arguments, and the result's number of elements.
    fn fill(&self, result: Tensor, name: &'static str, arguments: &[&dyn Argument]) -> Result<Tensor> {
        let (target, count) = (Out(&result), result.numel());
        self.launch(
            self.kernel(&QUANTIZED, "", name)?,
            items(count),
            &[&[&target as _], arguments, &[&count]].concat(),
        )?;
        Ok(result)
    }

    fn channels_last_output(&self, dtype: DType, sizes: &[usize]) -> Result<Tensor> {
        self.output_with(dtype, sizes, channels_last_strides(sizes))
    }

    fn center(&self, filters: &ByteFilters) -> Result<CenteredFilters> {
        let ByteFilters { geometry, weights, scales, zero_points, bias, .. } = filters;
        let mut sizes = Dims::from_slice(weights.sizes());
        sizes.resize(sizes.len().max(3), 1);
        let (taps, mut centered) = (sizes[2..].iter().product::<usize>(), Buffer::<i16>::new(&sizes)?);
        for (at, (to, &from)) in centered.iter_mut().zip(weights.elements::<i8>()?).enumerate() {
            let (first, second) = (at / taps / sizes[1], at / taps % sizes[1]);
            let output =
                if geometry.transposed { first / (sizes[0] / geometry.groups) * sizes[1] + second } else { first };
            *to = i16::from(from) - i16::from(zero_points[output]);
        }
        let centered = Tensor::new(centered, &sizes)?;
        let packed = if geometry.transposed { None } else { self.pack(&centered)? };
        let weights = self.constant_with(&centered, DType::I16, channels_last_strides(&sizes))?;
        let vector = |numbers: &[f32]| Tensor::from_slice(numbers, &[numbers.len()]);
        let (scales, bias) = (vector(scales)?, vector(bias)?);
        [&scales, &bias].into_iter().for_each(|constant| constant.storage().freeze());
        Ok(CenteredFilters { weights, scales, bias, packed })
    }

    fn pack(&self, centered: &Tensor) -> Result<Option<(Tensor, Tensor)>> {
        let (weights, sizes) = (centered.elements::<i16>()?, centered.sizes());
        if weights.is_empty() || weights.iter().any(|&weight| i8::try_from(weight).is_err()) {
            return Ok(None);
        }
        let total = |filter: &[i16]| filter.iter().fold(0i32, |total, &weight| total.wrapping_add(weight.into()));
        let totals: Vec<_> = weights.chunks(weights.len() / sizes[0]).map(total).collect();
        let totals = Tensor::from_slice(&totals, &sizes[..1])?;
        totals.storage().freeze();
        Ok(in_words(&self.constant_with(centered, DType::I8, channels_last_strides(sizes))?)?.zip(Some(totals)))
    }
}

impl QuantizedKernels for Cuda {
    fn quantize(&self, x: &Tensor, to: Affine) -> Result<Tensor> {
        self.fill(self.output_like(DType::U8, x)?, "quantize", &[x, &word(to)])
    }

    fn dequantize(&self, x: &Tensor, from: Affine) -> Result<Tensor> {
        self.fill(self.output_like(DType::F32, x)?, "dequantize", &[x, &word(from)])
    }

    fn range(&self, x: &Tensor) -> Result<Option<(f32, f32)>> {
        if x.numel() == 0 {
            return Ok(Some((0.0, 0.0)));
        }
        let flat = x.as_strided([x.numel()][..].into(), [1][..].into(), x.offset())?;
        let [low, high] =
            [Extreme::Min, Extreme::Max].map(|end| self.reduce(Reduction::Extreme(end), &flat, &[0], &[]));
        let (low, high) = (low?.item()?.to::<f32>(), high?.item()?.to::<f32>());
        Ok((!low.is_nan()).then_some((low.min(0.0), high.max(0.0))))
    }

    fn clamp_bytes(&self, x: &Tensor, low: u8, high: u8) -> Result<Tensor> {
        self.fill(self.output_like(DType::U8, x)?, "clamp", &[x, &i32::from(low), &i32::from(high)])
    }

    fn look_up(&self, x: &Tensor, table: &[u8; 256]) -> Result<Tensor> {
        self.fill(self.output_like(DType::U8, x)?, "look_up", &[x, &Tensor::from_slice(table, &[table.len()])?])
    }

    fn combine(&self, op: ByteArithmetic, [a, b]: [(&Tensor, Affine); 2], to: Affine, relu: bool) -> Result<Tensor> {
        let (result, multiplies) = (self.output_like(DType::U8, a.0)?, op == ByteArithmetic::Mul);
        self.fill(result, "combine", &[a.0, b.0, &word(a.1), &word(b.1), &word(to), &multiplies, &relu, &b.0.numel()])
    }

    fn convolve_bytes(
        &self,
        x: (&Tensor, Affine),
        filters: &ByteFilters,
        sizes: &[usize],
        to: Requantization,
    ) -> Result<Tensor> {
        let result = self.channels_last_output(if to.affine.is_some() { DType::U8 } else { DType::F32 }, sizes)?;
        let CenteredFilters { weights, scales, bias, packed } =
            filters.prepared.get_or_make(|| self.center(filters))?;
        let geometry = &filters.geometry;
        let axes = geometry.axes.map(|axis| [axis.kernel, axis.stride, axis.dilation, axis.padding]);
        let describe = |x, weights| Convolution::new(x, weights, &result, axes, geometry.groups, geometry.transposed);
        let is_aligned = x.0.device_address(self.device)?.is_multiple_of(4);
        let words = if is_aligned && packed.is_some() { in_words(x.0)? } else { None };
        let in_words = words.as_ref().zip(packed.as_ref()).and_then(|(words, (weights, totals))| {
            Some((describe(words, weights).filter(Convolution::is_tiled)?, totals))
        });
        let (source, convolution, totals) = match in_words {
            Some((convolution, totals)) => (&PACKED_CONVOLUTION, Some(convolution), Some(totals)),
            None => (&QUANTIZED_CONVOLUTION, describe(x.0, weights), None),
        };
        let Some(convolution) = convolution else { return self.host.convolve_bytes(x, filters, sizes, to) };
        let targets = (to.affine.map(|_| Out(&result)), to.affine.is_none().then_some(Out(&result)));
        let numbers = [word(x.1), to.affine.map_or(0, word), to.relu.into()];
        self.convolve(source, DType::I32, &convolution, &((targets, (scales, bias)), (numbers, totals)))?;
        Ok(result)
    }

    fn resize_bytes(&self, (x, affine): (&Tensor, Affine), blends: [&[Blend]; 2], fused: bool) -> Result<Tensor> {
        let sizes = [x.sizes()[0], x.sizes()[1], blends[0].len(), blends[1].len()];
        let words = |blend: &Blend| [blend.sources[0], blend.sources[1], blend.weight.to_bits() as usize];
        let blends = table(blends.into_iter().flatten().flat_map(words))?;
        let result = self.channels_last_output(DType::U8, &sizes)?;
        self.fill(result, "resize", &[x, &blends, &images(x.sizes()), &images(&sizes), &affine.zero_point, &fused])
    }

    fn pool_bytes(
        &self,
        (x, Affine { zero_point, .. }): (&Tensor, Affine),
        pooling: &Pooling,
        reduction: quantized::Reduction,
        sizes: &[usize],
    ) -> Result<Tensor> {
        let spans = pooling.spans.iter().flatten();
        let spans = table(
            spans.flat_map(|span| [span.start, span.count, span.step, (span.divisor as f32).to_bits() as usize]),
        )?;
        let [kind, zero, shift] = match reduction {
            quantized::Reduction::Max => [0, 0, 0],
            quantized::Reduction::Average => [1, zero_point, 0],
            quantized::Reduction::ShiftedAverage { offset } => [1, zero_point, zero_point - offset],
            quantized::Reduction::StoredAverage { offset } => [2, offset, 0],
        };
        let result = self.channels_last_output(DType::U8, sizes)?;
        self.fill(result, "pool", &[x, &spans, &images(x.sizes()), &images(sizes), &kind, &zero, &shift])
    }
}
