//! Operators' schemas, in the notation that libtorch prints.

pub mod catalog;
mod parse;

use unjit_graph::{Literal, Type};

/// One overload of an operator.
///
/// dtypes, layouts and memory formats are [`Type::Int`]. A type variable, such as `t`, is a [`Type::Opaque`] of that
/// name; [`type_variable`] tells it from a class.
#[derive(Clone, Debug, PartialEq)]
pub struct Schema {
    /// As `aten::add`.
    pub name: String,
    /// As `Tensor`; it may be empty.
    pub overload: String,
    pub arguments: Vec<Argument>,
    pub returns: Vec<Type>,
    /// Whether any number of further arguments may follow.
    pub is_vararg: bool,
    /// The text that this was parsed from.
    pub text: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Argument {
    pub name: String,
    pub ty: Type,
    /// The 2 of `int[2]`: such an argument also takes one number, and repeats it.
    pub fixed_length: Option<usize>,
    /// A list is given as a [`Literal::Tuple`].
    pub default: Option<Literal>,
    pub keyword_only: bool,
    pub is_written: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the schema `{text}` is not valid: expected {expected} at column {column}")]
pub struct SchemaError {
    text: String,
    expected: &'static str,
    column: usize,
}

impl Schema {
    pub fn parse(text: &str) -> Result<Schema, SchemaError> {
        parse::schema(text.trim())
    }

    /// As `aten::add.Tensor`, or as `aten::relu` where the overload has no name.
    pub fn full_name(&self) -> String {
        if self.overload.is_empty() { self.name.clone() } else { format!("{}.{}", self.name, self.overload) }
    }
}

/// The name of the type variable that `ty` is, if it is one.
pub fn type_variable(ty: &Type) -> Option<&str> {
    match ty {
        Type::Opaque(name) if name.starts_with(|first: char| first.is_ascii_lowercase()) => Some(name),
        _ => None,
    }
}
