//! Takes nested tensors through the operators that treat each row alone. `operators/attention.rs` has their form.

use unjit_graph::{Op, Type};

use super::{Emitter, Var};
use crate::schema::Schema;

const ROW_BY_ROW: &str =
    "abs add clone contiguous detach div dropout gelu layer_norm linear mul neg relu sigmoid silu sub tanh";

/// Whether the code that follows this operator may meet a nested tensor. PyTorch's own encoder keeps its to itself.
pub(super) fn begins_with(schema: &Schema, function: &str) -> bool {
    schema.name == "aten::_nested_tensor_from_mask" && !handles_its_own(function)
}

pub(super) fn handles_its_own(function: &str) -> bool {
    function.starts_with("__torch__.torch.nn.modules.transformer.")
}

/// `convert` gives the operator's result for plain tensors.
pub(super) fn lift<'e>(
    e: &'e Emitter,
    schema: &Schema,
    inputs: &[Var<'e>],
    convert: impl Fn(&[Var<'e>]) -> Var<'e>,
) -> Var<'e> {
    let is_nested = |x: Var<'e>| e.single(Op::IsInstance { types: vec![Type::Tuple(vec![Type::Tensor; 2])] }, x);
    let is_tensor = |x: &Var| x.ty() == Some(Type::Tensor);
    let Some(first) = inputs.first().copied().filter(is_tensor) else { return convert(inputs) };
    match schema.name.split_once("::") {
        Some(("prim", "is_nested")) => is_nested(first),
        Some(("aten", name)) if ROW_BY_ROW.split(' ').any(|listed| listed == name) => {
            let padded = |&x: &Var<'e>| if is_tensor(&x) { e.when(is_nested(x), || x.item(0), || x) } else { x };
            let nested = || e.tuple((convert(&inputs.iter().map(padded).collect::<Vec<_>>()), first.item(1)));
            e.when(is_nested(first), nested, || convert(inputs))
        }
        _ => convert(inputs),
    }
}
