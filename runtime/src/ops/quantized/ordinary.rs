//! What the ops of other families do with quantized tensors.

use std::sync::Arc;

use unjit_graph::ops::{ArrangeOp, ElementwiseOp, FactoryOp, IndexOp, PoolOp, ReduceOp, ResampleOp, SortOp};
use unjit_graph::{DType, Primitive};

use super::arithmetic::{by_table, clamp, from_steps, integer_of, requantize_all, steps};
use super::convert::{dequantize_fused, encode};
use super::encoding::{Encoding, integers, limits, number};
use super::spatial;
use crate::ops::Args;
use crate::{Context, Ints, Result, Tensor, Value, wrap_dims};

/// One call of an op, which can run again on other arguments.
#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub cx: &'a Context<'a>,
    pub op: Primitive,
    pub args: Args<'a>,
}

impl Call<'_> {
    pub fn with(self, changes: impl IntoIterator<Item = (usize, Value)>) -> Result<Value> {
        let mut values: Vec<Value> = self.args.values.iter().copied().cloned().collect();
        changes.into_iter().for_each(|(index, value)| values[index] = value);
        // Another quantized argument would bring the call back here.
        if values.iter().any(crate::ops::dispatch::holds_quantized) {
            return self.refuse();
        }
        self.cx.op(self.op, &values)
    }

    /// With another first argument.
    pub fn on(self, x: Tensor) -> Result<Tensor> {
        self.with([(0, x.into())])?.get()
    }

    /// Runs on the integers of the first argument. The result, or the first item of it, is such integers too.
    pub fn on_integers(self, changes: Option<(usize, Value)>) -> Result<Value> {
        let x = self.args.get(0)?;
        let (encoding, mut result) =
            (Encoding::of(x)?, self.with([(0, integers(x)?.into())].into_iter().chain(changes))?);
        let first = if let Value::Tuple(items) = &mut result { &mut Arc::make_mut(items)[0] } else { &mut result };
        if let Value::Tensor(integers) = first {
            *integers = encoding.wrap(integers)?;
        }
        Ok(result)
    }

    /// As `on_integers`, with the real number at `index` turned to an integer. None stands for zero.
    fn filling(self, index: usize) -> Result<Value> {
        let real = self.args.get::<Option<&Value>>(index)?.map(number).transpose()?.map_or(0.0, |real| real.to());
        self.on_integers(Some((index, integer_of(self.cx, real, Encoding::of(self.args.get(0)?)?)?.into())))
    }

    pub fn refuse<T>(self) -> Result<T> {
        bail!("{} does not take a quantized tensor here; dequantize it first", self.op.signature().name)
    }
}

pub(crate) fn run_ordinary(cx: &Context, op: Primitive, args: Args) -> Result<Value> {
    let call = Call { cx, op, args };
    match op {
        Primitive::Elementwise(op) => elementwise(call, op),
        Primitive::Pool(op @ (PoolOp::Max | PoolOp::Average | PoolOp::AdaptiveAverage)) => {
            spatial::pool(call, op).map(Value::from)
        }
        Primitive::Resample(ResampleOp::Resize) => spatial::resize(call).map(Value::from),
        Primitive::Arrange(ArrangeOp::Concat | ArrangeOp::Stack) => {
            let parts = requantize_all(cx, &args.get::<Vec<_>>(0)?, None, None)?;
            let joined = call.with([(0, parts.iter().map(integers).collect::<Result<Vec<_>>>()?.into())])?;
            Ok(Encoding::of(&parts[0])?.wrap(joined.get()?)?.into())
        }
        Primitive::Arrange(ArrangeOp::Pad) if args.get::<&str>(2)? == "constant" => call.filling(3),
        Primitive::Arrange(
            ArrangeOp::Pad
            | ArrangeOp::Tile
            | ArrangeOp::RepeatEach
            | ArrangeOp::Flip
            | ArrangeOp::Roll
            | ArrangeOp::PixelShuffle
            | ArrangeOp::PixelUnshuffle,
        )
        | Primitive::Sort(SortOp::Sort)
        | Primitive::Index(IndexOp::Index | IndexOp::IndexSelect)
        | Primitive::Reduce(ReduceOp::Amax | ReduceOp::Amin | ReduceOp::MaxWithIndex | ReduceOp::MinWithIndex) => {
            call.on_integers(None)
        }
        Primitive::Factory(FactoryOp::FullLike) if args.values[2].is_none() => call.filling(1),
        Primitive::Index(IndexOp::IndexPut | IndexOp::IndexPutInPlace) if !args.get(3)? => {
            let source = encode(cx, args.get(2)?, Encoding::of(args.get(0)?)?)?;
            call.on_integers(Some((2, integers(&source)?.into())))
        }
        Primitive::Reduce(ReduceOp::Mean) if args.values[3].is_none() => mean(call).map(Value::from),
        Primitive::Reduce(ReduceOp::StandardDeviation) => through_floats(call).map(Value::from),
        _ => call.refuse(),
    }
}

