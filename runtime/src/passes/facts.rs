//! What is known about a value before a call. Any of it may be unknown, which costs speed and never correctness.

use unjit_graph::ops::{
    ArrangeOp, AttentionOp, ContainerOp, DenseOp, ElementwiseOp, FactoryOp, IndexOp, NormOp, PoolOp, QuantizedOp,
    ReduceOp, RnnOp, ScalarOp, TensorOp, ViewOp,
};
use unjit_graph::{DType, Effect, Primitive};

use crate::ir::Op;
use crate::{Tensor, Value};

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
    use NormOp::{LayerNorm, LogSoftmax, SafeSoftmax, Softmax};
    matches!(
        op,
        Op::Primitive(
            Primitive::View(ViewOp::Contiguous)
                | Primitive::Tensor(TensorOp::Sizes)
                | Primitive::Dense(DenseOp::Linear)
                | Primitive::Norm(Softmax | LogSoftmax | SafeSoftmax | LayerNorm)
                | Primitive::Index(IndexOp::Embedding | IndexOp::Nonzero)
                | Primitive::Factory(FactoryOp::Full)
        )
    )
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
        Primitive::Elementwise(op) => of_elementwise(op, inputs),
        Primitive::Container(op @ (ContainerOp::Slice | ContainerOp::Join | ContainerOp::Copy)) => {
            of_sequence(op, inputs).unwrap_or_default()
        }
        Primitive::Spectral(unjit_graph::ops::SpectralOp::Stft) => of_stft(inputs).unwrap_or_default(),
        // These take an input with or without a batch, and weights of its dtype.
        Primitive::Dense(DenseOp::Linear | DenseOp::Convolution | DenseOp::TransposedConvolution) => {
            Fact::Tensor { dtype: inputs[1].0.dtype().filter(|dtype| !dtype.is_quantized()), rank: first.rank() }
        }
        Primitive::Dense(DenseOp::MatMul) => {
            let ranks = first.rank().zip(inputs[1].0.rank()).filter(|(a, b)| *a.min(b) >= 2);
            Fact::Tensor { dtype: first.dtype(), rank: ranks.map(|(a, b)| a.max(b)) }
        }
        Primitive::Attention(AttentionOp::Attention) => {
            let rank = inputs[..3].iter().try_fold(0, |most, input| Some(most.max(input.0.rank()?)));
            Fact::Tensor { dtype: first.dtype(), rank }
        }
        Primitive::Index(IndexOp::Embedding) => {
            Fact::Tensor { dtype: first.dtype(), rank: inputs[1].0.rank().map(|rank| rank + 1) }
        }
        Primitive::Factory(FactoryOp::Full) => {
            Fact::Tensor { dtype: inputs[2].1.and_then(|dtype| dtype.get().ok()), rank: first.length() }
        }
        Primitive::Factory(FactoryOp::FullLike) => {
            let dtype = inputs[2].1.and_then(|dtype| dtype.get::<Option<DType>>().ok()?.or(first.dtype()));
            Fact::Tensor { dtype, rank: first.rank() }
        }
        Primitive::Reduce(ReduceOp::Mean) if inputs[3].0 == Fact::None => {
            let keeps = inputs[2].1.is_some_and(|keep| keep.is(&Value::Bool(true)));
            Fact::Tensor { dtype: first.dtype(), rank: first.rank().filter(|_| keeps) }
        }
        Primitive::Dense(DenseOp::BatchNorm)
        | Primitive::Norm(_)
        | Primitive::Arrange(ArrangeOp::Pad | ArrangeOp::Flip | ArrangeOp::Roll | ArrangeOp::PixelShuffle)
        | Primitive::Pool(PoolOp::Max | PoolOp::Average | PoolOp::AdaptiveAverage) => {
            Fact::Tensor { dtype: first.dtype(), rank: first.rank() }
        }
        Primitive::Rnn(RnnOp::Cell) => match inputs[0].1.and_then(|cell| cell.get().ok()) {
            Some("lstm") => Fact::Sequence { length: 2 },
            Some(_) => Fact::Tensor { dtype: inputs[2].0.dtype(), rank: Some(2) },
            None => Fact::Something,
        },
        Primitive::Quantized(op) => of_quantized(op, inputs),
        _ if op.signature().effect == Effect::Plain => Fact::Something,
        _ => Fact::Unknown,
    }
}

fn of_elementwise(op: ElementwiseOp, inputs: &[Input]) -> Fact {
    let rank = |input: &Input| match input.0 {
        Fact::None | Fact::Int | Fact::OtherNumber => Some(0),
        fact => fact.rank(),
    };
    // A stand-in of each input's type is enough to ask the op itself.
    let stand_in = |&(fact, constant): &Input| match (fact, constant) {
        (Fact::Tensor { dtype, rank }, _) => {
            Tensor::scalar(1, dtype.filter(|d| !d.is_quantized())?).ok()?.view(&vec![1; rank?]).ok().map(Value::from)
        }
        (Fact::Int, None) => Some(Value::Int(1)),
        _ => constant.cloned(),
    };
    let dtype = inputs
        .iter()
        .map(stand_in)
        .collect::<Option<Vec<_>>>()
        .and_then(|values| crate::with_host(|cx| cx.op(op, &values)).ok()?.as_tensor().map(Tensor::dtype));
    Fact::Tensor { dtype, rank: inputs.iter().try_fold(0, |most, input| Some(most.max(rank(input)?))) }
}

fn of_quantized(op: QuantizedOp, inputs: &[Input]) -> Fact {
    let dtype = match op {
        QuantizedOp::Dequantize | QuantizedOp::DequantizeFused => Some(DType::F32),
        QuantizedOp::Quantize => inputs[4].1.and_then(|dtype| dtype.get().ok()),
        QuantizedOp::Linear if inputs[3].0 == Fact::None => Some(DType::F32),
        QuantizedOp::QuantizeDynamic | QuantizedOp::Linear | QuantizedOp::Convolution => None,
        _ => return Fact::Unknown,
    };
    Fact::Tensor { dtype, rank: inputs[0].0.rank() }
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

fn of_stft(inputs: &[Input]) -> Option<Fact> {
    let (x, window) = (inputs[0].0, inputs[4].0);
    let dtype = if window == Fact::None { x.dtype()? } else { x.dtype()?.promote(window.dtype()?) };
    let is_complex = inputs[9].1?.get::<Option<bool>>().ok()?.unwrap_or(dtype.is_complex());
    let (dtype, added) = if is_complex { (dtype.complex(), 1) } else { (dtype.real(), 2) };
    Some(Fact::Tensor { dtype: Some(dtype), rank: x.rank().map(|rank| rank + added) })
}

/// Asks the op itself, on lists of the known lengths. Lists of sizes are the ones that matter, and they are short.
fn of_sequence(op: ContainerOp, inputs: &[Input]) -> Option<Fact> {
    let stand_in = |&(fact, constant): &Input| match fact {
        Fact::Sequence { length } => (length <= unjit_graph::MAX_RANK).then(|| Value::list(vec![(); length])),
        _ => constant.cloned(),
    };
    let values = inputs.iter().map(stand_in).collect::<Option<Vec<_>>>()?;
    crate::with_host(|cx| cx.op(op, &values)).ok()?.with_items(|items| Fact::Sequence { length: items.len() })
}
