//! Elementwise arithmetic on quantized tensors.

use unjit_graph::DType;
use unjit_graph::ops::ElementwiseOp::{self, Add, Mul, Relu, Round};

use super::convert::{dequantize_fused, encode};
use super::dense;
use super::encoding::{Encoding, integers, limits, number};
use crate::backend::ByteArithmetic;
use crate::ops::Args;
use crate::{Context, MemoryFormat, Result, Tensor, Value, broadcast_sizes, memory_order};

/// Applies a function from quantized tensors to quantized tensors that treats each element alone. A byte has only 256
/// values, so for a larger tensor the function runs on those, and the rest is a look-up.
pub(crate) fn by_table(cx: &Context, x: &Tensor, function: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    if x.numel() <= 256 || !Encoding::of(x).is_ok_and(Encoding::is_bytes) {
        return function(x);
    }
    let bytes: [u8; 256] = std::array::from_fn(|byte| byte as u8);
    let table = function(&Encoding::of(x)?.wrap(&Tensor::from_slice(&bytes, &[256])?)?)?;
    let Ok(entries) = table.raw()?.try_into() else { return function(x) };
    Encoding::of(&table)?.wrap(&cx.backend.look_up(&dense(cx, x)?, entries)?)
}

/// The same real numbers under one scale and zero point, which default to the first tensor's.
pub(super) fn requantize_all(
    cx: &Context,
    tensors: &[Tensor],
    scale: Option<f64>,
    zero_point: Option<i64>,
) -> Result<Vec<Tensor>> {
    let first = Encoding::of(tensors.first().ok_or_else(|| invalid!("there are no tensors to join"))?)?;
    let to = Encoding::new(first.dtype, scale.unwrap_or(first.scale), zero_point.unwrap_or(first.zero_point))?;
    let requantize = |x: &Tensor| {
        ensure!(x.dtype() == to.dtype, "{x:?} cannot join {} tensors", to.dtype);
        if Encoding::of(x)? == to { Ok(x.clone()) } else { by_table(cx, x, |x| encode(cx, &cx.dequantize(x)?, to)) }
    };
    tensors.iter().map(requantize).collect()
}

/// The integer that stands for a real number.
pub(super) fn integer_of(cx: &Context, real: f64, encoding: Encoding) -> Result<i64> {
    Ok(integers(&encode(cx, &Tensor::scalar(real, DType::F32)?, encoding)?)?.item()?.to())
}

/// The integers less `zero_point`, as floats.
pub(super) fn steps(cx: &Context, x: &Tensor, zero_point: i64) -> Result<Tensor> {
    cx.cast(&cx.sub(&cx.cast(&integers(x)?, DType::I64)?, zero_point)?, DType::F32)
}

/// `round(steps * multiplier) + zero_point`.
pub(super) fn from_steps(cx: &Context, steps: Tensor, multiplier: f32, to: Encoding) -> Result<Tensor> {
    let rounded = cx.unary(Round, &cx.mul(&steps, f64::from(multiplier))?)?;
    to.wrap(&encode(cx, &rounded, Encoding { scale: 1.0, ..to })?)
}

/// Holds the integers between those of two real numbers.
pub(super) fn clamp(cx: &Context, x: &Tensor, low: Option<f64>, high: Option<f64>) -> Result<Tensor> {
    let (encoding, (least, most)) = (Encoding::of(x)?, limits(x.dtype())?);
    let bound = |real: Option<f64>, limit| real.map_or(Ok(limit), |real| integer_of(cx, real, encoding));
    let (low, high) = (bound(low, least)?, bound(high, most)?);
    encoding.wrap(&match x.dtype() {
        DType::QUInt8 => cx.backend.clamp_bytes(&dense(cx, x)?, low as u8, high as u8)?,
        _ => cx.map(ElementwiseOp::Clamp, &[(&integers(x)?).into(), low.into(), high.into()])?,
    })
}

