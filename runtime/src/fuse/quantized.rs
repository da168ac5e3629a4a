//! Packs constant quantized weights once, and turns float activations between quantized tensors into tables.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use unjit_graph::ops::QuantizedOp;
use unjit_graph::{DType, Primitive, ValueId};

use super::{At, Editor};
use crate::ir::{Fused, Op};
use crate::ops::quantized::{Layer, Recurrent, by_table};
use crate::ops::{Args, make_fresh};
use crate::{Context, Result, Tensor, Value};

#[derive(Clone)]
enum Weights {
    Layer(Arc<Layer>),
    Recurrent(Arc<Recurrent>),
}

impl Weights {
    fn pack(cx: &Context, op: QuantizedOp, values: &[&Value]) -> Result<Self> {
        Ok(match op {
            QuantizedOp::Cell => Self::Recurrent(Recurrent::pack(cx, &[values[0].clone()])?.into()),
            QuantizedOp::Network => Self::Recurrent(Recurrent::pack(cx, &values[0].get::<Vec<_>>()?)?.into()),
            _ => Self::Layer(Layer::pack(cx, values)?.into()),
        })
    }
}

/// What tells one set of weights from another, as long as its tensors are frozen.
#[derive(Default)]
struct Identity {
    tensors: Vec<Tensor>,
    details: Vec<u64>,
}

