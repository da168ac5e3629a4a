//! Tensors made from numbers.

use num_complex::{Complex32, Complex64};
use unjit_graph::DType;
use unjit_graph::ops::FactoryOp;

use super::tensor::fill_value;
use super::{Args, Fact, Family, Input, Layout};
use crate::{Context, Dims, Element, MemoryFormat, Result, Scalar, Tensor, Value, contiguous_strides, default_dtype};

impl Family for FactoryOp {
    fn run(self, cx: &Context, args: Args) -> Result<Value> {
        match self {
            FactoryOp::Full => args.call(cx, full),
            FactoryOp::FullLike => args.call(cx, full_like),
            FactoryOp::Range => args.call(cx, range),
            FactoryOp::Spaced => args.call(cx, spaced),
        }
    }

    fn fact(self, inputs: &[Input]) -> Fact {
        match (self, inputs) {
            (FactoryOp::Full, [sizes, _, dtype, _]) => Fact::Tensor { dtype: dtype.get(), rank: sizes.length() },
            (FactoryOp::FullLike, [x, _, dtype, _]) => {
                Fact::Tensor { dtype: if dtype.is_none() { x.dtype() } else { dtype.get() }, rank: x.rank() }
            }
            _ => Fact::Unknown,
        }
    }

    fn layout(self) -> Layout {
        if self == FactoryOp::FullLike { Layout::Inherits } else { Layout::Own }
    }
}

fn filled(cx: &Context, sizes: &[usize], strides: Dims, value: Scalar, dtype: DType) -> Result<Tensor> {
    ensure!(!dtype.is_quantized(), "a {dtype} tensor needs a scale and a zero point");
    cx.copy_as(&fill_value(value, dtype)?.expand(sizes)?, dtype, strides)
}

fn full(
    cx: &Context,
    sizes: Dims,
    value: Scalar,
    dtype: Option<DType>,
    format: Option<MemoryFormat>,
) -> Result<Tensor> {
    let strides = contiguous_strides(&sizes);
    let strides = format.map_or(Ok(strides.clone()), |format| format.strides_like(&sizes, &strides))?;
    filled(cx, &sizes, strides, value, dtype.unwrap_or(value.default_dtype()))
}

fn full_like(
    cx: &Context,
    x: &Tensor,
    value: Scalar,
    dtype: Option<DType>,
    format: Option<MemoryFormat>,
) -> Result<Tensor> {
    let strides = format.unwrap_or(MemoryFormat::Preserve).strides_like(x.sizes(), x.strides())?;
    filled(cx, x.sizes(), strides, value, dtype.unwrap_or(x.dtype()))
}

fn range(cx: &Context, start: Scalar, end: Scalar, step: Scalar, dtype: Option<DType>, closed: bool) -> Result<Tensor> {
    let bounds = [start, end, step];
    let are_ints = bounds.iter().all(|bound| bound.default_dtype().is_integral());
    let dtype = dtype.unwrap_or(if are_ints && !closed { DType::I64 } else { default_dtype() });
    ensure!(dtype != DType::Bool && !dtype.is_complex(), "a range cannot be {dtype}");
    let ([start, end, step], [first, last, stride]) = (bounds.map(Scalar::to::<f64>), bounds.map(Scalar::to::<i64>));
    ensure!(start.is_finite() && end.is_finite(), "the range from {start} to {end} is not finite");
    let advances = (step > 0.0 && end >= start) || (step < 0.0 && end <= start);
    ensure!(advances, "a step of {step} does not lead from {start} to {end}");
    let length = match (closed, are_ints) {
        (true, _) => ((end - start) / step + 1.0) as usize,
        (false, true) => last.abs_diff(first).div_ceil(stride.unsigned_abs()) as usize,
        (false, false) => ((end - start) / step).ceil() as usize,
    };
    let numbers = if dtype.is_integral() {
        Tensor::from_fn(length, |at| first.wrapping_add(stride.wrapping_mul(at as i64)))
    } else {
        Tensor::from_fn(length, |at| start + step * at as f64)
    };
    cx.cast(&numbers?, dtype)
}

/// The first half counts up from `start` and the second down from `end`, so that both ends are exact.
fn spaced(
    cx: &Context,
    start: Scalar,
    end: Scalar,
    steps: usize,
    base: Option<f64>,
    dtype: Option<DType>,
) -> Result<Tensor> {
    let implied = default_dtype().promote(start.default_dtype()).promote(end.default_dtype());
    let dtype = dtype.unwrap_or(implied);
    ensure!(dtype.is_complex() || !implied.is_complex(), "complex bounds do not fit in {dtype}");
    let narrow = with_element!(dtype, T => (|z| T::from_complex(z).to_complex()) as fn(Complex64) -> Complex64);
    let (start, end) = (narrow(start.to()), narrow(end.to()));
    // PyTorch rounds the step to float32, unless it is for doubles, integers or exponents.
    let is_single = !dtype.is_integral() && dtype.real() != DType::F64 && base.is_none();
    let round = |z| if is_single { Complex32::from_complex(z).to_complex() } else { z };
    let step = round(round(end - start) / steps.saturating_sub(1) as f64);
    let point = |at: usize| match at {
        0 => start,
        _ if at < steps / 2 => start + step * at as f64,
        _ => end - step * (steps - at - 1) as f64,
    };
    let numbers = if dtype.is_complex() {
        Tensor::from_fn(steps, |at| base.map_or(point(at), |base| Complex64::from(base).powc(point(at))))
    } else {
        Tensor::from_fn(steps, |at| base.map_or(point(at).re, |base| base.powf(point(at).re)))
    };
    cx.cast(&numbers?, dtype)
}
