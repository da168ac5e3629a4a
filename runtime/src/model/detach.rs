//! Hands values between a model and its caller, so that neither can change what the other holds.

use std::sync::Arc;

use unjit_graph::MAX_NESTING;

use crate::ops::conjugate::resolved;
use crate::{Context, Dict, Key, List, MemoryFormat, Object, Result, Tensor, Value};

/// Copies whatever the model's weights or state, an argument, or another part of the value can still reach.
///
/// With `contiguous`, tensors are made so, since their strides may be ours and not those that PyTorch would give.
pub(super) fn detach(cx: &Context, value: &mut Value, contiguous: bool) -> Result<()> {
    let must_copy = |tensor: &Tensor| {
        let is_shared = !tensor.is_unshared() || tensor.repeats_elements();
        if contiguous && !tensor.is_contiguous() {
            Some(MemoryFormat::Contiguous)
        } else {
            is_shared.then_some(MemoryFormat::Preserve)
        }
    };
    copy_shared(cx, value, &must_copy, MAX_NESTING)
}

/// Copies whatever the caller can still reach of an argument, unless it is lent: its lender has promised not to look.
pub(super) fn take_over(cx: &Context, argument: &mut Value) -> Result<()> {
    let must_copy = |tensor: &Tensor| (!tensor.is_lent() && !tensor.is_unshared()).then_some(MemoryFormat::Preserve);
    copy_shared(cx, argument, &must_copy, MAX_NESTING)
}

/// `must_copy` gives the format of a tensor's copy, if it needs one.
fn copy_shared(
    cx: &Context,
    value: &mut Value,
    must_copy: &dyn Fn(&Tensor) -> Option<MemoryFormat>,
    depth: usize,
) -> Result<()> {
    ensure!(depth > 0, "the result holds itself, or nests more than {MAX_NESTING} deep");
    let inner = |item: &mut Value| copy_shared(cx, item, must_copy, depth - 1);
    match value {
        Value::Tensor(tensor) => {
            if tensor.is_conjugate() {
                *tensor = resolved(cx, tensor)?;
            }
            if let Some(format) = must_copy(tensor) {
                *tensor = cx.copy(tensor, format)?;
            }
        }
        Value::Tuple(items) => Arc::make_mut(items).iter_mut().try_for_each(inner)?,
        // A module with all its weights. Nothing can change it, so it may be shared.
        Value::Object(object) if object.fields.is_frozen() => {}
        Value::List(list) | Value::Object(Object { fields: list, .. }) => {
            if !list.is_unshared() {
                let items = list.read().clone();
                *list = List::new(items);
            }
            list.write()?.iter_mut().try_for_each(inner)?;
        }
        Value::Dict(dict) => {
            if !dict.is_unshared() {
                let entries = dict.read().clone();
                *dict = Dict::new(entries);
            }
            dict.write()?.values_mut().try_for_each(inner)?;
            if dict.read().keys().any(|key| !key.value().is_plain()) {
                let entries = std::mem::take(&mut *dict.write()?).into_iter().map(|(key, item)| {
                    let mut key = key.into_value();
                    inner(&mut key).and_then(|()| Ok((Key::new(key)?, item)))
                });
                *dict = Dict::new(entries.collect::<Result<_>>()?);
            }
        }
        _ => {}
    }
    Ok(())
}
