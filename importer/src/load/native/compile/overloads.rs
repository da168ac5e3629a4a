//! Matches a call's arguments against a schema, with TorchScript's implicit conversions.

use unjit_graph::{Literal, Type};

use super::{Compiler, Value};
use crate::load::error::Result;
use crate::load::native::types::{self, Bindings, is_subtype};
use crate::module::Kind;
use crate::schema::{Argument, Schema};

pub struct Given<'a> {
    pub keyword: Option<&'a str>,
    pub(super) value: Value,
}

/// How a call fits a schema.
pub struct Match<'s> {
    schema: &'s Schema,
    /// For each argument, its value unless that is the default.
    values: Vec<Option<&'s Value>>,
    /// What follows the arguments of a vararg schema.
    rest: &'s [Given<'s>],
    bindings: Bindings<'s>,
}

fn without_optional(ty: &Type) -> &Type {
    if let Type::Optional(inner) = ty { inner } else { ty }
}

/// Whether one number stands for a list of a fixed length.
fn is_repeated(argument: &Argument, actual: &Type) -> bool {
    let is_item = matches!(without_optional(&argument.ty), Type::List(item) if **item == *actual);
    argument.fixed_length.is_some() && is_item && matches!(actual, Type::Int | Type::Float)
}

/// The operator that converts a value where nothing else fits.
fn conversion(actual: &Type, formal: &Type) -> Option<&'static str> {
    Some(match (actual, formal) {
        (Type::Tensor, Type::Int) => "aten::IntImplicit",
        (Type::Tensor, Type::Float) => "aten::FloatImplicit",
        (Type::Tensor, Type::Complex) => "aten::ComplexImplicit",
        (Type::Tensor, Type::Number) => "aten::ScalarImplicit",
        (Type::Number, Type::Int) => "aten::Int",
        (Type::Number, Type::Float) => "aten::Float",
        (Type::Number, Type::Complex) => "aten::Complex",
        (Type::Str, Type::Device) => "aten::device",
        _ => return None,
    })
}

fn fits(actual: &Type, formal: &Type, converts: bool) -> bool {
    is_subtype(actual, formal)
        || match (actual, without_optional(formal)) {
            (_, Type::List(item)) => actual.tuple_items().is_some_and(|all| all.iter().all(|ty| is_subtype(ty, item))),
            (Type::Bool, Type::Number) => converts,
            (_, formal) => converts && conversion(actual, formal).is_some(),
        }
}

pub fn matched<'s>(schema: &'s Schema, given: &'s [Given<'s>], converts: bool) -> Option<Match<'s>> {
    let (mut positional, keywords) = given.split_at(given.iter().take_while(|given| given.keyword.is_none()).count());
    let (mut values, mut bindings, mut unused_keywords) = (Vec::new(), Bindings::default(), keywords.len());
    for argument in &schema.arguments {
        let by_position = if argument.keyword_only { None } else { positional.split_off_first() };
        let by_name = || keywords.iter().take(MAX_KEYWORDS).find(|given| given.keyword == Some(&argument.name));
        let value = by_position.or_else(|| by_name().inspect(|_| unused_keywords = unused_keywords.wrapping_sub(1)));
        let is_right = match value.map(|given| &given.value.ty) {
            None => argument.default.is_some(),
            Some(actual) if is_repeated(argument, actual) => true,
            Some(actual) => {
                bindings.learn(&argument.ty, actual) && fits(actual, &bindings.apply(&argument.ty), converts)
            }
        };
        if !is_right {
            return None;
        }
        values.push(value.map(|given| &given.value));
    }
    let is_whole = unused_keywords == 0 && (positional.is_empty() || schema.is_vararg);
    is_whole.then_some(Match { schema, values, rest: positional, bindings })
}

/// More than any operator has. It keeps the search for them linear.
const MAX_KEYWORDS: usize = 64;

impl Compiler<'_, '_> {
    pub(super) fn emit_match(&mut self, kind: Kind, found: Match<'_>) -> Result<Vec<Value>> {
        let mut inputs = Vec::new();
        for (argument, value) in found.schema.arguments.iter().zip(found.values) {
            let formal = without_optional(&argument.ty);
            inputs.push(match (value, &argument.default) {
                (Some(value), _) if is_repeated(argument, &value.ty) => {
                    let items = vec![value.clone(); argument.fixed_length.unwrap_or(0)];
                    self.builtin("prim::ListConstruct", &items, formal.clone())?
                }
                (Some(value), _) => self.converted(value.clone(), &found.bindings.apply(&argument.ty))?,
                (None, Some(Literal::Tuple(items))) if matches!(formal, Type::List(_)) => {
                    let items = items.iter().map(|item| self.constant(item.clone())).collect::<Result<Vec<_>>>()?;
                    self.builtin("prim::ListConstruct", &items, formal.clone())?
                }
                (None, default) => self.constant(default.clone().unwrap_or(Literal::None))?,
            });
        }
        inputs.extend(found.rest.iter().map(|given| given.value.clone()));
        let outputs = found.schema.returns.iter().map(|ty| found.bindings.apply(ty)).collect();
        self.emit_many(kind, &inputs, outputs, Vec::new())
    }

    /// Converts a value that [`fits`].
    fn converted(&mut self, value: Value, formal: &Type) -> Result<Value> {
        if is_subtype(&value.ty, formal) {
            return Ok(value);
        }
        match without_optional(formal) {
            list @ Type::List(_) => {
                let items = self.unpack(&value, 0)?;
                self.builtin("prim::ListConstruct", &items, list.clone())
            }
            formal if let Some(operator) = conversion(&value.ty, formal) => {
                self.positional_operator(operator, vec![value])
            }
            _ => Ok(value),
        }
    }

    /// The value as one of the type that the code declares for it.
    pub(super) fn annotated(&mut self, value: Value, declared: &Type) -> Result<Value> {
        types::charge(declared, self.library.budget, 0)?;
        if !fits(&value.ty, declared, true) {
            return self.fail(format!("expected {declared}, and found {}", value.ty));
        }
        Ok(Value { ty: declared.clone(), ..self.converted(value, declared)? })
    }
}
