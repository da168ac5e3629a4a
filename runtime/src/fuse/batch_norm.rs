//! Spells out a batch norm with constant statistics as a product and a sum, which a `Map` then takes in.

use std::fmt;
use std::sync::Arc;

use unjit_graph::DType;
use unjit_graph::ops::{DenseOp, ElementwiseOp};

use super::{At, Editor};
use crate::ir::{Fused, Op};
use crate::ops::Args;
use crate::passes::Fact;
use crate::{Context, Dims, Result, Tensor, Value};

/// Gives a constant vector as the channels of its argument, which it checks as a batch norm does.
struct PerChannel(Tensor);

impl Fused for PerChannel {
    fn run(&self, _: &Context, args: Args) -> Result<Value> {
        let (x, channels) = (args.get::<&Tensor>(0)?, self.0.numel());
        if x.numel() == 0 {
            return self.0.select(0, 0).map(Value::from);
        }
        ensure!(x.sizes().get(1) == Some(&channels), "{x:?} does not have the batch norm's {channels} channels");
        let sizes: Dims = (1..x.rank()).map(|dim| if dim == 1 { channels } else { 1 }).collect();
        self.0.view(&sizes).map(Value::from)
    }
}

impl fmt::Display for PerChannel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("per_channel")
    }
}

pub(super) fn spell_out(e: &mut Editor, at: At) -> Result<()> {
    let Some([x, weight, bias, mean, variance, eps]) = e.inputs_of(at, DenseOp::BatchNorm) else { return Ok(()) };
    if !matches!(e.fact(x), Fact::Tensor { dtype: Some(DType::F32), .. }) || e.is_observed(e.output(at)) {
        return Ok(());
    }
    let terms = || {
        let (affine, statistics) = ([e.get(weight)?, e.get(bias)?], [e.get(mean)?, e.get(variance)?]);
        e.cx.batch_norm_terms(affine, statistics, e.get(eps)?, DType::F32).ok().filter(|[scale, _]| scale.numel() > 0)
    };
    let Some(terms) = terms() else { return Ok(()) };
    let [scale, shift] = terms.map(|terms| {
        crate::model::freeze(&terms.clone().into());
        e.insert(at, Op::Fused(Arc::new(PerChannel(terms))), vec![x])
    });
    let one = e.add_constant(1i64);
    e.replace(at, ElementwiseOp::AddProduct.into(), vec![shift, x, scale, one]);
    Ok(())
}
