//! `rms_norm` over the last dimension. The other norms stay whole.

use unjit_graph::{DType, Literal};

use super::earlier::named;
use super::{Call, Earlier, Rewrite};
use crate::load::export::argument::Argument;
use crate::load::export::saved::Size;

fn rms_norm_of(e: &Earlier, x: &str, weight: Option<&str>, epsilon: f64) -> Option<Rewrite> {
    let &Size::Fixed(width) = e.sizes(x)?.last()? else { return None };
    let mut arguments = vec![("input", named(x)), ("normalized_shape", vec![width].into()), ("eps", epsilon.into())];
    arguments.extend(weight.map(|weight| ("weight", named(weight))));
    Some(Rewrite::Call("rms_norm", arguments))
}

/// `x * rsqrt(mean(x ** 2, [last], keepdim=True) + epsilon)`.
pub(super) fn rms_norm(e: &Earlier, call: Call) -> Option<Rewrite> {
    let sum = e.before(e.made_by(call.is("mul.Tensor")?.value("other")?, "rsqrt")?, "add.Scalar")?.without("alpha")?;
    let mean = e.before(sum, "mean.dim")?.with("keepdim", 1.0)?.without("dtype")?;
    let x = e.before(mean, "pow.Tensor_Scalar")?.with("exponent", 2.0)?.input().filter(|&x| call.input() == Some(x))?;
    let [Argument::Constant(Literal::Int(dim))] = mean.argument("dim")?.items() else { return None };
    // Half types are widened first, and their widened values match here.
    let matches = *dim == e.sizes(x)?.len() as i64 - 1 && matches!(e.dtype(x)?, DType::F32 | DType::F64);
    rms_norm_of(e, x, None, sum.number("other")?).filter(|_| matches)
}

/// `rms_norm(x) * weight`.
pub(super) fn weighted_rms_norm(e: &Earlier, call: Call) -> Option<Rewrite> {
    let (norm, weight) = (e.before(call.is("mul.Tensor")?, "rms_norm")?.without("weight")?, call.value("other")?);
    let (x, [_]) = (norm.value("input")?, norm.argument("normalized_shape")?.items()) else { return None };
    let fits = e.sizes(weight)? == std::slice::from_ref(e.sizes(x)?.last()?) && e.dtype(weight)? == e.dtype(x)?;
    rms_norm_of(e, x, Some(weight), norm.number("eps")?).filter(|_| fits)
}
