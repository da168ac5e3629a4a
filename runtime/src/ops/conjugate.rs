//! Runs ops on conjugate views, so that no family need know of them.
//!
//! The passes make a plain copy of a view that nothing writes to, so these are rare.

use unjit_graph::ops::{ElementwiseOp, TensorOp, ViewOp};
use unjit_graph::{Effect, Primitive};

use crate::{Context, Result, Tensor, Value};

/// Whether it is a conjugate view, or a list with one.
pub(crate) fn is_in(value: &Value) -> bool {
    let is_view = |value: &Value| value.as_tensor().is_some_and(Tensor::is_conjugate);
    is_view(value) || value.with_items(|items| items.iter().any(is_view)) == Some(true)
}

/// A copy of a conjugate view with its elements in memory as they read.
pub(crate) fn resolved(cx: &Context, x: &Tensor) -> Result<Tensor> {
    if x.is_conjugate() { cx.unary(ElementwiseOp::Conj, &x.conjugate()?) } else { Ok(x.clone()) }
}

fn map_tensors(value: &Value, change: &dyn Fn(&Tensor) -> Result<Tensor>) -> Result<Value> {
    match value {
        Value::Tensor(x) => change(x).map(Value::from),
        Value::List(list) => {
            list.read().iter().map(|item| map_tensors(item, change)).collect::<Result<Vec<_>>>().map(Value::from)
        }
        other => Ok(other.clone()),
    }
}

/// Runs `work`, which only reads its arguments, on resolved copies of them.
pub(crate) fn on_copies(
    cx: &Context,
    values: &[&Value],
    work: impl FnOnce(&[&Value]) -> Result<Value>,
) -> Result<Value> {
    let copies = values.iter().map(|value| map_tensors(value, &|x| resolved(cx, x))).collect::<Result<Vec<_>>>()?;
    work(&copies.iter().collect::<Vec<_>>())
}

pub(crate) fn run(cx: &Context, op: Primitive, values: &[&Value]) -> Result<Value> {
    let run_on = |first: &Tensor, rest: &[&Value]| super::run(cx, op, &[&[&first.into()], rest].concat());
    let first = values[0].as_tensor().filter(|first| first.is_conjugate());
    match (op, first) {
        (
            Primitive::Container(_)
            | Primitive::Gradient(_)
            | Primitive::View(ViewOp::Conjugate)
            | Primitive::Tensor(TensorOp::SetView),
            _,
        ) => super::run(cx, op, values),
        (Primitive::Tensor(TensorOp::Strides | TensorOp::StorageOffset | TensorOp::IsContiguous), _) => {
            super::run(cx, op, values)
        }
        // Whether these give a view or a copy, they commute with conjugation.
        (Primitive::View(view), Some(first)) if !matches!(view, ViewOp::AsReal | ViewOp::Reinterpret) => {
            let conjugate = |x: &Tensor| if x.dtype().is_complex() { x.conjugate() } else { Ok(x.clone()) };
            map_tensors(&run_on(&first.conjugate()?, &values[1..])?, &conjugate)
        }
        (_, Some(target)) if op.signature().effect == Effect::Write => on_copies(cx, &values[1..], |rest| {
            let written = resolved(cx, target)?;
            let result = run_on(&written, rest)?;
            cx.write(&target.conjugate()?, &cx.unary(ElementwiseOp::Conj, &written)?).map(|()| result)
        }),
        _ => on_copies(cx, values, |plain| super::run(cx, op, plain)),
    }
}
