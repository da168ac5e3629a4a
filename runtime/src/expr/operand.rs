//! What a `Map` reads.

use num_complex::Complex64;
use unjit_graph::DType;

use super::rules::{OperandType, Strength};
use crate::{FromValue, Result, Scalar, Tensor, Value};

#[derive(Clone, Copy, Debug)]
pub enum Operand<'a> {
    Tensor(&'a Tensor),
    Number(Scalar),
    None,
}

impl<'a> Operand<'a> {
    pub fn tensor(&self) -> Option<&'a Tensor> {
        if let Operand::Tensor(tensor) = *self { Some(tensor) } else { None }
    }

    #[inline]
    pub fn ty(&self) -> Option<OperandType> {
        let (dtype, strength) = match self {
            Operand::Tensor(x) => (x.dtype(), if x.rank() == 0 { Strength::ZeroDim } else { Strength::Tensor }),
            Operand::Number(Scalar::Bool(_)) => (DType::Bool, Strength::Number),
            Operand::Number(Scalar::Int(_)) => (DType::I64, Strength::Number),
            Operand::Number(Scalar::Float(_)) => (DType::F64, Strength::Number),
            Operand::Number(Scalar::Complex(_)) => (DType::C128, Strength::Number),
            Operand::None => return None,
        };
        Some(OperandType { dtype, strength })
    }
}

impl<'a> FromValue<'a> for Operand<'a> {
    #[inline]
    fn from_value(value: &'a Value) -> Result<Self> {
        match value {
            Value::Tensor(tensor) => Ok(Operand::Tensor(tensor)),
            Value::None => Ok(Operand::None),
            _ => value.as_scalar().map(Operand::Number).ok_or_else(|| value.is_not("a tensor or a number")),
        }
    }
}

impl From<Operand<'_>> for Value {
    fn from(operand: Operand) -> Value {
        match operand {
            Operand::Tensor(tensor) => tensor.into(),
            Operand::Number(number) => number.into(),
            Operand::None => Value::None,
        }
    }
}

impl<'a> From<&'a Tensor> for Operand<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        Operand::Tensor(tensor)
    }
}

impl<'a, T: Into<Operand<'a>>> From<Option<T>> for Operand<'a> {
    fn from(option: Option<T>) -> Self {
        option.map_or(Operand::None, Into::into)
    }
}

macro_rules! numbers {
    ($($type:ty => $wrap:expr),*) => {$(
        impl From<$type> for Operand<'_> {
            fn from(value: $type) -> Self {
                Operand::Number($wrap(value))
            }
        }
    )*};
}

numbers!(
    bool => Scalar::Bool, i64 => Scalar::Int, f64 => Scalar::Float, Complex64 => Scalar::Complex, Scalar => Scalar::from
);
