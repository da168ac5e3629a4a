//! What holds for every primitive, whatever its family.

use std::sync::Arc;

use smallvec::SmallVec;
use unjit_graph::{Effect, Primitive};

use super::quantized::{run_on_header, run_ordinary};
use super::{Args, Family};
use crate::{Context, MemoryFormat, Result, Value};

/// Runs one primitive. Its family may return an argument, or a view of one, where a new tensor is due: that is copied here.
pub(crate) fn run(cx: &Context, op: Primitive, values: &[&Value]) -> Result<Value> {
    let signature = op.signature();
    let args = Args { values, names: signature.parameters };
    let mut result = match op {
        Primitive::Container(_) | Primitive::Scalar(_) | Primitive::Text(_) | Primitive::Gradient(_) => {
            return op.run(cx, args);
        }
        Primitive::Tensor(_) | Primitive::View(_) => {
            let is_quantized = |value: &&Value| value.as_tensor().is_some_and(|x| x.dtype().is_quantized());
            return if values.iter().take(2).any(is_quantized) {
                run_on_header(cx, op, args)
            } else {
                op.run(cx, args)
            };
        }
        Primitive::Quantized(_) => op.run(cx, args)?,
        _ if values.iter().any(|value| holds_quantized(value)) => run_ordinary(cx, op, args)?,
        _ => op.run(cx, args)?,
    };
    if matches!(signature.effect, Effect::Fresh | Effect::Random) {
        make_fresh(cx, &mut result)?;
    }
    Ok(result)
}

pub(super) fn holds_quantized(value: &Value) -> bool {
    match value {
        Value::Tensor(tensor) => tensor.dtype().is_quantized(),
        Value::List(list) => list.read().iter().filter_map(Value::as_tensor).any(|item| item.dtype().is_quantized()),
        _ => false,
    }
}

/// Copies each tensor of a result that something else can reach.
pub(crate) fn make_fresh(cx: &Context, result: &mut Value) -> Result<()> {
    match result {
        Value::Tensor(tensor) if !tensor.is_unshared() || tensor.repeats_elements() => {
            *tensor = cx.copy(tensor, MemoryFormat::Preserve)?;
        }
        Value::Tuple(items) => Arc::make_mut(items).iter_mut().try_for_each(|item| make_fresh(cx, item))?,
        Value::List(list) => {
            if !list.is_unshared() {
                let items = list.read().clone();
                *list = crate::List::new(items);
            }
            list.write()?.iter_mut().try_for_each(|item| make_fresh(cx, item))?;
        }
        _ => {}
    }
    Ok(())
}

impl Context<'_> {
    /// Runs any primitive, for ops that compose those of another family.
    pub(crate) fn op(&self, op: impl Into<Primitive>, values: &[Value]) -> Result<Value> {
        run(self, op.into(), &values.iter().collect::<SmallVec<[_; 8]>>())
    }
}
