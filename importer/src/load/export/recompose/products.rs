//! `linear` and `matmul`, which are decomposed into products of flattened operands.

use super::earlier::named;
use super::{Call, Earlier, Rewrite};
use crate::load::export::argument::Argument;

const VIEWS: &str = "view _unsafe_view";

/// `view(addmm(bias, view(x), weight.T))`, or the same with `mm`, where the views only merge and split the rows.
pub(super) fn linear(e: &Earlier, call: Call) -> Option<Rewrite> {
    let product = e.before(call.is(VIEWS)?, "mm addmm")?.without("alpha")?.without("beta")?;
    let (flat, bias) = product.value("mat1").map_or((product.input(), None), |flat| (Some(flat), product.input()));
    let (x, right) = (e.made_by(flat?, VIEWS)?.input()?, product.value("mat2")?);
    let ([rows @ .., width], [inputs, outputs]) = (e.sizes(x)?, e.sizes(right)?) else { return None };
    if width != inputs || e.sizes(call.output)?.split_last()? != (outputs, rows) {
        return None;
    }
    let Some(bias) = bias else {
        return Some(Rewrite::Call("matmul", vec![("self", named(x)), ("other", named(right))]));
    };
    let weight = e.transposed(right).filter(|_| e.sizes(bias) == Some(std::slice::from_ref(outputs)))?;
    Some(Rewrite::Call("linear", vec![("input", named(x)), ("weight", named(weight)), ("bias", named(bias))]))
}

/// `view(bmm(view(expand(a)), view(expand(b))))`, where the views only merge and split the batches.
pub(super) fn matmul(e: &Earlier, call: Call) -> Option<Rewrite> {
    let product = e.before(call.is(VIEWS)?, "bmm")?;
    let (batch, matrix) = e.sizes(call.output)?.split_last_chunk::<2>()?;
    // An operand as it was broadcast, and as it was before.
    let operand = |name| {
        let flat = product.value(name)?;
        let whole = e.past(e.made_by(flat, VIEWS)?.input()?, "clone");
        let (own_batch, own_matrix) = e.sizes(whole)?.split_last_chunk::<2>()?;
        let is_merged = own_batch == batch && e.sizes(flat)?.ends_with(own_matrix);
        let source = Some(e.past(whole, "expand"))
            .filter(|source| e.sizes(source).is_some_and(|sizes| sizes.ends_with(own_matrix)));
        is_merged.then_some((whole, source.unwrap_or(whole)))
    };
    let ((whole_left, left), (whole_right, right)) = (operand("self")?, operand("mat2")?);
    // One operand must still have the whole batch.
    let has_batch = e.sizes(left) == e.sizes(whole_left) || e.sizes(right) == e.sizes(whole_right);
    let arguments = vec![("self", named(if has_batch { left } else { whole_left })), ("other", named(right))];
    e.sizes(product.output)?.ends_with(matrix).then_some(Rewrite::Call("matmul", arguments))
}

/// Lets a view copy, where the strides that allowed it may have changed.
pub(super) fn relaxed_view(_: &Earlier, call: Call) -> Option<Rewrite> {
    let size = |size: &Argument| match size {
        Argument::Constant(literal) => Some(Argument::Constant(literal.clone())),
        _ => size.name().map(named),
    };
    let sizes = call.is(VIEWS)?.argument("size")?.items().iter().map(size).collect::<Option<Vec<_>>>()?;
    Some(Rewrite::Call("reshape", vec![("self", named(call.input()?)), ("shape", sizes.into())]))
}
