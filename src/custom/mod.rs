//! Custom converters, which make an operator out of those that unjit supports.
//!
//! A converter runs during the import, so a saved `.unjit` file needs it no more.
//!
//! ```no_run
//! let options = unjit::Options::new().converter("mine::swish(Tensor x, float beta) -> Tensor", |b, arguments| {
//!     let (x, beta) = (arguments[0].clone(), arguments[1].clone());
//!     let scaled = b.call("aten::mul", [x.clone(), beta])?;
//!     let gate = b.call("aten::sigmoid", [scaled])?;
//!     b.call("aten::mul", [x, gate])
//! });
//! options.load("model.pt")?.save("model.unjit")?;
//! # Ok::<(), unjit::Error>(())
//! ```

pub(crate) mod overloads;
mod rows;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

pub(crate) use rows::Rows;
use unjit_graph::Type;
use unjit_importer::schema::Schema;

use crate::{DType, Result};

pub(crate) type Converter = dyn Fn(&mut Builder, &[Operand]) -> Result<Operand> + Send + Sync;

/// A value that is known only when the model runs. It belongs to the [`Builder`] that it came with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Symbol {
    builder: u64,
    index: usize,
}

/// An argument or a result of an operator: a symbol, or a constant.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Operand {
    /// A value that is known only when the model runs.
    Symbol(Symbol),
    /// Python's `None`.
    None,
    /// A `bool`.
    Bool(bool),
    /// An `int`.
    Int(i64),
    /// A `float`.
    Float(f64),
    /// A `str`.
    Str(String),
    /// A list, or the several results of one operator.
    List(Vec<Operand>),
}

/// Records the operators that a converter calls.
#[derive(Debug, Default)]
pub struct Builder {
    id: u64,
    /// Of each symbol: the converted operator's arguments, and then the results of each step.
    types: Vec<Type>,
    steps: Vec<(&'static Schema, Vec<Operand>)>,
}

impl Builder {
    fn new(types: Vec<Type>) -> Builder {
        static COUNT: AtomicU64 = AtomicU64::new(1);
        Builder { id: COUNT.fetch_add(1, Relaxed), types, steps: Vec::new() }
    }

    fn symbol(&self, index: usize) -> Operand {
        Operand::Symbol(Symbol { builder: self.id, index })
    }

    /// Calls one of PyTorch's operators, such as `aten::mul`, in the first overload that takes these arguments.
    ///
    /// `aten::` may be left out, and `mul.Scalar` names one overload. Other custom converters play no part.
    pub fn call(&mut self, operator: &str, arguments: impl IntoIterator<Item = Operand>) -> Result<Operand> {
        self.call_named(operator, &Vec::from_iter(arguments), &[])
    }

    /// As [`call`](Self::call), with more arguments by name.
    pub fn call_named(&mut self, operator: &str, positional: &[Operand], named: &[(&str, Operand)]) -> Result<Operand> {
        let (schema, arguments) = overloads::choose(self, operator, positional, named)?;
        let first = self.types.len();
        self.types.extend(schema.returns.iter().cloned());
        self.steps.push((schema, arguments));
        Ok(match schema.returns.len() {
            0 => Operand::None,
            1 => self.symbol(first),
            count => Operand::List((first..first + count).map(|index| self.symbol(index)).collect()),
        })
    }
}

macro_rules! into_operand {
    ($($type:ty => $variant:ident),*) => {$(
        impl From<$type> for Operand {
            fn from(value: $type) -> Operand {
                Operand::$variant(value.into())
            }
        }
    )*};
}

into_operand!(bool => Bool, i32 => Int, i64 => Int, f64 => Float, &str => Str);

impl From<DType> for Operand {
    fn from(dtype: DType) -> Operand {
        Operand::Int(dtype.code())
    }
}