fn through_floats(call: Call) -> Result<Tensor> {
    let x = call.args.get(0)?;
    encode(call.cx, &call.on(call.cx.dequantize(x)?)?, Encoding::of(x)?)
}

/// PyTorch averages the stored integers along the last dimensions of a contiguous tensor, and real numbers otherwise.
fn mean(call: Call) -> Result<Tensor> {
    let x: &Tensor = call.args.get(0)?;
    let dims = wrap_dims(&call.args.get::<Option<Ints>>(1)?.unwrap_or_default(), x.rank())?;
    if !x.is_contiguous() || dims.iter().any(|dim| dim + dims.len() < x.rank()) {
        return through_floats(call);
    }
    let (cx, encoding) = (call.cx, Encoding::of(x)?);
    let mean = call.on(cx.cast(&steps(cx, x, 0)?, DType::F64)?)?;
    encoding.wrap(&from_steps(cx, cx.cast(&mean, DType::F32)?, 1.0, Encoding { zero_point: 0, ..encoding })?)
}

fn elementwise(call: Call, op: ElementwiseOp) -> Result<Value> {
    use ElementwiseOp::*;
    let Call { cx, args, .. } = call;
    if let Equal | NotEqual | Less | LessEqual | Greater | GreaterEqual = op {
        let real =
            |value: &Value| value.as_tensor().map_or_else(|| Ok(value.clone()), |x| cx.dequantize(x).map(Value::from));
        return call.with([(0, real(args.values[0])?), (1, real(args.values[1])?)]);
    }
    let Some(x) = args.values[0].as_tensor().filter(|x| x.dtype().is_quantized()) else { return call.refuse() };
    let (from, (least, most)) = (Encoding::of(x)?, limits(x.dtype())?);
    let levels = (most - least + 1) as f64;
    let to = match op {
        Relu => return clamp(cx, x, Some(0.0), None).map(Value::from),
        Clamp | Hardtanh => {
            let bound = |index| args.get::<Option<&Value>>(index)?.map(|bound| Ok(number(bound)?.to())).transpose();
            return clamp(cx, x, bound(1)?, bound(2)?).map(Value::from);
        }
        MaskedFill => return call.filling(2),
        LeakyRelu | Threshold => from,
        Gelu | GeluTanh => Encoding { scale: (from.scale as f32).into(), ..from },
        // These spread their whole range over the dtype's.
        Sigmoid | Hardsigmoid => {
            Encoding { scale: 1.0 / levels, zero_point: if from.is_bytes() { least } else { 0 }, ..from }
        }
        Tanh => Encoding { scale: 2.0 / levels, zero_point: (least + most + 1) / 2, ..from },
        _ => return call.refuse(),
    };
    let real = |x: &Tensor| if op == Sigmoid { cx.dequantize(x) } else { dequantize_fused(cx, x) };
    by_table(cx, x, |x| encode(cx, &call.on(real(x)?)?, to)).map(Value::from)
}
