//! Quantized layers that have packed weights. Those are the plain tuples that [`crate::module`] describes.

mod convolution;
mod embedding;
mod linear;
mod recurrent;

use super::Table;
use crate::convert::{Emitter, Var};

pub(super) fn register(t: &mut Table) {
    recurrent::register(t);
    linear::register(t);
    convolution::register(t);
    embedding::register(t);
}

/// The first two parts of a linear layer's or a convolution's packed weights.
fn weight_and_bias(packed: Var<'_>) -> (Var<'_>, Var<'_>) {
    (packed.item(0), packed.item(1))
}

/// A method of the packed weights of a linear layer or a convolution.
pub(crate) fn packed_method<'e>(e: &'e Emitter, class: &str, method: &str, packed: Var<'e>) -> Option<Var<'e>> {
    let is_kind = |kind: &&str| class.ends_with(&format!("quantized.{kind}PackedParamsBase"));
    match method {
        _ if !["Linear", "Conv2d", "Conv3d"].iter().any(is_kind) => None,
        "unpack" => Some(e.tuple(weight_and_bias(packed))),
        part => convolution::read_part(packed, part),
    }
}
