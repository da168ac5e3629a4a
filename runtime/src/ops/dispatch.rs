//! What holds for every primitive, whatever its family.

use std::sync::Arc;

use smallvec::SmallVec;
use unjit_graph::{Effect, Primitive};

use super::{Args, run_family};
use crate::{Context, MemoryFormat, Result, Value};

/// Runs one primitive. Its family may return an argument, or a view of one, where a new tensor is due: that is copied here.
pub(crate) fn run(cx: &Context, op: Primitive, values: &[&Value]) -> Result<Value> {
    let signature = op.signature();
    let args = Args { values, names: signature.parameters };
    if matches!(
        op,
        Primitive::Container(_) | Primitive::Scalar(_) | Primitive::Tensor(_) | Primitive::Text(_) | Primitive::View(_)
    ) {
        return run_family(cx, op, args);
    }
    if values.iter().any(|value| holds_quantized(value)) {
        unsupported!("{} of a quantized tensor", signature.name);
    }
    let mut result = run_family(cx, op, args)?;
    if matches!(signature.effect, Effect::Fresh | Effect::Random) {
        make_fresh(cx, &mut result)?;
    }
    Ok(result)
}

fn holds_quantized(value: &Value) -> bool {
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
    pub fn op(&self, op: impl Into<Primitive>, values: &[Value]) -> Result<Value> {
        run(self, op.into(), &values.iter().collect::<SmallVec<[_; 8]>>())
    }
}
