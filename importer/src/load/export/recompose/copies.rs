//! Copies that stand for `dropout`, `contiguous` and `to`, which copy only if they must.

use super::earlier::named;
use super::{Call, Earlier, Rewrite};

const CONTIGUOUS_FORMAT: f64 = 0.0;

/// Dropout becomes a copy. It is needless if it has the strides of its input.
pub(super) fn dropout(e: &Earlier, call: Call) -> Option<Rewrite> {
    let x = call.is("clone")?.without("memory_format")?.input()?;
    let layout = |tensor| e.graph.tensor_values.get(tensor).map(|meta| (&meta.strides, &meta.storage_offset));
    // The file has the strides of the example's arguments, and of their views. A call's may differ.
    (!e.producer(x)?.is_view() && layout(x)? == layout(call.output)?).then(|| Rewrite::Same(x.into()))
}

pub(super) fn contiguous(_: &Earlier, call: Call) -> Option<Rewrite> {
    let x = call.is("clone")?.with("memory_format", CONTIGUOUS_FORMAT)?.input()?;
    Some(Rewrite::Call("contiguous", vec![("self", named(x))]))
}

/// A conversion makes a new tensor by itself.
pub(super) fn conversion(e: &Earlier, call: Call) -> Option<Rewrite> {
    let (x, dtype) = (call.is("_to_copy")?.without("memory_format")?.input()?, e.dtype(call.output)?);
    let is_strided = call.number("layout").is_none_or(|layout| layout == 0.0);
    (is_strided && e.dtype(x)? != dtype)
        .then(|| Rewrite::Call("to.dtype", vec![("self", named(x)), ("dtype", dtype.code().into())]))
}
