//! A node's input or output. The file has some thirty forms of them, which come to these few.

use serde::de::{Error, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use unjit_graph::{Float, Literal};

use super::saved::{Graph, ScalarType};

pub enum Argument {
    /// A value of the graph.
    Name(String),
    /// A dtype, a layout or a memory format is the int that TorchScript has for it. An operator is its target.
    Constant(Literal),
    List(Vec<Argument>),
    /// The body of a branch or a loop. It reads nothing but its own inputs.
    Graph(Box<Graph>),
    /// It completes "unjit does not support ...".
    Unsupported(String),
}

impl Argument {
    pub fn name(&self) -> Option<&str> {
        if let Argument::Name(name) = self { Some(name) } else { None }
    }

    /// The items of a list; anything else alone.
    pub fn items(&self) -> &[Argument] {
        if let Argument::List(items) = self { items } else { std::slice::from_ref(self) }
    }

    pub fn is_none(&self) -> bool {
        matches!(self, Argument::Constant(Literal::None))
    }
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

#[derive(Deserialize)]
struct Subgraph {
    graph: Box<Graph>,
}

#[derive(Deserialize)]
struct Complex {
    real: Real,
    imag: Real,
}

/// Every float is a text by now; see [`with_floats_quoted`](super::json::with_floats_quoted).
#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Real(Float);

impl TryFrom<String> for Real {
    type Error = std::num::ParseFloatError;

    fn try_from(text: String) -> Result<Real, Self::Error> {
        text.parse().map(|value| Real(Float(value)))
    }
}

macro_rules! conversions {
    ($($name:ident: $type:ty => $argument:expr,)*) => {$(
        impl From<$type> for Argument {
            fn from($name: $type) -> Argument {
                $argument
            }
        }
    )*};
}

conversions! {
    value: bool => Argument::Constant(Literal::Bool(value)),
    value: i64 => Argument::Constant(Literal::Int(value)),
    value: f64 => Argument::Constant(Literal::Float(Float(value))),
    value: Real => Argument::Constant(Literal::Float(value.0)),
    value: Complex => Argument::Constant(Literal::Complex(value.real.0, value.imag.0)),
    text: String => Argument::Constant(Literal::Str(text)),
    named: Named => Argument::Name(named.name),
    number: ScalarType => number.dtype().map_or_else(Argument::Unsupported, |dtype| dtype.code().into()),
}

impl<T: Into<Argument>> From<Vec<T>> for Argument {
    fn from(items: Vec<T>) -> Argument {
        Argument::List(items.into_iter().map(Into::into).collect())
    }
}

/// TorchScript's number for a layout or a memory format, from a table that the file's number indexes from 1.
fn renumbered(what: &str, table: &[i64], number: usize) -> Argument {
    let known = number.checked_sub(1).and_then(|index| table.get(index));
    known.map_or_else(|| Argument::Unsupported(format!("the {what} number {number}")), |&code| code.into())
}

/// COO, CSR, CSC, BSR, BSC, MKLDNN and strided.
const LAYOUTS: [i64; 7] = [1, 2, 4, 5, 6, 3, 0];
/// Contiguous, channels last in two and in three dimensions, and preserved.
const MEMORY_FORMATS: [i64; 4] = [0, 2, 3, 1];

/// An argument is an object of one entry, whose key tells its form.
struct Form;

impl<'de> Visitor<'de> for Form {
    type Value = Argument;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an argument")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut entry: M) -> Result<Argument, M::Error> {
        let form: String = entry.next_key()?.ok_or_else(|| M::Error::custom("an argument is empty"))?;
        Ok(match form.as_str() {
            "as_name" => Argument::Name(entry.next_value()?),
            "as_tensor" => entry.next_value::<Named>()?.into(),
            "as_tensors" => entry.next_value::<Vec<Named>>()?.into(),
            "as_nested_tensors" => entry.next_value::<Vec<Vec<Named>>>()?.into(),
            "as_sym_int" | "as_sym_float" | "as_sym_bool" | "as_optional_tensor" => entry.next_value()?,
            "as_sym_ints" | "as_sym_floats" | "as_sym_bools" | "as_optional_tensors" => {
                Argument::List(entry.next_value()?)
            }
            "as_bool" => entry.next_value::<bool>()?.into(),
            "as_bools" => entry.next_value::<Vec<bool>>()?.into(),
            "as_int" => entry.next_value::<i64>()?.into(),
            "as_ints" => entry.next_value::<Vec<i64>>()?.into(),
            "as_int_lists" => entry.next_value::<Vec<Vec<i64>>>()?.into(),
            "as_float" => entry.next_value::<Real>()?.into(),
            "as_floats" => entry.next_value::<Vec<Real>>()?.into(),
            "as_float_lists" => entry.next_value::<Vec<Vec<Real>>>()?.into(),
            "as_complex" => entry.next_value::<Complex>()?.into(),
            "as_string" | "as_operator" => entry.next_value::<String>()?.into(),
            "as_strings" => entry.next_value::<Vec<String>>()?.into(),
            "as_scalar_type" => entry.next_value::<ScalarType>()?.into(),
            "as_layout" => renumbered("layout", &LAYOUTS, entry.next_value()?),
            "as_memory_format" => renumbered("memory format", &MEMORY_FORMATS, entry.next_value()?),
            "as_graph" => Argument::Graph(entry.next_value::<Subgraph>()?.graph),
            _ => {
                entry.next_value::<IgnoredAny>()?;
                match form.as_str() {
                    "as_none" => Argument::Constant(Literal::None),
                    "as_device" => Argument::Constant(Literal::Device),
                    "as_custom_obj" => Argument::Unsupported("a custom object".into()),
                    _ => Argument::Unsupported(format!("an argument of the form {form:?}")),
                }
            }
        })
    }
}

impl<'de> Deserialize<'de> for Argument {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Argument, D::Error> {
        deserializer.deserialize_map(Form)
    }
}
