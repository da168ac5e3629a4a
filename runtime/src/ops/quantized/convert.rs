//! Between real numbers and quantized tensors.

use std::sync::Arc;

use unjit_graph::ops::ElementwiseOp::{Clamp, NanToNum, Reciprocal, Round};
use unjit_graph::{DType, Quantization};

use super::dense;
use super::encoding::{Encoding, broadcast_parameters, described, integers, limits, quantization};
use crate::{Buffer, Context, Dims, Result, Tensor, Value};

/// Smaller scales would be subnormal as float16, so PyTorch chooses none.
const LEAST_SCALE: f32 = 6.1e-5;

impl Context<'_> {
    pub fn dequantize(&self, x: &Tensor) -> Result<Tensor> {
        let Some(quantization) = x.quantization() else { return self.cast(x, DType::F32) };
        let (scales, zero_points) = match Encoding::of(x) {
            Ok(encoding) if encoding.is_bytes() => {
                return self.backend.dequantize(&encoding.unsigned(self, x)?, encoding.affine());
            }
            _ => broadcast_parameters(quantization, x.rank())?,
        };
        let steps = self.sub(&self.cast(&integers(x)?, DType::F64)?, &zero_points)?;
        // Only the scales of channels with whole zero points keep their double precision.
        let precision = if matches!(**quantization, Quantization::PerChannel { .. }) { DType::F64 } else { DType::F32 };
        self.cast(&self.mul(&self.cast(&steps, precision)?, &self.cast(&scales, precision)?)?, DType::F32)
    }
}

pub(super) fn dequantize_fused(cx: &Context, x: &Tensor) -> Result<Tensor> {
    let encoding = Encoding::of(x)?;
    let scale = encoding.scale as f32;
    // In double precision the product of two floats is exact, so only the sum rounds.
    let product = cx.mul(&cx.cast(&integers(x)?, DType::F64)?, f64::from(scale))?;
    let offset = f64::from(scale * -encoding.zero_point as f32);
    cx.cast(&cx.add(&product, offset)?, DType::F32)
}

pub(super) fn dequantize_rows(cx: &Context, table: &Tensor, indices: &Tensor, half: bool) -> Result<Tensor> {
    ensure!(matches!(indices.dtype(), DType::I32 | DType::I64), "indices must be int32 or int64, not {indices:?}");
    let (&[rows, columns], Quantization::PerChannelFloat { axis: 0, scales, zero_points }) =
        (table.sizes(), quantization(table)?)
    else {
        bail!("an embedding table must be a matrix with a float scale and zero point for each row, not {table:?}");
    };
    let (table, sizes) = (cx.contiguous(table)?, indices.sizes().iter().copied().chain([columns]).collect::<Dims>());
    let (bytes, mut result) = (table.elements::<u8>()?, Buffer::<f32>::new(&sizes)?);
    for (index, out) in cx.to_vec::<i64>(indices)?.into_iter().zip(result.chunks_exact_mut(columns.max(1))) {
        let row = usize::try_from(index).ok().filter(|&row| row < rows.min(scales.len()).min(zero_points.len()));
        let row = row.ok_or_else(|| invalid!("the index {index} is outside a table of {rows} rows"))?;
        let (scale, zero_point) = (scales[row].0 as f32, zero_points[row].0 as f32);
        let [scale, offset] =
            [scale, -zero_point * scale].map(|term| if half { half::f16::from_f32(term).into() } else { term });
        out.iter_mut().zip(&bytes[row * columns..]).for_each(|(out, &byte)| *out = f32::from(byte) * scale + offset);
    }
    Tensor::new(result, &sizes)
}

pub(super) fn quantize(
    cx: &Context,
    x: &Tensor,
    scale: &Value,
    zero_point: &Value,
    axis: Option<i64>,
    dtype: DType,
) -> Result<Tensor> {
    match described(cx, x, dtype, scale, zero_point, axis)? {
        Quantization::PerTensor { scale, zero_point } => encode(cx, x, Encoding { dtype, scale: scale.0, zero_point }),
        per_channel => quantize_any(cx, x, dtype, per_channel),
    }
}

pub(super) fn encode(cx: &Context, x: &Tensor, to: Encoding) -> Result<Tensor> {
    if to.is_bytes() && x.dtype() == DType::F32 {
        to.finish(cx, cx.backend.quantize(&dense(cx, x)?, to.affine())?)
    } else {
        quantize_any(cx, x, to.dtype, to.quantization())
    }
}

