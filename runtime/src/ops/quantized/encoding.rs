//! How a tensor's integers stand for real numbers.

use std::sync::Arc;

use unjit_graph::{DType, Float, Quantization};
use unjit_kernels::quantized::Affine;

use super::dense;
use crate::{Context, Result, Scalar, Tensor, Value};

/// The quantization of a tensor that has one scale. Its zero point is one of the dtype's integers.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Encoding {
    pub dtype: DType,
    pub scale: f64,
    pub zero_point: i64,
}

/// The least and the greatest integer of a quantized dtype.
pub(super) fn limits(dtype: DType) -> Result<(i64, i64)> {
    match dtype {
        DType::QUInt8 => Ok((0, 255)),
        DType::QInt8 => Ok((-128, 127)),
        DType::QInt32 => Ok((i32::MIN.into(), i32::MAX.into())),
        _ => bail!("expected a quantized dtype, not {dtype}"),
    }
}

pub(super) fn quantization(x: &Tensor) -> Result<&Quantization> {
    x.quantization()
        .map(|quantization| &**quantization)
        .ok_or_else(|| invalid!("expected a quantized tensor, not {x:?}"))
}

/// The stored integers, as a view.
pub(super) fn integers(x: &Tensor) -> Result<Tensor> {
    quantization(x)?;
    x.retyped(x.dtype().stored(), None)
}

/// A number, or the one element of a tensor.
pub(super) fn number(value: &Value) -> Result<Scalar> {
    value.as_tensor().map_or_else(|| value.get(), Tensor::item)
}

impl Encoding {
    pub fn new(dtype: DType, scale: f64, zero_point: i64) -> Result<Self> {
        let (least, most) = limits(dtype)?;
        ensure!((least..=most).contains(&zero_point), "the zero point {zero_point} is not a {dtype}");
        Ok(Self { dtype, scale, zero_point })
    }

    pub fn of(x: &Tensor) -> Result<Self> {
        match *quantization(x)? {
            Quantization::PerTensor { scale, zero_point } => Self::new(x.dtype(), scale.0, zero_point),
            _ => bail!("expected a tensor with one scale, not {x:?} with one for each channel"),
        }
    }

    pub fn is_bytes(self) -> bool {
        self.dtype.size() == 1
    }

    /// What the kernels add to an integer to make it unsigned.
    pub fn shift(self) -> i64 {
        if self.dtype == DType::QInt8 { 128 } else { 0 }
    }

    /// The map of the unsigned bytes that the kernels take.
    pub fn affine(self) -> Affine {
        Affine { scale: self.scale as f32, zero_point: (self.zero_point + self.shift()) as i32 }
    }

    pub fn quantization(self) -> Quantization {
        Quantization::PerTensor { scale: Float(self.scale), zero_point: self.zero_point }
    }

    /// A view of stored integers as a quantized tensor.
    pub fn wrap(self, integers: &Tensor) -> Result<Tensor> {
        integers.retyped(self.dtype, Some(Arc::new(self.quantization())))
    }

    /// From the stored bytes of a dense tensor to the unsigned ones of the kernels, or back.
    fn flip(self, cx: &Context, x: Tensor) -> Result<Tensor> {
        match self.dtype {
            DType::QUInt8 => Ok(x),
            DType::QInt8 => cx.backend.look_up(&x, &std::array::from_fn(|byte| byte as u8 ^ 0x80)),
            dtype => unsupported!("this operator for {dtype} tensors"),
        }
    }

    /// A tensor in this encoding as the kernels take it: dense and unsigned.
    pub fn unsigned(self, cx: &Context, x: &Tensor) -> Result<Tensor> {
        self.flip(cx, dense(cx, x)?)
    }

    /// A kernel's result as a tensor in this encoding.
    pub fn finish(self, cx: &Context, unsigned: Tensor) -> Result<Tensor> {
        self.wrap(&self.flip(cx, unsigned)?)
    }
}

