//! Matrix products, convolution and batch norm.

mod convolution;

pub(crate) use convolution::{ConvSettings, per_axis};
use unjit_graph::DType;
use unjit_graph::ops::{DenseOp, ElementwiseOp};

use super::Args;
use crate::{Context, Dims, Result, Tensor, Value, broadcast_sizes};

pub(super) fn run(cx: &Context, op: DenseOp, args: Args) -> Result<Value> {
    match op {
        DenseOp::Linear => args.call(cx, |cx: &Context, x, weight, bias| cx.linear(x, weight, bias)),
        DenseOp::MatMul => args.call(cx, |cx: &Context, a, b| cx.matmul(a, b)),
        DenseOp::Convolution | DenseOp::TransposedConvolution => {
            let (x, weight) = (args.get(0)?, args.get(1)?);
            let result = cx.convolution(x, weight, args.get(2)?, &ConvSettings::new(&args.values[3..])?)?;
            cx.laid_out_like(result, &[x, weight]).map(Into::into)
        }
        DenseOp::BatchNorm => args.call(cx, batch_norm),
    }
}

fn check_dtypes(x: &Tensor, others: [Option<&Tensor>; 2]) -> Result<()> {
    ensure!(x.dtype() != DType::Bool, "bool tensors cannot be multiplied and summed; convert them to numbers");
    for other in others.into_iter().flatten() {
        ensure!(other.dtype() == x.dtype(), "{x:?} and {other:?} differ in dtype; convert one of them");
    }
    Ok(())
}

impl Context<'_> {
    /// `x @ weight.T + bias`.
    pub fn linear(&self, x: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
        ensure!(matches!(weight.rank(), 1 | 2), "a linear layer's weight has one or two dimensions, unlike {weight:?}");
        let right = weight.transpose(0, -1)?;
        match bias {
            Some(bias) if weight.rank() == 1 || bias.sizes() != &weight.sizes()[..1] => {
                let product = self.matmul(x, &right)?;
                check_dtypes(x, [Some(bias), None])?;
                self.add(&product, &bias.expand(product.sizes())?)
            }
            _ => self.multiply(x, &right, bias),
        }
    }

    /// `torch.matmul`.
    pub fn matmul(&self, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        self.multiply(a, b, None)
    }

    fn multiply(&self, a: &Tensor, b: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
        ensure!(a.rank() > 0 && b.rank() > 0, "a matrix product needs at least one dimension, not {a:?} and {b:?}");
        check_dtypes(a, [Some(b), bias])?;
        if b.rank() == 1 {
            return self.multiply(a, &b.unsqueeze(1)?, None)?.squeeze(Some(&[-1]));
        }
        let ((a_batch, depth), (b_batch, right)) = (a.sizes().split_at(a.rank() - 1), b.sizes().split_at(b.rank() - 2));
        ensure!(depth[0] == right[0], "the matrices {a:?} and {b:?} cannot be multiplied");
        let product = if a.rank() == 2 && b.rank() == 2 {
            self.backend.matmul(a, b, bias)?
        } else if b.rank() == 2 {
            let rows = self.reshape(a, &[a_batch.iter().product(), depth[0]])?;
            self.backend.matmul(&rows, b, bias)?.view(&joined(a_batch, &right[1..]))?
        } else if a.rank() == 1 {
            return self.multiply(&a.unsqueeze(0)?, b, bias)?.squeeze(Some(&[-2]));
        } else {
            let (a_batch, left) = a.sizes().split_at(a.rank() - 2);
            let batch = broadcast_sizes(a_batch, b_batch)?;
            self.backend.matmul(&a.expand(&joined(&batch, left))?, &b.expand(&joined(&batch, right))?, bias)?
        };
        self.count_flops(product.numel().saturating_mul(2 * depth[0]));
        Ok(product)
    }

    /// What a batch norm multiplies each channel by, and what it then adds.
    pub(crate) fn batch_norm_terms(
        &self,
        [weight, bias]: [Option<&Tensor>; 2],
        [mean, variance]: [&Tensor; 2],
        eps: f64,
        dtype: DType,
    ) -> Result<[Tensor; 2]> {
        let flat = |terms: &Tensor| {
            ensure!(terms.numel() == mean.numel(), "a batch norm's {terms:?} and {mean:?} differ in length");
            self.reshape(&self.cast(terms, dtype)?, &[mean.numel()])
        };
        let inverse = self.unary(ElementwiseOp::Rsqrt, &self.add(&flat(variance)?, eps)?)?;
        let scale = weight.map_or(Ok(inverse.clone()), |weight| self.mul(&inverse, &flat(weight)?))?;
        let offset = self.mul(&flat(mean)?, &scale)?;
        let shift = bias.map_or_else(|| self.mul(&offset, -1.0), |bias| self.sub(&flat(bias)?, &offset))?;
        Ok([scale, shift])
    }

    /// The result of a convolution or a pooling with PyTorch's strides: channels-last if an operand looks so.
    pub(crate) fn laid_out_like(&self, result: Tensor, operands: &[&Tensor]) -> Result<Tensor> {
        let channels_last =
            result.rank() == operands[operands.len() - 1].rank() && operands.iter().any(|x| x.suggests_channels_last());
        let strides = if channels_last {
            crate::channels_last_strides(result.sizes())
        } else {
            crate::contiguous_strides(result.sizes())
        };
        if if channels_last { result.is_channels_last() } else { result.is_contiguous() } {
            return result.as_strided(result.sizes().into(), strides, result.offset());
        }
        self.copy_as(&result, result.dtype(), strides)
    }
}

pub(super) fn joined(first: &[usize], second: &[usize]) -> Dims {
    first.iter().chain(second).copied().collect()
}

fn batch_norm(
    cx: &Context,
    x: &Tensor,
    weight: Option<&Tensor>,
    bias: Option<&Tensor>,
    mean: &Tensor,
    variance: &Tensor,
    eps: f64,
) -> Result<Tensor> {
    if x.numel() == 0 {
        return Ok(x.clone());
    }
    ensure!(x.dtype().is_float() && x.rank() >= 2, "batch norm needs floats in two dimensions or more, not {x:?}");
    ensure!(x.sizes()[1] == mean.numel(), "{x:?} does not have the batch norm's {} channels", mean.numel());
    let [scale, shift] = cx.batch_norm_terms([weight, bias], [mean, variance], eps, x.dtype().promote(DType::F32))?;
    let sizes: Dims = (1..x.rank()).map(|dim| if dim == 1 { mean.numel() } else { 1 }).collect();
    let (scale, shift) = (scale.view(&sizes)?, shift.view(&sizes)?);
    let result = cx.map(ElementwiseOp::AddProduct, &[(&shift).into(), x.into(), (&scale).into(), 1i64.into()])?;
    cx.laid_out_like(cx.cast(&result, x.dtype())?, &[x])
}
