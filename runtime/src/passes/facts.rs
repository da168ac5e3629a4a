//! What is known about a value before a call. Any of it may be unknown, which costs speed and never correctness.

use unjit_graph::ops::{ContainerOp, ScalarOp, TensorOp, ViewOp};
use unjit_graph::{DType, Effect, Primitive};

use crate::Value;
use crate::ir::Op;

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

/// An op's input: its fact, and its value if it is a constant.
pub(super) type Input<'a> = (Fact, Option<&'a Value>);

/// Whether the op's result has the same strides whatever its inputs' are.
pub(super) fn has_own_layout(op: &Op) -> bool {
    op.is(ViewOp::Contiguous) || op.is(TensorOp::Sizes)
}

/// The fact of an op's result, given that the op succeeds.
pub(super) fn infer(op: &Op, inputs: &[Input]) -> Fact {
    let first = inputs.first().map_or(Fact::Unknown, |input| input.0);
    let op = match op {
        Op::Primitive(op) => *op,
        Op::Updated => return first,
        Op::MakeTuple | Op::MakeList => return Fact::Sequence { length: inputs.len() },
        Op::MakeDict | Op::NewObject { .. } => return Fact::Something,
        _ => return Fact::Unknown,
    };
    let ints = || inputs.iter().all(|input| input.0 == Fact::Int);
    match op {
        Primitive::Scalar(ScalarOp::Add | ScalarOp::Sub | ScalarOp::Mul | ScalarOp::FloorDiv | ScalarOp::Remainder)
            if ints() =>
        {
            Fact::Int
        }
        Primitive::Scalar(ScalarOp::ToInt)
        | Primitive::Container(ContainerOp::Length)
        | Primitive::Tensor(TensorOp::Rank | TensorOp::Size | TensorOp::Numel | TensorOp::DType) => Fact::Int,
        Primitive::Tensor(TensorOp::Sizes) => first.rank().map_or(Fact::Something, |length| Fact::Sequence { length }),
        Primitive::Tensor(TensorOp::Clone) => Fact::Tensor { dtype: first.dtype(), rank: first.rank() },
        Primitive::View(op) => of_view(op, inputs),
        Primitive::Elementwise(_) => {
            let rank = |input: &Input| match input.0 {
                Fact::None | Fact::Int | Fact::OtherNumber => Some(0),
                fact => fact.rank(),
            };
            Fact::Tensor { dtype: None, rank: inputs.iter().try_fold(0, |most, input| Some(most.max(rank(input)?))) }
        }
        _ if op.signature().effect == Effect::Plain => Fact::Something,
        _ => Fact::Unknown,
    }
}

fn of_view(op: ViewOp, inputs: &[Input]) -> Fact {
    let (dtype, rank) = (inputs[0].0.dtype(), inputs[0].0.rank());
    let int = |index: usize| inputs[index].1?.get::<i64>().ok();
    let rank = match op {
        ViewOp::To => return Fact::Tensor { dtype: int(1).and_then(DType::from_code), rank },
        ViewOp::Reinterpret | ViewOp::AsReal | ViewOp::AsComplex => return Fact::Tensor { dtype: None, rank: None },
        ViewOp::Split | ViewOp::Chunk | ViewOp::TensorSplit | ViewOp::Unbind => return Fact::Something,
        ViewOp::View | ViewOp::Reshape | ViewOp::Expand | ViewOp::Permute | ViewOp::AsStrided => inputs[1].0.length(),
        ViewOp::Transpose | ViewOp::MoveDims | ViewOp::Slice | ViewOp::Narrow | ViewOp::Alias | ViewOp::Contiguous => {
            rank
        }
        ViewOp::Unsqueeze | ViewOp::Windows => rank.map(|rank| rank + 1),
        ViewOp::Select | ViewOp::Diagonal => rank.and_then(|rank| rank.checked_sub(1)),
        ViewOp::Unflatten => rank.zip(inputs[2].0.length()).and_then(|(rank, parts)| (rank + parts).checked_sub(1)),
        ViewOp::Flatten => rank.and_then(|rank| {
            let [start, end] = [1, 2].map(|index| crate::wrap_dim(int(index)?, rank).ok());
            Some(rank.max(1) - end?.checked_sub(start?)?)
        }),
        ViewOp::Squeeze => None,
    };
    Fact::Tensor { dtype, rank }
}