impl Identity {
    fn of(values: &[&Value]) -> Self {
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

enum Origin {
    /// The step takes None in the place of the weights.
    Constant(Weights),
    /// The weights come at run time, as in a list that the model builds, and are mostly the last call's.
    Argument(Mutex<Option<(Identity, Weights)>>),
}

/// An op whose weights are packed once. It takes the op's arguments.
struct Prepacked {
    op: QuantizedOp,
    /// Which arguments describe the weights.
    packed: Range<usize>,
    origin: Origin,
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
    fn run(&self, cx: &Context, args: Args) -> Result<Value> {
        let args = Args { names: self.op.signature().parameters, ..args };
        let mut result = match self.weights(cx, &args.values[self.packed.clone()])? {
            Weights::Layer(layer) => layer.run(cx, args.get(0)?, &args.values[self.packed.end..])?.into(),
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

pub(super) fn prepack(e: &mut Editor, at: At) -> Result<()> {
    let Op::Primitive(Primitive::Quantized(op)) = e.node(at).op else { return Ok(()) };
    let mut inputs = e.node(at).inputs.clone();
    let packed = match op {
        QuantizedOp::Linear | QuantizedOp::Convolution => 1..1 + Layer::split(&inputs).0.len(),
        QuantizedOp::Cell => 3..4,
        QuantizedOp::Network => 4..5,
        _ => return Ok(()),
    };
    let constants: Option<Vec<_>> = inputs[packed.clone()].iter().map(|&input| e.constant(input)).collect();
    // Weights that cannot be packed stay arguments, so that the op raises its error only if it is reached.
    let weights = constants.and_then(|values| {
        let Identity { tensors, details } = Identity::of(&values);
        e.packed.get(&tensors.iter().collect::<Vec<_>>(), &details, || Weights::pack(e.cx, op, &values)).ok()
    });
    if weights.is_some() {
        inputs[packed.clone()].fill(e.add_constant(Value::None));
    }
    let origin =
        weights.map_or_else(|| Origin::Argument(Mutex::default()), |weights| Origin::Constant((*weights).clone()));
    e.replace(at, Op::Fused(Arc::new(Prepacked { op, packed, origin })), inputs);
    Ok(())
}

/// An argument of an op in a [`Table`].
enum Source {
    /// An input of the step.
    Input(usize),
    /// The result of an earlier op.
    Result(usize),
}

/// A dequantization, elementwise ops on its result and on numbers, and a quantization. The first input is the tensor.
struct Table(Vec<(Primitive, Vec<Source>)>);

/// Follows a value back to a dequantization.
struct Tracer<'t, 'e, 'a> {
    editor: &'t Editor<'e, 'a>,
    table: Table,
    /// The value that each op makes.
    results: Vec<ValueId>,
    inputs: Vec<ValueId>,
}

impl Tracer<'_, '_, '_> {
    const MOST_DEPTH: usize = 16;

    fn input(&mut self, value: ValueId) -> Source {
        self.inputs.push(value);
        Source::Input(self.inputs.len() - 1)
    }

    /// Adds the ops that make `value`. None if it depends on anything but numbers and one dequantized tensor.
    fn trace(&mut self, value: ValueId, depth: usize) -> Option<Source> {
        let e = self.editor;
        if let Some(index) = self.results.iter().position(|&result| result == value) {
            return Some(Source::Result(index));
        }
        if e.constant(value).is_some_and(|constant| constant.is_none() || constant.as_scalar().is_some()) {
            return Some(self.input(value));
        }
        let node = e.node(e.producer(value).filter(|_| depth < Self::MOST_DEPTH)?);
        let (op, sources) = match node.op {
            Op::Primitive(op @ Primitive::Quantized(QuantizedOp::Dequantize | QuantizedOp::DequantizeFused))
                if self.results.is_empty() || self.inputs[0] == node.inputs[0] =>
            {
                self.inputs[0] = node.inputs[0];
                (op, vec![Source::Input(0)])
            }
            Op::Primitive(op @ Primitive::Elementwise(_)) => {
                let sources = node.inputs.iter().map(|&input| self.trace(input, depth + 1)).collect::<Option<_>>()?;
                Some((op, sources)).filter(|_| !self.results.is_empty())?
            }
            // An activation in place keeps its operand's dtype and sizes by itself.
            Op::Updated
                if e.producer(node.inputs[1]).is_some_and(|at| e.node(at).inputs == node.inputs[..1])
                    && e.fact(node.inputs[1]).dtype() == Some(DType::F32) =>
            {
                return self.trace(node.inputs[1], depth + 1);
            }
            _ => return None,
        };
        self.table.0.push((op, sources));
        self.results.push(value);
        Some(Source::Result(self.results.len() - 1))
    }
}

impl Fused for Table {
    fn run(&self, cx: &Context, args: Args) -> Result<Value> {
        let run = |x: &Tensor| {
            let mut results: Vec<Value> = Vec::with_capacity(self.0.len());
            for (op, sources) in &self.0 {
                let value = |source: &Source| match *source {
                    Source::Input(0) => x.into(),
                    Source::Input(index) => args.values[index].clone(),
                    Source::Result(index) => results[index].clone(),
                };
                results.push(cx.op(*op, &sources.iter().map(value).collect::<Vec<_>>())?);
            }
            results.pop().unwrap_or_default().get()
        };
        by_table(cx, args.get(0)?, run).map(Value::from)
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "table[{}]", self.0.iter().map(|(op, _)| op.signature().name).collect::<Vec<_>>().join(", "))
    }
}

pub(super) fn tabulate(e: &mut Editor, at: At) -> Result<()> {
    let Some([real, settings @ ..]) = e.inputs_of::<5>(at, QuantizedOp::Quantize) else { return Ok(()) };
    let mut tracer = Tracer { editor: e, table: Table(Vec::new()), results: Vec::new(), inputs: vec![real] };
    let is_per_tensor = e.constant(settings[2]).is_some_and(Value::is_none);
    if is_per_tensor && let Some(last @ Source::Result(_)) = tracer.trace(real, 0) {
        let sources = [last].into_iter().chain(settings.map(|setting| tracer.input(setting))).collect();
        let Tracer { mut table, inputs, .. } = tracer;
        table.0.push((QuantizedOp::Quantize.into(), sources));
        e.replace(at, Op::Fused(Arc::new(table)), inputs);
    }
    Ok(())
}
