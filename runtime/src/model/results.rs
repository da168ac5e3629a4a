//! Hands values to the caller.

use std::sync::Arc;

use unjit_graph::MAX_NESTING;

use crate::{Context, Dict, List, MemoryFormat, Object, Result, Value};

/// Copies whatever the model's weights or state, an argument, or another part of the value can still reach.
///
/// With `contiguous`, tensors are made so, since their strides may be ours and not those that PyTorch would give.
pub(super) fn detach(cx: &Context, value: &mut Value, contiguous: bool) -> Result<()> {
    detach_within(cx, value, contiguous, MAX_NESTING)
}

fn detach_within(cx: &Context, value: &mut Value, contiguous: bool, depth: usize) -> Result<()> {
    ensure!(depth > 0, "the result holds itself, or nests more than {MAX_NESTING} deep");
    let inner = |item: &mut Value| detach_within(cx, item, contiguous, depth - 1);
    match value {
        Value::Tensor(tensor) if contiguous && !tensor.is_contiguous() => {
            *tensor = cx.copy(tensor, MemoryFormat::Contiguous)?
        }
        Value::Tensor(tensor) if !tensor.is_unshared() || tensor.repeats_elements() => {
            *tensor = cx.copy(tensor, MemoryFormat::Preserve)?;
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
        }
        _ => {}
    }
    Ok(())
}
