//! Finds the overload that a converter's call means.

use unjit_graph::{Literal, Type};
use unjit_importer::schema::{Argument, Schema, catalog, type_variable};

use super::{Builder, Operand};
use crate::Result;

/// One overload if the name has a dot, and otherwise all of the operator's.
pub(crate) fn named(operator: &str) -> &'static [Schema] {
    let name = if operator.contains("::") { operator.to_owned() } else { format!("aten::{operator}") };
    if name.contains('.') { catalog::find(&name).map_or(&[], std::slice::from_ref) } else { catalog::overloads(&name) }
}

/// The first overload that fits, with one operand for each of its arguments.
pub(super) fn choose(
    builder: &Builder,
    operator: &str,
    positional: &[Operand],
    by_name: &[(&str, Operand)],
) -> Result<(&'static Schema, Vec<Operand>)> {
    let schemas = named(operator);
    ensure!(!schemas.is_empty(), "PyTorch has no operator named {operator:?}");
    let bind = |schema: &'static Schema| {
        let rest = schema.arguments.get(positional.len()..)?;
        by_name.iter().all(|(name, _)| rest.iter().any(|argument| argument.name == *name)).then_some(())?;
        let operand = |(index, argument): (usize, &Argument)| {
            let given = positional.get(index).or_else(|| Some(&by_name.iter().find(|(n, _)| *n == argument.name)?.1));
            match (given, argument.fixed_length) {
                (Some(Operand::Int(one)), Some(length)) => Some(Operand::List(vec![Operand::Int(*one); length])),
                (Some(given), _) => fit(builder, given, &argument.ty),
                (None, _) => constant(argument.default.as_ref()?),
            }
        };
        Some((schema, schema.arguments.iter().enumerate().map(operand).collect::<Option<_>>()?))
    };
    schemas.iter().find_map(bind).ok_or_else(|| {
        let keywords = by_name.iter().map(|(name, operand)| format!("{name}={}", describe(builder, operand)));
        let given: Vec<_> = positional.iter().map(|operand| describe(builder, operand)).chain(keywords).collect();
        let known: Vec<_> = schemas.iter().take(12).map(|schema| schema.text.as_str()).collect();
        invalid!("no overload of {operator} takes ({}); it has:\n  {}", given.join(", "), known.join("\n  "))
    })
}

pub(super) fn constant(literal: &Literal) -> Option<Operand> {
    Some(match literal {
        Literal::None => Operand::None,
        Literal::Bool(value) => Operand::Bool(*value),
        Literal::Int(value) => Operand::Int(*value),
        Literal::Float(value) => Operand::Float(value.0),
        Literal::Str(text) => Operand::Str(text.clone()),
        Literal::Tuple(items) => Operand::List(items.iter().map(constant).collect::<Option<_>>()?),
        _ => return None,
    })
}

/// The operand as a value of this type, if it can be one.
pub(super) fn fit(builder: &Builder, operand: &Operand, ty: &Type) -> Option<Operand> {
    let all = |items: &[Operand], ty| items.iter().map(|item| fit(builder, item, ty)).collect::<Option<_>>();
    ty.alternatives().into_iter().find_map(|wanted| match (operand, wanted) {
        (Operand::List(items), Type::List(item)) => all(items, item).map(Operand::List),
        (Operand::List(items), _) => all(items, &Type::Any).filter(|_| is_open(wanted)).map(Operand::List),
        (Operand::Int(value), Type::Float) => Some(Operand::Float(*value as f64)),
        _ => accepts(ty, &type_of(builder, operand)?).then(|| operand.clone()),
    })
}

fn is_open(ty: &Type) -> bool {
    *ty == Type::Any || type_variable(ty).is_some()
}

fn accepts(wanted: &Type, given: &Type) -> bool {
    let accepts_one = |given: &Type| {
        wanted.alternatives().into_iter().any(|wanted| match (wanted, given) {
            (Type::List(wanted), Type::List(given)) => accepts(wanted, given),
            _ => wanted == given || is_open(wanted) || is_open(given),
        })
    };
    given.alternatives().into_iter().all(accepts_one)
}

/// None for a symbol of another builder.
fn type_of(builder: &Builder, operand: &Operand) -> Option<Type> {
    Some(match operand {
        Operand::Symbol(symbol) => builder.types.get(symbol.index).filter(|_| symbol.builder == builder.id)?.clone(),
        Operand::None => Type::None,
        Operand::Bool(_) => Type::Bool,
        Operand::Int(_) => Type::Int,
        Operand::Float(_) => Type::Float,
        Operand::Str(_) => Type::Str,
        Operand::List(items) => Type::List(Box::new(items.first().map_or(Some(Type::Any), |i| type_of(builder, i))?)),
    })
}

pub(super) fn describe(builder: &Builder, operand: &Operand) -> String {
    type_of(builder, operand).map_or("a symbol from another call of a converter".into(), |ty| ty.to_string())
}
