//! Views of, and writes to, quantized tensors.

use std::sync::Arc;

use unjit_graph::ops::{TensorOp, ViewOp};
use unjit_graph::{DType, Primitive, Quantization};

use super::convert::encode;
use super::encoding::{Encoding, integers};
use crate::ops::{Args, Family};
use crate::{Context, Dims, Result, Tensor, Value};

/// Runs an op of the tensor or the view family that has a quantized argument.
pub(crate) fn run_on_header(cx: &Context, op: Primitive, args: Args) -> Result<Value> {
    let first = args.values[0].as_tensor();
    match (op, first, first.and_then(Tensor::quantization).map(|quantization| &**quantization)) {
        (Primitive::Tensor(TensorOp::Write), Some(target), _) => write(cx, target, args.values[1]).map(Value::from),
        (Primitive::Tensor(TensorOp::Item), Some(x), _) => Ok(cx.dequantize(x)?.item()?.into()),
        (Primitive::View(ViewOp::To | ViewOp::Contiguous | ViewOp::Alias), ..) => op.run(cx, args),
        (
            Primitive::View(_),
            Some(x),
            Some(all @ (Quantization::PerChannel { .. } | Quantization::PerChannelFloat { .. })),
        ) => view_channels(cx, op, args, x, all),
        _ => op.run(cx, args),
    }
}

fn write(cx: &Context, target: &Tensor, value: &Value) -> Result<()> {
    let value = match value {
        Value::Tensor(value) => value.clone(),
        number => Tensor::scalar(number.get::<f64>()?, DType::F32)?,
    };
    match (target.dtype().is_quantized(), value.dtype().is_quantized()) {
        (true, false) => cx.write(target, &encode(cx, &value, Encoding::of(target)?)?),
        (false, _) => cx.write(target, &cx.dequantize(&value)?),
        (true, true) => cx.write(target, &value),
    }
}

/// Takes the same view of the integers and of a stand-in whose elements' positions are their channels. The strides of
/// the second say which channels are left, and along which dimension.
fn view_channels(cx: &Context, op: Primitive, args: Args, x: &Tensor, all: &Quantization) -> Result<Value> {
    let (Quantization::PerChannel { axis, .. } | Quantization::PerChannelFloat { axis, .. }) = *all else {
        return op.run(cx, args);
    };
    let view = |of: Tensor| {
        let values: Vec<Value> = [of.into()].into_iter().chain(args.values[1..].iter().copied().cloned()).collect();
        cx.op(op, &values)?.get::<Tensor>().ok().map_or_else(|| refuse(op), Ok)
    };
    let strides: Dims = (0..x.rank()).map(|dim| usize::from(dim == axis)).collect();
    let stand_in = cx.empty(&[x.size(axis as i64)?], DType::U8)?.as_strided(x.sizes().into(), strides, 0)?;
    let (result, probe) = (view(integers(x)?)?, view(stand_in.clone())?);
    let mut varying = (0..probe.rank()).filter(|&dim| probe.sizes()[dim] > 1 && probe.strides()[dim] > 0);
    let (axis, is_absolute) = (varying.next(), matches!(op, Primitive::View(ViewOp::AsStrided | ViewOp::Reinterpret)));
    if varying.next().is_some() || is_absolute || !probe.overlaps(&stand_in) || probe.numel() == 0 {
        return refuse(op);
    }
    let (count, step) = axis.map_or((1, 1), |axis| (probe.sizes()[axis], probe.strides()[axis]));
    fn pick<T: Copy>(all: &[T], (first, step, count): (usize, usize, usize)) -> Vec<T> {
        all.iter().copied().skip(first).step_by(step).take(count).collect()
    }
    let kept = (probe.offset(), step, count);
    let quantization = match (all, axis) {
        (Quantization::PerChannel { scales, zero_points, .. }, Some(axis)) => {
            Quantization::PerChannel { axis, scales: pick(scales, kept), zero_points: pick(zero_points, kept) }
        }
        (Quantization::PerChannel { scales, zero_points, .. }, None) => {
            Quantization::PerTensor { scale: scales[kept.0], zero_point: zero_points[kept.0] }
        }
        (Quantization::PerChannelFloat { scales, zero_points, .. }, Some(axis)) => {
            Quantization::PerChannelFloat { axis, scales: pick(scales, kept), zero_points: pick(zero_points, kept) }
        }
        _ => return refuse(op),
    };
    Ok(result.retyped(x.dtype(), Some(Arc::new(quantization)))?.into())
}

fn refuse<T>(op: Primitive) -> Result<T> {
    unsupported!("this {} of a tensor that is quantized per channel", op.signature().name)
}
