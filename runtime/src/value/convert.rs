//! Between values and the Rust types that ops take and return.

use std::sync::Arc;

use num_complex::Complex64;
use smallvec::{SmallVec, smallvec};
use unjit_graph::DType;

use crate::{Dims, Error, ErrorKind, MemoryFormat, Result, Scalar, Tensor, Value};

/// An `int[]` argument. One int stands for a list of one.
pub type Ints = SmallVec<[i64; 6]>;

pub trait FromValue<'a>: Sized {
    fn from_value(value: &'a Value) -> Result<Self>;
}

impl Value {
    pub fn get<'a, T: FromValue<'a>>(&'a self) -> Result<T> {
        T::from_value(self)
    }

    #[cold]
    pub(crate) fn is_not(&self, expected: &str) -> Error {
        if self.is_sparse_tensor() {
            let message = "unjit does not support this operator on a sparse tensor; call to_dense() first";
            return Error::new(ErrorKind::Unsupported, message);
        }
        invalid!("expected {expected}, not {}", self.type_name())
    }
}

macro_rules! from_value {
    ($($type:ty, $expected:literal, { $($pattern:pat => $result:expr),* $(,)? })*) => {$(
        impl<'a> FromValue<'a> for $type {
            #[inline]
            fn from_value(value: &'a Value) -> Result<Self> {
                match value {
                    $($pattern => $result,)*
                    other => Err(other.is_not($expected)),
                }
            }
        }
    )*};
}

from_value! {
    &'a Tensor, "a tensor", { Value::Tensor(tensor) => Ok(tensor) }
    Tensor, "a tensor", { Value::Tensor(tensor) => Ok(tensor.clone()) }
    &'a [u8], "a string", { Value::Str(text) => Ok(text) }
    Arc<[u8]>, "a string", { Value::Str(text) => Ok(text.clone()) }
    &'a str, "a string", {
        Value::Str(text) => str::from_utf8(text).map_err(|error| invalid!("a string is cut inside a character: {error}")),
    }
    bool, "a bool", { Value::Bool(value) => Ok(*value), Value::Int(value) => Ok(*value != 0) }
    i64, "an int", { Value::Int(value) => Ok(*value), Value::Bool(value) => Ok((*value).into()) }
    usize, "an int", {
        Value::Int(value) => usize::try_from(*value).map_err(|_| invalid!("expected zero or more, not {value}")),
    }
    f64, "a real number", {
        Value::Float(value) => Ok(*value),
        Value::Int(value) => Ok(*value as f64),
        Value::Bool(value) => Ok((*value).into()),
    }
    DType, "a dtype", {
        Value::Int(code) => DType::from_code(*code).ok_or_else(|| {
            Error::new(ErrorKind::Unsupported, format_args!("unjit does not support the dtype with code {code}"))
        }),
    }
    MemoryFormat, "a memory format", {
        Value::Int(0) => Ok(MemoryFormat::Contiguous),
        Value::Int(1) => Ok(MemoryFormat::Preserve),
        Value::Int(2) => Ok(MemoryFormat::ChannelsLast),
        Value::Int(3) => Ok(MemoryFormat::ChannelsLast3d),
    }
}

impl<'a> FromValue<'a> for &'a Value {
    fn from_value(value: &'a Value) -> Result<Self> {
        Ok(value)
    }
}

impl FromValue<'_> for Value {
    fn from_value(value: &Value) -> Result<Self> {
        Ok(value.clone())
    }
}

impl FromValue<'_> for Scalar {
    fn from_value(value: &Value) -> Result<Self> {
        value.as_scalar().ok_or_else(|| value.is_not("a number"))
    }
}

impl<'a, T: FromValue<'a>> FromValue<'a> for Option<T> {
    fn from_value(value: &'a Value) -> Result<Self> {
        if value.is_none() { Ok(None) } else { value.get().map(Some) }
    }
}

fn collect<T: for<'a> FromValue<'a>, C: FromIterator<T>>(value: &Value) -> Result<C> {
    value.with_items(|items| items.iter().map(T::from_value).collect()).unwrap_or_else(|| Err(value.is_not("a list")))
}

impl<T: for<'a> FromValue<'a>> FromValue<'_> for Vec<T> {
    fn from_value(value: &Value) -> Result<Self> {
        collect::<T, _>(value)
    }
}

impl FromValue<'_> for Ints {
    fn from_value(value: &Value) -> Result<Self> {
        if let Value::Int(only) = value { Ok(smallvec![*only]) } else { collect::<i64, _>(value) }
    }
}

/// Sizes, checked as [`to_sizes`](crate::to_sizes) does.
impl FromValue<'_> for Dims {
    fn from_value(value: &Value) -> Result<Self> {
        crate::to_sizes(&value.get::<Ints>()?)
    }
}

macro_rules! into_value {
    ($($name:tt: $type:ty => $value:expr,)*) => {$(
        impl From<$type> for Value {
            #[inline]
            fn from($name: $type) -> Value {
                $value
            }
        }
    )*};
}

into_value! {
    _: () => Value::None,
    value: bool => Value::Bool(value),
    value: i64 => Value::Int(value),
    value: usize => Value::Int(value as i64),
    value: f64 => Value::Float(value),
    value: Complex64 => Value::Complex(value),
    dtype: DType => Value::Int(dtype.code()),
    text: &[u8] => Value::Str(text.into()),
    text: &str => text.as_bytes().into(),
    text: String => text.as_bytes().into(),
    tensor: Tensor => Value::Tensor(tensor),
    tensor: &Tensor => Value::Tensor(tensor.clone()),
    value: &Value => value.clone(),
    sizes: &[usize] => Value::list(sizes.iter().copied()),
    sizes: Dims => Value::list(sizes),
    ints: Ints => Value::list(ints),
    scalar: Scalar => match scalar {
        Scalar::Bool(value) => Value::Bool(value),
        Scalar::Int(value) => Value::Int(value),
        Scalar::Float(value) => Value::Float(value),
        Scalar::Complex(value) => Value::Complex(value),
    },
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(option: Option<T>) -> Value {
        option.map_or(Value::None, Into::into)
    }
}

impl<T: Into<Value>> From<Vec<T>> for Value {
    fn from(items: Vec<T>) -> Value {
        Value::list(items)
    }
}

macro_rules! tuples {
    ($(($($item:ident $index:tt),*))*) => {$(
        impl<$($item: Into<Value>),*> From<($($item,)*)> for Value {
            fn from(tuple: ($($item,)*)) -> Value {
                Value::Tuple(Arc::new([$(tuple.$index.into()),*]))
            }
        }
    )*};
}

tuples!((A 0, B 1)(A 0, B 1, C 2)(A 0, B 1, C 2, D 3));
