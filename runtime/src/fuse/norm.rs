//! Layer and RMS norms with constant parameters, and the sum before them.

use unjit_graph::ValueId;
use unjit_graph::ops::ElementwiseOp;
use unjit_graph::ops::arguments::norm;

use super::{At, Editor};
use crate::Result;
use crate::backend::{Region, RowNorm};

pub(super) fn fuse(e: &mut Editor, at: At) -> Result<()> {
    let Some((x, norm)) = constant_norm(e, at) else { return Ok(()) };
    let sum = e.producer(x).filter(|&sum| e.node(sum).op.is(ElementwiseOp::Add) && e.use_count(x) == 1);
    let (nodes, arguments) = match sum {
        Some(sum) => (vec![sum, at], e.node(sum).inputs.clone()),
        None => (vec![at], vec![x]),
    };
    e.fuse(Region::NormOfSum(norm), &nodes, arguments).map(drop)
}

/// The norm's input, and the rest.
fn constant_norm(e: &Editor, at: At) -> Option<(ValueId, RowNorm)> {
    let (x, norm) = if let Some(norm::LayerNorm { x, sizes, weight, bias, eps }) = e.named_inputs(at) {
        let (sizes, weight, bias) = (e.get(sizes)?, e.get(weight)?, e.get(bias)?);
        (x, RowNorm { centered: true, sizes, weight, bias, epsilon: Some(e.get(eps)?) })
    } else {
        let norm::RmsNorm { x, sizes, weight, eps } = e.named_inputs(at)?;
        (x, RowNorm { centered: false, sizes: e.get(sizes)?, weight: e.get(weight)?, bias: None, epsilon: e.get(eps)? })
    };
    let fits = norm.weight.iter().chain(&norm.bias).all(|terms| *terms.sizes() == *norm.sizes);
    (fits && !norm.sizes.is_empty()).then_some((x, norm))
}
