//! The values that a model computes with.

mod compare;
mod convert;
mod format;
mod hash;
pub(crate) mod heap;
mod shared;
mod tensor_text;

use std::sync::Arc;

pub use convert::{FromValue, Ints};
pub use heap::Saved;
use num_complex::Complex64;
pub use shared::{Dict, Key, List, Object, Shared};
pub(crate) use tensor_text::scientific;

use crate::Tensor;

/// A clone of a tensor, a list, a dict or an object is another name for it.
#[derive(Clone, Default)]
pub enum Value {
    #[default]
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    Complex(Complex64),
    Device,
    /// Bytes, as in TorchScript, which can cut a string inside a character.
    Str(Arc<[u8]>),
    Tensor(Tensor),
    Tuple(Arc<[Value]>),
    List(List),
    Dict(Dict),
    Object(Object),
}

impl Value {
    pub fn tuple(items: impl IntoIterator<Item = impl Into<Value>>) -> Value {
        Value::Tuple(items.into_iter().map(Into::into).collect())
    }

    pub fn list(items: impl IntoIterator<Item = impl Into<Value>>) -> Value {
        Value::List(Shared::new(items.into_iter().map(Into::into).collect()))
    }

    pub fn as_tensor(&self) -> Option<&Tensor> {
        if let Value::Tensor(tensor) = self { Some(tensor) } else { None }
    }

    /// The qualified class, the name and the value of an enum's member.
    pub fn as_enum_member(&self) -> Option<(&str, &str, &Value)> {
        let Value::Tuple(items) = self else { return None };
        let [name, value, mark @ Value::Str(_)] = &items[..] else { return None };
        Some((mark.get::<&str>().ok()?.strip_prefix(unjit_graph::ENUM_MARK)?, name.get().ok()?, value))
    }

    /// Whether it is the tuple that stands for a sparse tensor. No op takes one: the importer takes it apart.
    pub fn is_sparse_tensor(&self) -> bool {
        let is_mark = |item: &Value| matches!(item, Value::Str(text) if **text == *unjit_graph::SPARSE_MARK.as_bytes());
        matches!(self, Value::Tuple(items) if items.last().is_some_and(is_mark))
    }

    pub fn is_none(&self) -> bool {
        matches!(self, Value::None)
    }

    /// Reads the items of a tuple or a list.
    pub fn with_items<R>(&self, read: impl FnOnce(&[Value]) -> R) -> Option<R> {
        match self {
            Value::Tuple(items) => Some(read(items)),
            Value::List(list) => Some(read(&list.read())),
            _ => None,
        }
    }

    /// Whether it neither is nor holds anything that can change.
    pub fn is_plain(&self) -> bool {
        match self {
            Value::Tuple(items) => items.iter().all(Value::is_plain),
            Value::Tensor(_) | Value::List(_) | Value::Dict(_) | Value::Object(_) => false,
            _ => true,
        }
    }

    /// A number that tells a tensor, a container or an object from all others that are alive.
    pub(crate) fn identity(&self) -> Option<usize> {
        match self {
            Value::Tensor(tensor) => Some(tensor.identity()),
            Value::List(list) | Value::Object(Object { fields: list, .. }) => Some(list.identity()),
            Value::Dict(dict) => Some(dict.identity()),
            _ => None,
        }
    }

    /// Makes it, and all that it holds, a constant.
    pub(crate) fn freeze(&self) {
        match self {
            Value::Tensor(tensor) => tensor.storage().freeze(),
            Value::Tuple(items) => items.iter().for_each(Value::freeze),
            Value::List(list) | Value::Object(Object { fields: list, .. }) if !list.is_frozen() => {
                list.freeze();
                list.read().iter().for_each(Value::freeze);
            }
            Value::Dict(dict) if !dict.is_frozen() => {
                dict.freeze();
                dict.read().iter().flat_map(|(key, value)| [key.value(), value]).for_each(Value::freeze);
            }
            _ => {}
        }
    }

    pub fn type_name(&self) -> &'static str {
        match self {
            Value::None => "None",
            Value::Bool(_) => "a bool",
            Value::Int(_) => "an int",
            Value::Float(_) => "a float",
            Value::Complex(_) => "a complex number",
            Value::Device => "a device",
            Value::Str(_) => "a string",
            Value::Tensor(_) => "a tensor",
            Value::Tuple(_) => "a tuple",
            Value::List(_) => "a list",
            Value::Dict(_) => "a dict",
            Value::Object(_) => "an object",
        }
    }
}
