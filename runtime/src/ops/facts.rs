//! What is known about a value before a call. Any of it may be unknown, which costs speed and never correctness.

use unjit_graph::DType;

use crate::{FromValue, Value};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Fact {
    #[default]
    Unknown,
    None,
    Int,
    /// A bool, a float or a complex number.
    OtherNumber,
    Tensor {
        dtype: Option<DType>,
        rank: Option<usize>,
    },
    /// A tuple, or a list that keeps its length.
    Sequence {
        length: usize,
    },
    /// Anything but None.
    Something,
}

impl Fact {
    pub fn of(value: &Value) -> Fact {
        match value {
            Value::None => Fact::None,
            Value::Int(_) => Fact::Int,
            Value::Bool(_) | Value::Float(_) | Value::Complex(_) => Fact::OtherNumber,
            Value::Tensor(tensor) => Fact::Tensor { dtype: Some(tensor.dtype()), rank: Some(tensor.rank()) },
            Value::Tuple(items) => Fact::Sequence { length: items.len() },
            Value::List(list) if list.is_frozen() => Fact::Sequence { length: list.read().len() },
            _ => Fact::Something,
        }
    }

    pub fn rank(self) -> Option<usize> {
        if let Fact::Tensor { rank, .. } = self { rank } else { None }
    }

    pub fn dtype(self) -> Option<DType> {
        if let Fact::Tensor { dtype, .. } = self { dtype } else { None }
    }

    pub fn length(self) -> Option<usize> {
        if let Fact::Sequence { length } = self { Some(length) } else { None }
    }

    /// Whether it is true of this value.
    pub fn holds_for(self, value: &Value) -> bool {
        match self {
            Fact::Unknown => true,
            Fact::Something => !value.is_none(),
            Fact::Tensor { dtype, rank } => value.as_tensor().is_some_and(|x| {
                dtype.is_none_or(|dtype| dtype == x.dtype()) && rank.is_none_or(|rank| rank == x.rank())
            }),
            Fact::Sequence { length } => value.with_items(<[Value]>::len) == Some(length),
            Fact::None | Fact::Int | Fact::OtherNumber => self == Fact::of(value),
        }
    }

    /// What holds for a value that is one or the other.
    pub fn either(self, other: Fact) -> Fact {
        match (self, other) {
            _ if self == other => self,
            (Fact::Tensor { dtype, rank }, Fact::Tensor { .. }) => Fact::Tensor {
                dtype: dtype.filter(|_| dtype == other.dtype()),
                rank: rank.filter(|_| rank == other.rank()),
            },
            (Fact::Unknown | Fact::None, _) | (_, Fact::Unknown | Fact::None) => Fact::Unknown,
            _ => Fact::Something,
        }
    }
}

/// What is known of an op's input.
#[derive(Clone, Copy)]
pub(crate) struct Input<'a> {
    pub fact: Fact,
    pub constant: Option<&'a Value>,
}

impl<'a> Input<'a> {
    pub fn rank(self) -> Option<usize> {
        self.fact.rank()
    }

    pub fn dtype(self) -> Option<DType> {
        self.fact.dtype()
    }

    pub fn length(self) -> Option<usize> {
        self.fact.length()
    }

    pub fn is_none(self) -> bool {
        self.fact == Fact::None
    }

    /// Its value, if it is a constant of this type.
    pub fn get<T: FromValue<'a>>(self) -> Option<T> {
        self.constant?.get().ok()
    }

    /// The fact of a tensor with its dtype and its rank.
    pub fn alike(self) -> Fact {
        Fact::Tensor { dtype: self.dtype(), rank: self.rank() }
    }
}
