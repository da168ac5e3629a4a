//! Norms that take in the ops before them, or that keep their input's layout.

use std::fmt;
use std::sync::Arc;

use unjit_cpu::norm::LayerNorm;
use unjit_graph::ops::{ElementwiseOp, NormOp};
use unjit_graph::{DType, ValueId};

use super::replay::Replay;
use super::{At, Editor};
use crate::ir::{Fused, Op};
use crate::ops::{self, Args, norm};
use crate::{Buffer, Context, Dims, Result, Tensor, Value};

/// A layer or RMS norm whose arguments are constants. Its inputs are `x`, and perhaps a residual to add to that first.
struct ConstantNorm {
    op: NormOp,
    plain: Replay,
    sizes: Dims,
    weight: Option<Tensor>,
    bias: Option<Tensor>,
    epsilon: f32,
}

pub(super) fn with_residual(e: &mut Editor, at: At) -> Result<()> {
    if let Some((step, inputs)) = ConstantNorm::at(e, at) {
        e.replace(at, Op::Fused(Arc::new(step)), inputs);
    }
    Ok(())
}

impl ConstantNorm {
    fn at(e: &Editor, at: At) -> Option<(Self, Vec<ValueId>)> {
        let (op, [x, sizes, weight], bias, epsilon) = match e.inputs_of(at, NormOp::LayerNorm) {
            Some([x, sizes, weight, bias, eps]) => (NormOp::LayerNorm, [x, sizes, weight], e.get(bias)?, e.get(eps)?),
            None => {
                let [x, sizes, weight, eps] = e.inputs_of(at, NormOp::RmsNorm)?;
                (NormOp::RmsNorm, [x, sizes, weight], None, e.get::<Option<f64>>(eps)?.unwrap_or(f32::EPSILON.into()))
            }
        };
        let terms = e.made_by::<2>(x, ElementwiseOp::Add).filter(|_| e.use_count(x) == 1);
        let (nodes, inputs) = match terms {
            Some(terms) => (vec![e.producer(x)?, at], terms.to_vec()),
            None => (vec![at], vec![x]),
        };
        let plain = Replay::record(e, &nodes, &inputs)?;
        let step = Self { op, plain, sizes: e.get(sizes)?, weight: e.get(weight)?, bias, epsilon: epsilon as f32 };
        let fits = |x: &Tensor| x.dtype() == DType::F32 && x.is_contiguous() && *x.sizes() == *step.sizes;
        (!step.sizes.is_empty() && step.weight.iter().chain(&step.bias).all(fits)).then_some((step, inputs))
    }

    fn kernel(&self) -> Result<LayerNorm<'_>> {
        Ok(LayerNorm {
            len: self.sizes.iter().product(),
            weight: self.weight.as_ref().map(Tensor::elements).transpose()?,
            bias: self.bias.as_ref().map(Tensor::elements).transpose()?,
            epsilon: self.epsilon,
            centered: self.op == NormOp::LayerNorm,
        })
    }
}

impl Fused for ConstantNorm {
    fn run(&self, cx: &Context, args: Args) -> Result<Value> {
        fn rows<'v>(value: &'v Value, sizes: &[usize]) -> Option<&'v Tensor> {
            value.as_tensor().filter(|x| x.dtype() == DType::F32 && x.is_contiguous() && x.sizes().ends_with(sizes))
        }
        if let Some(x) = rows(args.values[0], &self.sizes)
            && let residual = args.values.get(1).map(|residual| rows(residual, x.sizes()))
            && residual.is_none_or(|residual| residual.is_some_and(|residual| residual.rank() == x.rank()))
        {
            let (mut output, residual) = (Buffer::new(x.sizes())?, residual.flatten().map(Tensor::elements));
            self.kernel()?.apply(cx.threads, x.elements()?, residual.transpose()?, &mut output);
            return Tensor::new(output, x.sizes()).map(Value::from);
        }
        self.plain.run(cx, args.values)
    }
}

impl fmt::Display for ConstantNorm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "constant_{}", self.op.signature().name)
    }
}

/// A group or instance norm that leaves any channels-last input so, for the convolutions around it.
struct LayoutKeepingNorm(NormOp);

pub(super) fn keep_layout(e: &mut Editor, at: At) -> Result<()> {
    if let Some(op) = [NormOp::GroupNorm, NormOp::InstanceNorm].into_iter().find(|&op| e.node(at).op.is(op))
        && !e.is_observed(e.output(at))
    {
        e.replace(at, Op::Fused(Arc::new(LayoutKeepingNorm(op))), e.node(at).inputs.clone());
    }
    Ok(())
}

impl Fused for LayoutKeepingNorm {
    fn run(&self, cx: &Context, args: Args) -> Result<Value> {
        let x: &Tensor = args.get(0)?;
        if !x.dtype().is_float() || x.numel() == 0 {
            return ops::run(cx, self.0.into(), args.values);
        }
        norm::group_norm(cx, self.0, args, x.is_channels_last()).map(Value::from)
    }

    fn changes_layout(&self) -> bool {
        true
    }
}

impl fmt::Display for LayoutKeepingNorm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}_in_any_layout", self.0.signature().name)
    }
}
