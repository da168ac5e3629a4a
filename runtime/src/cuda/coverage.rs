//! The ops whose work the host does for the CUDA back end.

use unjit_graph::Primitive;
use unjit_graph::ops::{DetectOp, IndexOp, LinalgOp, QuantizedOp, SpectralOp};

use crate::Value;

/// `constant` gives an argument by its index, if it is one. Where arguments decide, an unknown one counts as a yes.
pub(crate) fn runs_on_host<'v>(op: Primitive, constant: impl Fn(usize) -> Option<&'v Value>) -> bool {
    let needs_singular_values = || {
        let is_spectral = |order: &Value| {
            matches!(order.get::<&str>(), Ok("nuc")) || order.get().is_ok_and(|order: f64| order.abs() == 2.0)
        };
        let is_of_vectors =
            |dims: &Value| dims.with_items(|dims| dims.len() == 1).unwrap_or(matches!(dims, Value::Int(_)));
        constant(1).is_none_or(is_spectral) && !constant(2).is_some_and(is_of_vectors)
    };
    match op {
        Primitive::Elementwise(op) => super::map::runs_on_host(op),
        Primitive::Linalg(LinalgOp::Norm | LinalgOp::MatrixNorm) => needs_singular_values(),
        Primitive::Linalg(LinalgOp::MatrixPower) => constant(1).is_none_or(|power| matches!(power, Value::Int(..0))),
        Primitive::Linalg(op) => op != LinalgOp::MatrixExp,
        Primitive::Align(_)
        | Primitive::Detect(DetectOp::RotatedOverlap | DetectOp::RegionPool)
        | Primitive::Index(IndexOp::EmbeddingBag)
        | Primitive::Quantized(QuantizedOp::DequantizeRows | QuantizedOp::ChooseParameters)
        | Primitive::Spectral(SpectralOp::RecursiveFilter) => true,
        _ => false,
    }
}