pub(super) fn combine(cx: &Context, op: ByteArithmetic, args: Args) -> Result<Value> {
    let (x, y, relu) = (args.get::<&Tensor>(0)?, args.get::<&Tensor>(1)?, args.get(4)?);
    let (a, b, to) = (Encoding::of(x)?, Encoding::of(y)?, Encoding::new(x.dtype(), args.get(2)?, args.get(3)?)?);
    ensure!(a.dtype == b.dtype, "the operands {x:?} and {y:?} must have one dtype");
    if !to.is_bytes() {
        let finish = |op: ElementwiseOp, x: Tensor, y: Tensor| {
            cx.binary(op, &x, &y).and_then(|z| if relu { cx.unary(Relu, &z) } else { Ok(z) })
        };
        let result = if op == ByteArithmetic::Add {
            encode(cx, &finish(Add, dequantize_fused(cx, x)?, dequantize_fused(cx, y)?)?, to)
        } else {
            let product = finish(Mul, steps(cx, x, a.zero_point)?, steps(cx, y, b.zero_point)?)?;
            from_steps(cx, product, a.scale as f32 * b.scale as f32 * (to.scale as f32).recip(), to)
        };
        return result.map(Value::from);
    }
    let sizes = broadcast_sizes(x.sizes(), y.sizes())?;
    // Both ops commute, so the larger operand can go first and give the layout.
    let [(x, a), (y, b)] = if x.numel() < y.numel() { [(y, b), (x, a)] } else { [(x, a), (y, b)] };
    let x = a.unsigned(cx, &x.expand(&sizes)?)?;
    let y = b.unsigned(cx, &repeating_part(cx, &y.expand(&sizes)?, &x)?)?;
    Ok(to.finish(cx, cx.backend.combine(op, [(&x, a.affine()), (&y, b.affine())], to.affine(), relu)?)?.into())
}

/// `y` in the layout of `x`, without the outer dimensions along which it only repeats.
fn repeating_part(cx: &Context, y: &Tensor, x: &Tensor) -> Result<Tensor> {
    /// Shorter stretches would leave the kernel's vectors mostly empty.
    const LEAST_LEN: usize = 16;
    if y.strides() == x.strides() {
        return Ok(y.clone());
    }
    let outermost_first: Vec<usize> = memory_order(x.sizes(), x.strides()).into_iter().rev().collect();
    let mut y = y.permute(&outermost_first)?;
    while y.rank() > 1 && (y.sizes()[0] == 1 || y.strides()[0] == 0 && y.numel() >= LEAST_LEN * y.sizes()[0].max(1)) {
        y = y.select(0, 0)?;
    }
    if y.is_contiguous() { Ok(y) } else { cx.copy(&y, MemoryFormat::Contiguous) }
}

/// It moves the zero point, and widens the scale if that would leave the dtype.
pub(super) fn add_number(cx: &Context, x: &Tensor, addend: &Value) -> Result<Tensor> {
    let (from, (least, most)) = (Encoding::of(x)?, limits(x.dtype())?);
    let shift = (number(addend)?.to::<f64>() / from.scale).round_ties_even();
    ensure!(shift.abs() <= i32::MAX.into(), "the number is {shift} steps of the tensor's scale, which is too many");
    let moved = from.zero_point - shift as i64;
    let widening = (most.max(moved) - least.min(moved)) as f64 / (most - least) as f64;
    let to = Encoding { scale: widening * from.scale, zero_point: moved.clamp(least, most), ..from };
    if to.zero_point == moved {
        return to.wrap(x);
    }
    by_table(cx, x, |x| from_steps(cx, steps(cx, x, moved)?, from.scale as f32 * (to.scale as f32).recip(), to))
}

/// It changes the scale, and mirrors the integers for a negative number.
pub(super) fn mul_number(cx: &Context, x: &Tensor, factor: &Value) -> Result<Tensor> {
    let (from, (least, most), factor) = (Encoding::of(x)?, limits(x.dtype())?, number(factor)?.to::<f64>());
    let scaled = Encoding { scale: factor.abs() * from.scale, ..from };
    if factor > 0.0 {
        scaled.wrap(x)
    } else if factor == 0.0 {
        Encoding { scale: 1.0, zero_point: 0, ..from }.wrap(&cx.mul(&integers(x)?, 0)?)
    } else {
        let mirrored = cx.unary(ElementwiseOp::BitNot, &integers(x)?)?;
        Encoding { zero_point: least + most - from.zero_point, ..scaled }.wrap(&mirrored)
    }
}
