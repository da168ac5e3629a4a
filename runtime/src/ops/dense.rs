//! Matrix products, convolution and batch norm.

use unjit_graph::DType;
use unjit_graph::ops::arguments::dense;
use unjit_graph::ops::{DenseOp, ElementwiseOp};

use super::{Args, Fact, Family, Input, Layout};
use crate::backend::ConvSettings;
use crate::{Context, Dims, Result, Tensor, Value, broadcast_sizes};

impl Family for DenseOp {
    fn run(self, cx: &Context, args: Args) -> Result<Value> {
        match self {
            DenseOp::Linear => args.call(cx, |cx: &Context, x, weight, bias| cx.linear(x, weight, bias)),
            DenseOp::MatMul => args.call(cx, |cx: &Context, a, b| cx.matmul(a, b)),
            DenseOp::Convolution | DenseOp::TransposedConvolution => {
                let dense::Convolution { x, weight, bias, stride, padding, dilation, groups } = args.named();
                let settings = [stride, padding, dilation, groups].map(|setting| setting.value);
                let output_padding = args.values.last().copied().filter(|_| self == DenseOp::TransposedConvolution);
                let (x, weight) = (x.get()?, weight.get()?);
                let result = cx.convolution(x, weight, bias.get()?, &ConvSettings::new(settings, output_padding)?)?;
                cx.laid_out_as_convolved(result, x, weight, groups.get()?).map(Into::into)
            }
            DenseOp::BatchNorm => args.call(cx, batch_norm),
        }
    }

    fn fact(self, inputs: &[Input]) -> Fact {
        // A quantized weight is refused, so it says nothing.
        let dtype_of = |weight: &Input| weight.dtype().filter(|dtype| !dtype.is_quantized());
        match (self, inputs) {
            (DenseOp::Linear, [x, weight, _]) => {
                let rank = x.rank().zip(weight.rank()).and_then(|(x, weight)| (x + weight).checked_sub(2));
                Fact::Tensor { dtype: dtype_of(weight), rank }
            }
            (DenseOp::Convolution | DenseOp::TransposedConvolution, [x, weight, ..]) => {
                Fact::Tensor { dtype: dtype_of(weight), rank: x.rank() }
            }
            (DenseOp::MatMul, [a, b]) => {
                let ranks = a.rank().zip(b.rank()).filter(|(a, b)| *a.min(b) >= 2);
                Fact::Tensor { dtype: a.dtype(), rank: ranks.map(|(a, b)| a.max(b)) }
            }
            (DenseOp::BatchNorm, [x, ..]) => x.alike(),
            _ => Fact::Unknown,
        }
    }

    fn layout(self) -> Layout {
        if self == DenseOp::Linear { Layout::Own } else { Layout::Inherits }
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
    pub(crate) fn linear(&self, x: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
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
    pub(crate) fn matmul(&self, a: &Tensor, b: &Tensor) -> Result<Tensor> {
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

    /// The result has whichever of the two usual layouts suits the back end.
    pub(crate) fn convolution(
        &self,
        x: &Tensor,
        weight: &Tensor,
        bias: Option<&Tensor>,
        settings: &ConvSettings,
    ) -> Result<Tensor> {
        if x.rank() + 1 == weight.rank() {
            return self.convolution(&x.unsqueeze(0)?, weight, bias, settings)?.select(0, 0);
        }
        check_dtypes(x, [Some(weight), bias])?;
        let (shape, [_, outputs]) = (settings.shape(x.sizes(), weight.sizes())?, settings.channels(weight.sizes())?);
        ensure!(
            bias.is_none_or(|bias| bias.sizes() == [outputs]),
            "the bias {bias:?} does not suit {outputs} channels"
        );
        ensure!(weight.sizes()[0] > 0, "the weight {weight:?} has no filters");
        if shape.sizes.contains(&0) {
            return self.empty(&shape.sizes, x.dtype());
        }
        self.count_flops(shape.flops(weight.numel()));
        self.backend.convolution(x, weight, bias, &shape)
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
    let are_vectors = [weight, bias, Some(mean), Some(variance)].iter().flatten().all(|terms| terms.rank() == 1);
    ensure!(are_vectors, "a batch norm's weight, bias and statistics must be vectors");
    ensure!(x.sizes()[1] == mean.numel(), "{x:?} does not have the batch norm's {} channels", mean.numel());
    let [scale, shift] = cx.batch_norm_terms([weight, bias], [mean, variance], eps, x.dtype().promote(DType::F32))?;
    let sizes: Dims = (1..x.rank()).map(|dim| if dim == 1 { mean.numel() } else { 1 }).collect();
    let (scale, shift) = (scale.view(&sizes)?, shift.view(&sizes)?);
    let result = cx.map(ElementwiseOp::AddProduct, &[(&shift).into(), x.into(), (&scale).into(), 1i64.into()])?;
    cx.laid_out_like(cx.cast(&result, x.dtype())?, &[x])
}
