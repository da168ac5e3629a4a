//! Finds the overload that a call of an operator means.

use unjit_graph::{Literal, Type};
use unjit_importer::schema::{Argument, Schema, type_variable};

use crate::custom::overloads::named;
use crate::{Call, Result, Value};

/// The first overload that takes the call's arguments.
pub(super) fn choose(call: &Call) -> Result<&'static Schema> {
    let (operator, schemas) = (call.method, named(call.method));
    ensure!(!schemas.is_empty(), "PyTorch has no operator named {operator:?}");
    schemas.iter().find(|schema| takes(schema, call)).ok_or_else(|| {
        let by_name = call.named.iter().map(|(name, value)| format!("{name}={}", value.describe()));
        let given: Vec<_> = call.positional.iter().map(Value::describe).chain(by_name).collect();
        let known: Vec<_> = schemas.iter().take(12).map(|schema| schema.text.as_str()).collect();
        invalid!("no overload of {operator} takes ({}); it has:\n  {}", given.join(", "), known.join("\n  "))
    })
}

fn takes(schema: &Schema, call: &Call) -> bool {
    let Some((first, rest)) = schema.arguments.split_at_checked(call.positional.len()) else { return false };
    let by_name = |argument: &Argument| call.named.iter().find(|(name, _)| *name == argument.name);
    let is_settled = |argument| match by_name(argument) {
        Some((_, value)) => fits_argument(value, argument),
        None => argument.default.is_some(),
    };
    call.positional.iter().zip(first).all(|(value, argument)| fits_argument(value, argument))
        && rest.iter().filter_map(by_name).count() == call.named.len()
        && rest.iter().all(is_settled)
}

fn fits_argument(value: &Value, argument: &Argument) -> bool {
    fits(value, &argument.ty) || (argument.fixed_length.is_some() && matches!(value, Value::Int(_)))
}

/// It is stricter than a model's parameters are, since a conversion would choose another overload.
fn fits(value: &Value, ty: &Type) -> bool {
    match (value, ty) {
        (Value::None, Type::None | Type::Optional(_))
        | (Value::Bool(_), Type::Bool | Type::Number)
        | (Value::Int(_), Type::Int | Type::Float | Type::Number)
        | (Value::Float(_), Type::Float | Type::Number)
        | (Value::Complex(_), Type::Complex | Type::Number)
        | (Value::Str(_), Type::Str)
        | (Value::Device, Type::Device)
        | (Value::Tensor(_), Type::Tensor)
        | (_, Type::Any) => true,
        (_, Type::Optional(inner)) => fits(value, inner),
        (Value::List(items) | Value::Tuple(items), Type::List(item)) => items.iter().all(|value| fits(value, item)),
        _ => type_variable(ty).is_some(),
    }
}

/// Adds the defaults that the call leaves out, and repeats an int that stands for a list.
pub(super) fn complete(schema: &Schema, call: &mut Call) {
    for (index, argument) in schema.arguments.iter().enumerate() {
        let by_name = call.named.iter_mut().find(|(name, _)| *name == argument.name).map(|(_, value)| value);
        match (call.positional.get_mut(index).or(by_name), argument.fixed_length) {
            (Some(value), Some(length)) if let Value::Int(one) = *value => *value = vec![one; length].into(),
            (Some(_), _) => {}
            (None, _) => {
                call.named.extend(argument.default.iter().map(|own| (argument.name.clone(), default_value(own))))
            }
        }
    }
}

fn default_value(literal: &Literal) -> Value<'static> {
    match literal {
        Literal::Bool(value) => Value::Bool(*value),
        Literal::Int(value) => Value::Int(*value),
        Literal::Float(value) => Value::Float(value.0),
        Literal::Str(text) => Value::Str(text.clone()),
        Literal::Tuple(items) => Value::List(items.iter().map(default_value).collect()),
        _ => Value::None,
    }
}
