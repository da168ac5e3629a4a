//! Softmax and the norms. The kernels take float32; wider dtypes are composed from other ops.

use unjit_graph::DType;
use unjit_graph::ops::{ElementwiseOp, NormOp};
use unjit_kernels::softmax::Softmax;

use super::{Args, Fact, Family, Input, Layout};
use crate::backend::Affine;
use crate::{Context, Dims, Result, Tensor, Value, wrap_dim};

impl Family for NormOp {
    fn run(self, cx: &Context, args: Args) -> Result<Value> {
        let softmax = |kind| args.call(cx, |cx: &Context, x, dim| cx.softmax(kind, x, dim));
        match self {
            NormOp::Softmax => softmax(Softmax::Plain),
            NormOp::LogSoftmax => softmax(Softmax::Log),
            NormOp::SafeSoftmax => softmax(Softmax::Safe),
            NormOp::LayerNorm => args.call(cx, layer_norm),
            NormOp::RmsNorm => args.call(cx, rms_norm),
            NormOp::GroupNorm | NormOp::InstanceNorm => {
                let channels_last = self == NormOp::GroupNorm && args.get::<&Tensor>(0)?.suggests_channels_last();
                group_norm(cx, self, args, channels_last).map(Value::from)
            }
        }
    }

    fn fact(self, inputs: &[Input]) -> Fact {
        inputs[0].alike()
    }

    fn layout(self) -> Layout {
        match self {
            NormOp::Softmax | NormOp::LogSoftmax | NormOp::SafeSoftmax | NormOp::LayerNorm => Layout::Own,
            NormOp::RmsNorm | NormOp::GroupNorm | NormOp::InstanceNorm => Layout::Inherits,
        }
    }
}

/// The dtype to compute in: float32 for the floats that are narrower.
pub(super) fn working_dtype(x: &Tensor) -> Result<DType> {
    ensure!(x.dtype().is_float(), "expected a floating-point tensor, not {x:?}");
    Ok(x.dtype().promote(DType::F32))
}

impl Context<'_> {
    pub(crate) fn softmax(&self, kind: Softmax, x: &Tensor, dim: i64) -> Result<Tensor> {
        let dim = wrap_dim(dim, x.rank())?;
        if x.numel() == 0 {
            return self.empty(x.sizes(), x.dtype());
        }
        if x.rank() == 0 {
            return self.softmax(kind, &x.unsqueeze(0)?, 0)?.view(&[]);
        }
        let wide = self.contiguous_as(x, working_dtype(x)?)?;
        let result = match wide.dtype() {
            DType::F32 => self.backend.softmax(kind, &wide, dim)?,
            _ => composed_softmax(self, kind, &wide, dim)?,
        };
        self.cast(&result, x.dtype())
    }
}

fn composed_softmax(cx: &Context, kind: Softmax, x: &Tensor, dim: usize) -> Result<Tensor> {
    let peak = cx.amax(x, &[dim], true)?;
    let shifted = cx.sub(x, &peak)?;
    let powers = cx.unary(ElementwiseOp::Exp, &shifted)?;
    let total = cx.sum(&powers, &[dim], true)?;
    match kind {
        Softmax::Plain => cx.div(&powers, &total),
        Softmax::Log => cx.sub(&shifted, &cx.unary(ElementwiseOp::Log, &total)?),
        Softmax::Safe => {
            let is_blank = cx.binary(ElementwiseOp::Equal, &peak, f64::NEG_INFINITY)?;
            cx.select_where(&is_blank, 0.0, &cx.div(&powers, &total)?)
        }
    }
}

/// Checks that a norm's parameters have these sizes, and converts them.
fn affine(cx: &Context, parameters: [Option<&Tensor>; 2], sizes: &[usize], dtype: DType, eps: f64) -> Result<Affine> {
    let [weight, bias] = parameters.map(|parameter| {
        let convert = |parameter: &Tensor| {
            ensure!(parameter.sizes() == sizes, "expected a weight and a bias of sizes {sizes:?}, not {parameter:?}");
            cx.contiguous_as(parameter, dtype)
        };
        parameter.map(convert).transpose()
    });
    Ok(Affine { weight: weight?, bias: bias?, eps })
}

