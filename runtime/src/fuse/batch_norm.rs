//! Spells out a batch norm with constant statistics as a product and a sum, which a `Map` then takes in.

use std::sync::Arc;

use unjit_graph::DType;
use unjit_graph::ops::{DenseOp, ElementwiseOp};

use super::{At, Editor};
use crate::Result;
use crate::error::Speculative;
use crate::ir::Op;
use crate::steps::PerChannel;

pub(super) fn spell_out(e: &mut Editor, at: At) -> Result<()> {
    let Some([x, weight, bias, mean, variance, eps]) = e.inputs_of(at, DenseOp::BatchNorm) else { return Ok(()) };
    if e.fact(x).dtype() != Some(DType::F32) || e.shows_strides(e.output(at)) {
        return Ok(());
    }
    let constants = || Some(([e.get(weight)?, e.get(bias)?], [e.get(mean)?, e.get(variance)?], e.get(eps)?));
    let Some((affine, statistics, eps)) = constants() else { return Ok(()) };
    let terms = e.cx.batch_norm_terms(affine, statistics, eps, DType::F32).unless_refused()?;
    let Some(terms) = terms.filter(|[scale, _]| scale.numel() > 0) else { return Ok(()) };
    let [scale, shift] = terms.map(|terms| {
        terms.storage().freeze();
        e.insert(at, Op::Fused(Arc::new(PerChannel(terms))), vec![x])
    });
    let one = e.add_constant(1i64);
    e.replace(at, ElementwiseOp::AddProduct.into(), vec![shift, x, scale, one]);
    Ok(())
}
