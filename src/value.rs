//! Arguments and results.

use num_complex::Complex;

use crate::{Result, Tensor};

/// Anything that a TorchScript method takes or returns. Tensors, numbers and strings convert to it with `into`.
#[derive(Debug)]
#[non_exhaustive]
pub enum Value<'a> {
    /// Python's `None`.
    None,
    /// A `bool`.
    Bool(bool),
    /// An `int`.
    Int(i64),
    /// A `float`.
    Float(f64),
    /// A `complex`.
    Complex(Complex<f64>),
    /// A `str`.
    Str(String),
    /// The device that the model runs on, which it sees as `cpu`.
    Device,
    /// A `Tensor`.
    Tensor(Tensor<'a>),
    /// A `tuple`. As an argument it serves for a named tuple too.
    Tuple(Vec<Value<'a>>),
    /// A `list`.
    List(Vec<Value<'a>>),
    /// A `dict`'s keys and values, in order.
    Dict(Vec<(Value<'a>, Value<'a>)>),
    /// A named tuple's class name and fields.
    NamedTuple(String, Vec<(String, Value<'a>)>),
    /// An enum's class name, and one member's name and value.
    Enum(String, String, Box<Value<'a>>),
    /// An object's class name and attributes.
    Object(String, Vec<(String, Value<'a>)>),
}

impl<'a> Value<'a> {
    /// The tensor that this is.
    pub fn tensor(self) -> Result<Tensor<'a>> {
        match self {
            Value::Tensor(tensor) => Ok(tensor),
            other => Err(invalid!("expected a tensor, not {}", other.describe())),
        }
    }

    /// The items of the tuple, named tuple or list that this is.
    pub fn items(self) -> Result<Vec<Value<'a>>> {
        match self {
            Value::Tuple(items) | Value::List(items) => Ok(items),
            Value::NamedTuple(_, fields) => Ok(fields.into_iter().map(|(_, item)| item).collect()),
            other => Err(invalid!("expected a tuple or a list, not {}", other.describe())),
        }
    }

    /// The same value with its tensors borrowed, so that it can be an argument and live on.
    pub fn view(&self) -> Value<'_> {
        fn all<'v>(items: &'v [Value]) -> Vec<Value<'v>> {
            items.iter().map(Value::view).collect()
        }
        fn named<'v>(fields: &'v [(String, Value)]) -> Vec<(String, Value<'v>)> {
            fields.iter().map(|(name, item)| (name.clone(), item.view())).collect()
        }
        match self {
            Value::None => Value::None,
            Value::Bool(value) => Value::Bool(*value),
            Value::Int(value) => Value::Int(*value),
            Value::Float(value) => Value::Float(*value),
            Value::Complex(value) => Value::Complex(*value),
            Value::Str(text) => Value::Str(text.clone()),
            Value::Device => Value::Device,
            Value::Tensor(tensor) => Value::Tensor(tensor.view()),
            Value::Tuple(items) => Value::Tuple(all(items)),
            Value::List(items) => Value::List(all(items)),
            Value::Dict(entries) => Value::Dict(entries.iter().map(|(key, item)| (key.view(), item.view())).collect()),
            Value::NamedTuple(class, fields) => Value::NamedTuple(class.clone(), named(fields)),
            Value::Enum(class, name, value) => Value::Enum(class.clone(), name.clone(), Box::new(value.view())),
            Value::Object(class, fields) => Value::Object(class.clone(), named(fields)),
        }
    }

    /// A few words for an error, as "a tuple of 2".
    pub(crate) fn describe(&self) -> String {
        match self {
            Value::None => "None".into(),
            Value::Bool(value) => format!("the bool {value}"),
            Value::Int(value) => format!("the int {value}"),
            Value::Float(value) => format!("the float {value:?}"),
            Value::Complex(_) => "a complex number".into(),
            Value::Str(text) => format!("the string {text:.40?}"),
            Value::Device => "a device".into(),
            Value::Tensor(tensor) => format!("a tensor {tensor:?}"),
            Value::Tuple(items) => format!("a tuple of {}", items.len()),
            Value::List(items) => format!("a list of {}", items.len()),
            Value::Dict(entries) => format!("a dict of {}", entries.len()),
            Value::NamedTuple(class, _) | Value::Enum(class, ..) | Value::Object(class, _) => {
                format!("an object of class {class}")
            }
        }
    }
}

macro_rules! into_value {
    ($($type:ty => $variant:ident),*) => {$(
        impl<'a> From<$type> for Value<'a> {
            fn from(value: $type) -> Self {
                Value::$variant(value.into())
            }
        }
    )*};
}

into_value!(
    bool => Bool, i32 => Int, i64 => Int, f32 => Float, f64 => Float, Complex<f64> => Complex, &str => Str,
    String => Str, Tensor<'a> => Tensor
);

impl<'a> From<&'a Tensor<'_>> for Value<'a> {
    fn from(tensor: &'a Tensor<'_>) -> Self {
        Value::Tensor(tensor.view())
    }
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(option: Option<T>) -> Self {
        option.map_or(Value::None, Into::into)
    }
}

impl<'a, T: Into<Value<'a>>> From<Vec<T>> for Value<'a> {
    fn from(items: Vec<T>) -> Self {
        Value::List(items.into_iter().map(Into::into).collect())
    }
}