/// Divides by the deviation along `dims`: from the mean if `centered`, or else from zero.
fn standardize(cx: &Context, x: &Tensor, dims: &[usize], centered: bool, eps: f64) -> Result<Tensor> {
    // The second round takes out what the rounding of the mean left in, so that constant data gives zeros.
    let center = |x: &Tensor| cx.sub(x, &cx.mean(x, dims, true)?);
    let x = if centered { center(&center(x)?)? } else { x.clone() };
    let variance = cx.add(&cx.mean(&cx.mul(&x, &x)?, dims, true)?, eps)?;
    cx.mul(&x, &cx.unary(ElementwiseOp::Rsqrt, &variance)?)
}

/// Applies the weight and the bias, seen at `sizes`.
fn rescale(cx: &Context, mut x: Tensor, affine: &Affine, sizes: &[usize]) -> Result<Tensor> {
    if let Some(weight) = &affine.weight {
        x = cx.mul(&x, &weight.view(sizes)?)?;
    }
    affine.bias.iter().try_fold(x, |x, bias| cx.add(&x, &bias.view(sizes)?))
}

fn layer_norm(
    cx: &Context,
    x: &Tensor,
    sizes: Dims,
    weight: Option<&Tensor>,
    bias: Option<&Tensor>,
    eps: f64,
) -> Result<Tensor> {
    let dtype = working_dtype(x)?;
    normalize_rows(cx, x, dtype, &sizes, true, &affine(cx, [weight, bias], &sizes, dtype, eps)?)
}

fn rms_norm(cx: &Context, x: &Tensor, sizes: Dims, weight: Option<&Tensor>, eps: Option<f64>) -> Result<Tensor> {
    let dtype = if x.dtype().is_complex() { x.dtype() } else { working_dtype(x)? };
    let eps = eps.unwrap_or(if dtype.real() == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() });
    normalize_rows(cx, x, dtype, &sizes, false, &affine(cx, [weight, None], &sizes, dtype, eps)?)
}

fn normalize_rows(
    cx: &Context,
    x: &Tensor,
    dtype: DType,
    sizes: &[usize],
    centered: bool,
    affine: &Affine,
) -> Result<Tensor> {
    ensure!(!sizes.is_empty() && x.sizes().ends_with(sizes), "{x:?} does not end in the normalized sizes {sizes:?}");
    let wide = cx.contiguous_as(x, dtype)?;
    let result = if x.numel() == 0 {
        wide
    } else if dtype == DType::F32 {
        cx.backend.layer_norm(&wide, sizes.iter().product(), centered, affine)?
    } else {
        let dims: Dims = (x.rank() - sizes.len()..x.rank()).collect();
        rescale(cx, standardize(cx, &wide, &dims, centered, affine.eps)?, affine, sizes)?
    };
    cx.cast(&result, x.dtype())
}

/// A group or an instance norm.
pub(crate) fn group_norm(cx: &Context, op: NormOp, args: Args, channels_last: bool) -> Result<Tensor> {
    let (x, rest): (&Tensor, _) = (args.get(0)?, if op == NormOp::GroupNorm { 2 } else { 1 });
    let (weight, bias, eps) = (args.get(rest)?, args.get(rest + 1)?, args.get(rest + 2)?);
    let &[batch, channels, ..] = x.sizes() else { bail!("expected a batch and channels, not {x:?}") };
    let groups = if op == NormOp::GroupNorm { args.get(1)? } else { channels.max(1) };
    if op == NormOp::InstanceNorm && x.numel() == 0 {
        return cx.empty(x.sizes(), x.dtype());
    }
    ensure!(groups > 0 && channels % groups == 0, "{channels} channels do not make {groups} equal groups");
    ensure!(!x.sizes()[1..].contains(&0), "only the batch of {x:?} may be empty");
    let dtype = working_dtype(x)?;
    let affine = affine(cx, [weight, bias], &[channels], dtype, eps)?;
    let wide = if channels_last { cx.channels_last(&cx.cast(x, dtype)?)? } else { cx.contiguous_as(x, dtype)? };
    let result = if x.numel() == 0 {
        wide
    } else if dtype == DType::F32 {
        cx.backend.group_norm(&wide, groups, &affine)?
    } else {
        let grouped = cx.reshape(&wide, &[batch, groups, channels / groups, x.numel() / batch / channels])?;
        let standard = standardize(cx, &grouped, &[2, 3], true, eps)?;
        cx.reshape(&rescale(cx, standard, &affine, &[groups, channels / groups, 1])?, x.sizes())?
    };
    cx.cast(&result, x.dtype())
}
