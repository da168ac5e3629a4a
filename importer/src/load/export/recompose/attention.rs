//! `scaled_dot_product_attention`, which is decomposed into two products and a softmax.

use unjit_graph::DType;

use super::earlier::named;
use super::{Call, Earlier, Rewrite};
use crate::load::export::argument::Argument;

const ATTENTION: &str = "scaled_dot_product_attention";

/// `where(~any(~(x == -inf), dim, keepdim=True), 0, softmax(x, dim))`.
pub(super) fn safe_softmax(e: &Earlier, call: Call) -> Option<Rewrite> {
    let softmax = e.made_by(call.is("where.self")?.value("other")?, "_softmax")?.with("half_to_float", 0.0)?;
    let (x, dim) = (softmax.input()?, softmax.number("dim")?);
    let zeros = e.before(call, "full_like")?.with("fill_value", 0.0)?;
    let sees_any = e
        .before(e.made_by(call.value("condition")?, "logical_not")?, "any.dim")?
        .with("dim", dim)?
        .with("keepdim", 1.0)?;
    let is_hidden = e.before(e.before(sees_any, "logical_not")?, "eq.Scalar")?.with("other", f64::NEG_INFINITY)?;
    let matches = is_hidden.input()? == x && zeros.input()? == softmax.output && e.dtype(call.output) == e.dtype(x);
    matches.then(|| Rewrite::Call("_safe_softmax", vec![("self", named(x)), ("dim", (dim as i64).into())]))
}

/// `safe_softmax((query * a) @ (key.mT * b) + mask) @ value`, where the mask is optional.
pub(super) fn attention(e: &Earlier, call: Call) -> Option<Rewrite> {
    let softmax = e
        .made_by(e.past(call.is("matmul")?.input()?, "clone"), "_safe_softmax")?
        .with("dim", -1.0)?
        .without("dtype")?;
    let (scores, mask) = match e.before(softmax, "add.Tensor") {
        Some(sum) => (sum.without("alpha")?.input()?, Some(sum.value("other")?)),
        None => (softmax.input()?, None),
    };
    let product = e.made_by(scores, "matmul")?;
    let (query, key) = (e.before(product, "mul.Scalar")?, e.made_by(product.value("other")?, "mul.Scalar")?);
    let scale = query.number("other")? * key.number("other")?;
    let (query, key, value) = (query.input()?, e.transposed(key.input()?)?, call.value("other")?);

    let dtype = e.dtype(call.output).filter(|dtype| dtype.is_float())?;
    let are_alike = [query, key, value].into_iter().chain(mask).all(|tensor| e.dtype(tensor) == Some(dtype));
    let are_matrices =
        [query, key, value].into_iter().all(|tensor| e.sizes(tensor).is_some_and(|sizes| sizes.len() >= 2));
    let mut arguments =
        vec![("query", named(query)), ("key", named(key)), ("value", named(value)), ("scale", scale.into())];
    arguments.extend(mask.map(|mask| mask_argument(e, mask, scores)));
    (are_alike && are_matrices && e.sizes(scores)? == e.sizes(softmax.output)?)
        .then_some(Rewrite::Call(ATTENTION, arguments))
}

/// The argument that became a mask of floats.
fn mask_argument(e: &Earlier, mask: &str, scores: &str) -> (&'static str, Argument) {
    match visible_in(e, mask) {
        Some(visible) if is_causal(e, visible, scores).is_some() => ("is_causal", true.into()),
        visible => ("attn_mask", named(visible.unwrap_or(mask))),
    }
}

/// The condition of `where(condition, 0, -inf)`.
fn visible_in<'g>(e: &Earlier<'g>, mask: &str) -> Option<&'g str> {
    let choice = e.made_by(mask, "where.self")?;
    e.before(choice, "scalar_tensor")?.with("s", 0.0)?;
    e.made_by(choice.value("other")?, "scalar_tensor")?.with("s", f64::NEG_INFINITY)?;
    choice.value("condition").filter(|&condition| e.dtype(condition) == Some(DType::Bool))
}

/// Matches `(arange(keys)[None] - arange(queries)[:, None] <= 0) & ones(queries, keys)`, which is what `tril` becomes.
fn is_causal(e: &Earlier, visible: &str, scores: &str) -> Option<()> {
    let both = e.made_by(visible, "logical_and")?;
    e.made_by(both.value("other")?, "full")?.with("fill_value", 1.0)?;
    let distances = e.before(e.before(both, "le.Scalar")?.with("other", 0.0)?, "sub.Tensor")?.without("alpha")?;
    for (operand, dim) in [("self", -2.0), ("other", -1.0)] {
        let places = e.made_by(distances.value(operand)?, "unsqueeze")?.with("dim", dim)?;
        e.before(places, "arange.start_step")?.with("start", 0.0)?.without("step")?;
    }
    e.sizes(scores)?.ends_with(e.sizes(distances.output)?).then_some(())
}

/// `permute(clone(permute(result)))`, which only gives attention's result the strides of PyTorch's own kernel.
pub(super) fn relaid_result(e: &Earlier, call: Call) -> Option<Rewrite> {
    let (back, inner) = (call.order()?, e.before(e.before(call, "clone")?, "permute")?);
    let (there, result) = (inner.order()?, e.before(inner, ATTENTION)?.output);
    let is_undone = back.iter().map(|&dim| there.get(dim).copied()).eq((0..there.len()).map(Some));
    is_undone.then(|| Rewrite::Same(result.into()))
}
