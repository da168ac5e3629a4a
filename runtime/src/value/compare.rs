//! Identity, equality and order.

use std::cmp::Ordering;

use num_complex::Complex64;
use unjit_graph::{Category, MAX_NESTING};

use crate::{Result, Scalar, Value};

impl Value {
    /// Python's `is`. Immutable values have no identity, so equal bits are enough for them.
    pub fn is(&self, other: &Value) -> bool {
        match (self, other) {
            (Value::None, Value::None) | (Value::Device, Value::Device) => true,
            (Value::Bool(a), Value::Bool(b)) => a == b,
            (Value::Int(a), Value::Int(b)) => a == b,
            (Value::Float(a), Value::Float(b)) => a.to_bits() == b.to_bits(),
            (Value::Complex(a), Value::Complex(b)) => bytemuck::bytes_of(a) == bytemuck::bytes_of(b),
            (Value::Str(a), Value::Str(b)) => a == b,
            (Value::Tensor(a), Value::Tensor(b)) => a.identity() == b.identity(),
            (Value::Tuple(a), Value::Tuple(b)) => a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| a.is(b)),
            (Value::List(a), Value::List(b)) => a.identity() == b.identity(),
            (Value::Dict(a), Value::Dict(b)) => a.identity() == b.identity(),
            (Value::Object(a), Value::Object(b)) => a.fields.identity() == b.fields.identity(),
            _ => false,
        }
    }

    /// Python's `==`. Tensors inside containers compare as `bool(a == b)`, so each must have one element.
    pub fn equals(&self, other: &Value) -> Result<bool> {
        self.equals_within(other, MAX_NESTING)
    }

    fn equals_within(&self, other: &Value, depth: usize) -> Result<bool> {
        ensure!(depth > 0, "values nest more than {MAX_NESTING} deep");
        let all_equal = |pairs: &mut dyn Iterator<Item = (&Value, Option<&Value>)>| {
            for (a, b) in pairs {
                if !b.map_or(Ok(false), |b| a.equals_within(b, depth - 1))? {
                    return Ok(false);
                }
            }
            Ok(true)
        };
        if let (Some(a), Some(b)) = (self.as_scalar(), other.as_scalar()) {
            let exact = a.category().max(b.category()) <= Category::Integer;
            return Ok(if exact { a.to::<i64>() == b.to::<i64>() } else { a.to::<Complex64>() == b.to() });
        }
        match (self, other) {
            (Value::Tensor(a), Value::Tensor(b)) => Value::from(a.item()?).equals(&b.item()?.into()),
            (Value::Dict(a), Value::Dict(b)) => {
                let (a, b) = (a.read(), b.read());
                Ok(a.len() == b.len() && all_equal(&mut a.iter().map(|(key, value)| (value, b.get(key))))?)
            }
            _ => {
                let items = |a: &[Value], b: &[Value]| {
                    Ok(a.len() == b.len() && all_equal(&mut a.iter().zip(b.iter().map(Some)))?)
                };
                self.with_items(|a| other.with_items(|b| items(a, b))).flatten().unwrap_or_else(|| Ok(self.is(other)))
            }
        }
    }

    /// The order of numbers, strings, tensors of one element, and tuples of these. NaN has none.
    pub fn order(&self, other: &Value) -> Result<Option<Ordering>> {
        match (self, other) {
            (Value::Int(a), Value::Int(b)) => Ok(Some(a.cmp(b))),
            (Value::Str(a), Value::Str(b)) => Ok(Some(a.cmp(b))),
            (Value::Tensor(a), Value::Tensor(b)) => Value::from(a.item()?).order(&b.item()?.into()),
            (Value::Tuple(a), Value::Tuple(b)) => {
                let first =
                    a.iter().zip(b.iter()).map(|(a, b)| a.order(b)).find(|o| !matches!(o, Ok(Some(Ordering::Equal))));
                first.unwrap_or(Ok(Some(a.len().cmp(&b.len()))))
            }
            (Value::List(a), Value::List(b)) if [a, b].iter().all(|list| list.read().iter().all(Value::is_plain)) => {
                Value::tuple(&*a.read()).order(&Value::tuple(&*b.read()))
            }
            (Value::Object(_), Value::Object(_)) => {
                unsupported!("sorting tuples that hold objects; sort the objects themselves")
            }
            _ => match (self.as_scalar(), other.as_scalar()) {
                (Some(a), Some(b)) if a.category().max(b.category()) < Category::Complex => {
                    Ok(a.to::<f64>().partial_cmp(&b.to()))
                }
                _ => bail!("{} and {} have no order", self.type_name(), other.type_name()),
            },
        }
    }

    pub fn as_scalar(&self) -> Option<Scalar> {
        match *self {
            Value::Bool(value) => Some(Scalar::Bool(value)),
            Value::Int(value) => Some(Scalar::Int(value)),
            Value::Float(value) => Some(Scalar::Float(value)),
            Value::Complex(value) => Some(Scalar::Complex(value)),
            _ => None,
        }
    }
}
