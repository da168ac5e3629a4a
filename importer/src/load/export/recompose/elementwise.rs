//! The activations that a layer takes in only when they are whole.

use super::earlier::named;
use super::{Call, Earlier, Rewrite};

/// The `x` of `clamp(clamp(x + 3, min=0), max=6)`.
fn ramp_of<'g>(e: &Earlier<'g>, value: &str) -> Option<&'g str> {
    let upper = e.made_by(value, "clamp")?.without("min")?.with("max", 6.0)?;
    let lower = e.before(upper, "clamp")?.with("min", 0.0)?.without("max")?;
    let x = e.before(lower, "add.Tensor")?.with("other", 3.0)?.without("alpha")?.input()?;
    e.dtype(x)?.is_float().then_some(x)
}

/// `ramp(x) / 6`.
pub(super) fn hardsigmoid(e: &Earlier, call: Call) -> Option<Rewrite> {
    let x = ramp_of(e, call.is("div.Tensor")?.with("other", 6.0)?.input()?)?;
    Some(Rewrite::Call("hardsigmoid", vec![("self", named(x))]))
}

/// `x * ramp(x) / 6`.
pub(super) fn hardswish(e: &Earlier, call: Call) -> Option<Rewrite> {
    let product = e.before(call.is("div.Tensor")?.with("other", 6.0)?, "mul.Tensor")?;
    let x = ramp_of(e, product.value("other")?).filter(|&x| product.input() == Some(x))?;
    Some(Rewrite::Call("hardswish", vec![("self", named(x))]))
}