fn quantize_any(cx: &Context, x: &Tensor, dtype: DType, quantization: Quantization) -> Result<Tensor> {
    ensure!(x.dtype() == DType::F32, "only a float32 tensor can be quantized, not {x:?}");
    let ((scales, zero_points), (least, most)) = (broadcast_parameters(&quantization, x.rank())?, limits(dtype)?);
    let steps = cx.mul(x, &cx.unary(Reciprocal, &cx.cast(&scales, DType::F32)?)?)?;
    let rounded = if zero_points.dtype().is_float() {
        cx.cast(&cx.unary(Round, &cx.add(&steps, &cx.cast(&zero_points, DType::F32)?)?)?, DType::F64)?
    } else {
        cx.add(&cx.cast(&cx.unary(Round, &steps)?, DType::F64)?, &zero_points)?
    };
    let (least, most) = (least as f64, most as f64);
    let finite = cx.map(NanToNum, &[(&rounded).into(), most.into(), most.into(), least.into()])?;
    let clamped = cx.map(Clamp, &[(&finite).into(), least.into(), most.into()])?;
    cx.cast(&clamped, dtype.stored())?.retyped(dtype, Some(Arc::new(quantization)))
}

pub(super) fn quantize_dynamic(cx: &Context, x: &Tensor, dtype: DType, reduce_range: bool) -> Result<Tensor> {
    if dtype == DType::F16 {
        return cx.cast(x, dtype);
    }
    ensure!(dtype.size() == 1, "dynamic quantization gives quint8, qint8 or float16, not {dtype}");
    let (x, (least, most), divisor) = (dense(cx, x)?, limits(dtype)?, if reduce_range { 2 } else { 1 });
    let range =
        cx.backend.range(&x)?.ok_or_else(|| invalid!("a tensor that holds NaN cannot be quantized dynamically"))?;
    let (scale, zero_point) = choose(range, (least / divisor, most / divisor), false);
    encode(cx, &x, Encoding::new(dtype, scale, zero_point)?)
}

pub(super) fn choose_parameters(
    cx: &Context,
    low: &Tensor,
    high: &Tensor,
    least: i64,
    most: i64,
    symmetric: bool,
) -> Result<(Tensor, Tensor)> {
    ensure!(low.sizes() == high.sizes(), "the ends of the ranges, {low:?} and {high:?}, differ in size");
    ensure!(
        least < most && i32::try_from(least).and(i32::try_from(most)).is_ok(),
        "{least} to {most} is no range of integers"
    );
    let choose = |(low, high): (f32, f32)| {
        ensure!(low <= high, "{low} to {high} is no range; an observer must see data before it gives a scale");
        Ok(choose((low, high), (least, most), symmetric))
    };
    let (scales, zero_points): (Vec<f64>, Vec<i64>) =
        cx.to_vec(low)?.into_iter().zip(cx.to_vec(high)?).map(choose).collect::<Result<_>>()?;
    Ok((Tensor::from_slice(&scales, low.sizes())?, Tensor::from_slice(&zero_points, low.sizes())?))
}

/// The scale and the zero point that cover a range and zero. Each step has the precision that PyTorch gives it.
fn choose((low, high): (f32, f32), (least, most): (i64, i64), symmetric: bool) -> (f64, i64) {
    let (mut low, mut high, steps) = (low.min(0.0), high.max(0.0), (most - least) as f64);
    let centered = symmetric && low < 0.0 && high > 0.0;
    if centered {
        let above = ((most - least) / 2) as f32;
        let step = (-low / (above + 1.0)).max(high / above);
        (low, high) = (-step * (above + 1.0), step * above);
    }
    let mut scale = (f64::from(high) - f64::from(low)) / steps;
    if (scale as f32).recip().is_infinite() {
        scale = 0.1;
    } else if scale < LEAST_SCALE.into() {
        let widening = LEAST_SCALE / scale as f32;
        (low, high, scale) = (low * widening, high * widening, LEAST_SCALE.into());
    }
    let (least, most, below, above) = (least as f64, most as f64, f64::from(low) / scale, f64::from(high) / scale);
    let zero_point = match least.abs() - below.abs() < most.abs() - above.abs() {
        _ if centered => (least + most) / 2.0,
        true => least - below,
        false => most - above,
    };
    (scale, zero_point.clamp(least, most).round_ties_even() as i64)
}
