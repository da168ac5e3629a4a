//! Quantized layers whose weights are packed once, and float activations between quantized tensors as tables.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use unjit_graph::Primitive;
use unjit_graph::ops::QuantizedOp;

use crate::ir::Fused;
use crate::ops::quantized::{ByteLayer, Recurrent, by_table};
use crate::ops::{Args, make_fresh};
use crate::{Context, Result, Tensor, Value};

#[derive(Clone)]
pub(crate) enum Weights {
    Layer(Arc<ByteLayer>),
    Recurrent(Arc<Recurrent>),
}

impl Weights {
    pub fn pack(cx: &Context, op: QuantizedOp, values: &[&Value]) -> Result<Self> {
        Ok(match op {
            QuantizedOp::Cell => Self::Recurrent(Recurrent::pack(cx, &[values[0].clone()])?.into()),
            QuantizedOp::Network => Self::Recurrent(Recurrent::pack(cx, &values[0].get::<Vec<_>>()?)?.into()),
            _ => Self::Layer(ByteLayer::pack(cx, values)?.into()),
        })
    }
}

/// What tells one set of weights from another, as long as its tensors are frozen.
#[derive(Default)]
pub(crate) struct Identity {
    pub tensors: Vec<Tensor>,
    pub details: Vec<u64>,
}

impl Identity {
    pub fn of(values: &[&Value]) -> Self {
        let mut identity = Self::default();
        values.iter().for_each(|value| identity.add(value));
        identity
    }

    fn add(&mut self, value: &Value) {
        let length = value.with_items(|items| {
            items.iter().for_each(|item| self.add(item));
            items.len() as u64
        });
        self.tensors.extend(value.as_tensor().cloned());
        let int = if let Value::Tensor(_) | Value::Tuple(_) | Value::List(_) | Value::None = value {
            None
        } else {
            value.get().ok()
        };
        self.details.extend([length.unwrap_or(u64::MAX), int.map_or(u64::MAX, i64::cast_unsigned)]);
    }

    fn is(&self, other: &Self) -> bool {
        self.details == other.details
            && self.tensors.iter().map(Tensor::identity).eq(other.tensors.iter().map(Tensor::identity))
    }
}

pub(crate) enum Origin {
    /// The step takes None in the place of the weights.
    Constant(Weights),
    /// The weights come at run time, as in a list that the model builds, and are mostly the last call's.
    Argument(Mutex<Option<(Identity, Weights)>>),
}

/// An op whose weights are packed once. It takes the op's arguments.
pub(crate) struct Prepacked {
    pub op: QuantizedOp,
    /// Which arguments describe the weights.
    pub packed: Range<usize>,
    pub origin: Origin,
}

impl Prepacked {
    fn weights(&self, cx: &Context, values: &[&Value]) -> Result<Weights> {
        let last = match &self.origin {
            Origin::Constant(weights) => return Ok(weights.clone()),
            Origin::Argument(last) => last,
        };
        let identity = Identity::of(values);
        if let Some((_, weights)) = last.lock().as_ref().filter(|(last, _)| last.is(&identity)) {
            return Ok(weights.clone());
        }
        let weights = Weights::pack(cx, self.op, values)?;
        if identity.tensors.iter().all(Tensor::is_frozen) {
            *last.lock() = Some((identity, weights.clone()));
        }
        Ok(weights)
    }
}

impl Fused for Prepacked {
    fn run(&self, cx: &Context, arguments: &[&Value]) -> Result<Value> {
        let args = Args::of(self.op, arguments);
        let mut result = match self.weights(cx, &arguments[self.packed.clone()])? {
            Weights::Layer(layer) => layer.run(cx, arguments[0].get()?, &arguments[self.packed.end..])?.into(),
            Weights::Recurrent(recurrent) => recurrent.run(cx, self.op, args)?,
        };
        make_fresh(cx, &mut result)?;
        Ok(result)
    }
}

impl fmt::Display for Prepacked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if let Origin::Constant(_) = self.origin { "packed" } else { "cached" };
        write!(f, "{kind}_{}", self.op.signature().name)
    }
}

/// An argument of an op in a [`Table`].
pub(crate) enum TableInput {
    /// An input of the step.
    Input(usize),
    /// The result of an earlier op.
    Result(usize),
}

/// A dequantization, elementwise ops on its result and on numbers, and a quantization. The first input is the tensor.
pub(crate) struct Table(pub Vec<(Primitive, Vec<TableInput>)>);

impl Fused for Table {
    fn run(&self, cx: &Context, arguments: &[&Value]) -> Result<Value> {
        let run = |x: &Tensor| {
            let mut results: Vec<Value> = Vec::with_capacity(self.0.len());
            for (op, sources) in &self.0 {
                let value = |source: &TableInput| match *source {
                    TableInput::Input(0) => x.into(),
                    TableInput::Input(index) => arguments[index].clone(),
                    TableInput::Result(index) => results[index].clone(),
                };
                results.push(cx.op(*op, &sources.iter().map(value).collect::<Vec<_>>())?);
            }
            results.pop().unwrap_or_default().get()
        };
        by_table(cx, arguments[0].get()?, run).map(Value::from)
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "table[{}]", self.0.iter().map(|(op, _)| op.signature().name).collect::<Vec<_>>().join(", "))
    }
}