/// The quantization that an op's `scale`, `zero_point` and `axis` give to a tensor with the sizes of `x`.
pub(super) fn described(
    cx: &Context,
    x: &Tensor,
    dtype: DType,
    scale: &Value,
    zero_point: &Value,
    axis: Option<i64>,
) -> Result<Quantization> {
    let Some(axis) = axis else {
        return Ok(Encoding::new(dtype, number(scale)?.to(), number(zero_point)?.to())?.quantization());
    };
    let (axis, scales, zeros) = (x.dim(axis)?, scale.get::<&Tensor>()?, zero_point.get::<&Tensor>()?);
    let channels = [x.sizes()[axis]];
    ensure!(
        scales.sizes() == channels && zeros.sizes() == channels,
        "dimension {axis} of {x:?} does not match the scales {scales:?} and the zero points {zeros:?}"
    );
    limits(dtype)?;
    let floats = |x| Ok(cx.to_vec(x)?.into_iter().map(Float).collect());
    if zeros.dtype().is_float() {
        return Ok(Quantization::PerChannelFloat { axis, scales: floats(scales)?, zero_points: floats(zeros)? });
    }
    let zero_points = cx.to_vec(zeros)?;
    zero_points.iter().try_for_each(|&zero_point| Encoding::new(dtype, 1.0, zero_point).map(drop))?;
    Ok(Quantization::PerChannel { axis, scales: floats(scales)?, zero_points })
}

/// The scales and the zero points as tensors that broadcast against one of this rank.
pub(super) fn broadcast_parameters(quantization: &Quantization, rank: usize) -> Result<(Tensor, Tensor)> {
    let along = |axis: usize, len: usize| (0..rank).map(|dim| if dim == axis { len } else { 1 }).collect::<Vec<_>>();
    let floats = |axis, values: &[Float]| {
        Tensor::from_slice(&values.iter().map(|value| value.0).collect::<Vec<_>>(), &along(axis, values.len()))
    };
    Ok(match quantization {
        Quantization::PerTensor { scale, zero_point } => {
            (Tensor::scalar(scale.0, DType::F64)?, Tensor::scalar(*zero_point, DType::I64)?)
        }
        Quantization::PerChannel { axis, scales, zero_points } => {
            (floats(*axis, scales)?, Tensor::from_slice(zero_points, &along(*axis, zero_points.len()))?)
        }
        Quantization::PerChannelFloat { axis, scales, zero_points } => {
            (floats(*axis, scales)?, floats(*axis, zero_points)?)
        }
    })
}

pub(super) fn from_integers(
    cx: &Context,
    x: &Tensor,
    scale: &Value,
    zero_point: &Value,
    axis: Option<i64>,
) -> Result<Tensor> {
    let stores = |dtype: &DType| dtype.is_quantized() && dtype.stored() == x.dtype();
    let dtype = DType::ALL
        .iter()
        .copied()
        .find(stores)
        .ok_or_else(|| invalid!("no quantized dtype is stored as {}", x.dtype()))?;
    x.retyped(dtype, Some(Arc::new(described(cx, x, dtype, scale, zero_point, axis)?)))
}

pub(super) fn parameters(cx: &Context, x: &Tensor, per_channel: bool) -> Result<(Value, Value, Option<usize>)> {
    if !per_channel {
        return Encoding::of(x).map(|encoding| (encoding.scale.into(), encoding.zero_point.into(), None));
    }
    let (axis, dtypes) = match *quantization(x)? {
        Quantization::PerTensor { .. } => bail!("expected a tensor with a scale for each channel, not {x:?} with one"),
        Quantization::PerChannel { axis, .. } => (axis, [DType::F64, DType::I64]),
        Quantization::PerChannelFloat { axis, .. } => (axis, [DType::F32; 2]),
    };
    let (scales, zero_points) = broadcast_parameters(quantization(x)?, x.rank())?;
    let flat = |x: Tensor, dtype| cx.cast(&x.view(&[x.numel()])?, dtype).map(Value::from);
    Ok((flat(scales, dtypes[0])?, flat(zero_points, dtypes[1])?, Some(axis)))
}

pub(super) fn scheme(_: &Context, x: &Tensor) -> Result<i64> {
    Ok(match quantization(x)? {
        Quantization::PerTensor { .. } => 0,
        Quantization::PerChannel { .. } => 1,
        Quantization::PerChannelFloat { .. } => 4,
    })
}
