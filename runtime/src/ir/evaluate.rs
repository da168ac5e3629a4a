//! What each op with no blocks computes. The executor and constant folding share it.

use unjit_graph::{Class, Type};

use super::{Field, Op};
use crate::ops::tensor::updated;
use crate::ops::{self, Args, conjugate};
use crate::{Context, Dict, Key, List, Object, Result, Value};

#[inline]
pub(crate) fn evaluate(cx: &Context, classes: &[Class], op: &Op, values: &[&Value]) -> Result<Value> {
    if cx.has_conjugate_views && values.iter().any(|value| conjugate::is_in(value)) {
        match op {
            Op::Primitive(op) => return conjugate::run(cx, *op, values),
            Op::Fused(_) | Op::Updated => {
                return conjugate::on_copies(cx, values, |plain| evaluate(cx, classes, op, plain));
            }
            _ => {}
        }
    }
    Ok(match op {
        Op::Primitive(op) => return ops::run(cx, *op, values),
        Op::Fused(fused) => return fused.run(cx, values),
        Op::Updated => return Args { values, names: &["old", "new"] }.call(cx, updated),
        Op::MakeTuple => Value::tuple(values.iter().copied()),
        Op::MakeList => Value::list(values.iter().copied()),
        Op::MakeDict => {
            let entry = |pair: &[&Value]| Ok((Key::new(pair[0].clone())?, pair[1].clone()));
            Value::Dict(Dict::of(values.chunks_exact(2).map(entry))?)
        }
        Op::NewObject { class, fields } => {
            Value::Object(Object { class: *class, fields: List::new(vec![Value::None; *fields]) })
        }
        Op::GetField(field) => fields_of(values[0], *field)?.read()[field.index].clone(),
        Op::SetField(field) => {
            fields_of(values[0], *field)?.write()?[field.index] = values[1].clone();
            Value::None
        }
        Op::IsInstance(types) => types.iter().any(|ty| has_type(values[0], ty, classes)).into(),
        Op::Unsupported(what) => unsupported!("{what}"),
        Op::Constant(_) | Op::State(_) | Op::If | Op::Loop | Op::Unpack => bail!("{op} has no single result"),
    })
}

fn fields_of(value: &Value, field: Field) -> Result<&List> {
    match value {
        Value::Object(object) if object.class == field.class => Ok(&object.fields),
        other => Err(other.is_not("an object of the attribute's class")),
    }
}

/// Whether an empty container is of this type. One that was never declared is of any.
fn is_declared_as(declared: Option<&[u8]>, ty: &Type, item: &Type) -> bool {
    *item == Type::Any || declared.is_none_or(|declared| declared == ty.to_string().as_bytes())
}

/// A container that is not empty is judged by its first item, since all its items have one type.
fn has_type(value: &Value, ty: &Type, classes: &[Class]) -> bool {
    let has = |value: &Value, ty: &Type| has_type(value, ty, classes);
    let class = |object: &Object| classes.get(object.class.index());
    ty.alternatives().into_iter().any(|ty| match (value, ty) {
        (_, Type::Any) => true,
        (_, Type::Future(result)) => has(value, result),
        _ if let Some((class, ..)) = value.as_enum_member() => {
            // A caller's member may know only the last part of its class's name.
            matches!(ty, Type::Enum(name) if name == class || name.rsplit('.').next() == Some(class))
        }
        (Value::None, Type::None)
        | (Value::Bool(_), Type::Bool)
        | (Value::Int(_), Type::Int)
        | (Value::Float(_), Type::Float)
        | (Value::Complex(_), Type::Complex)
        | (Value::Str(_), Type::Str)
        | (Value::Device, Type::Device)
        | (Value::Tensor(_), Type::Tensor)
        | (Value::Tuple(_), Type::Opaque(_) | Type::Enum(_)) => true,
        (Value::Tuple(_), Type::Tensor) => value.is_sparse_tensor(),
        (Value::List(list), Type::List(item)) => {
            list.read().first().map_or_else(|| is_declared_as(list.declared_type(), ty, item), |first| has(first, item))
        }
        (Value::Dict(dict), Type::Dict(key, item)) => dict.read().front().map_or_else(
            || is_declared_as(dict.declared_type(), ty, item),
            |first| has(first.0.value(), key) && has(first.1, item),
        ),
        (Value::Tuple(items), _) => ty
            .tuple_items()
            .is_some_and(|types| types.len() == items.len() && items.iter().zip(types).all(|(item, ty)| has(item, ty))),
        (Value::Object(object), Type::Class(name)) => class(object).is_some_and(|class| class.name == *name),
        (Value::Object(object), Type::Interface { methods, .. }) => {
            class(object).is_some_and(|class| methods.iter().all(|method| class.methods.contains_key(method)))
        }
        _ => false,
    })
}
