//! Packs constant quantized weights once, and turns float activations between quantized tensors into tables.

use std::fmt;
use std::sync::Arc;

use unjit_graph::ops::QuantizedOp;
use unjit_graph::{DType, Primitive, ValueId};

use super::{At, Editor};
use crate::ir::{Fused, Op};
use crate::ops::quantized::{Layer, Recurrent, by_table};
use crate::ops::{Args, make_fresh};
use crate::{Context, Result, Tensor, Value};

enum Weights {
    Layer(Arc<Layer>),
    Recurrent(Arc<Recurrent>),
}

/// An op whose weights are packed. It takes the op's arguments, with None in the place of those.
struct Prepacked {
    op: QuantizedOp,
    weights: Weights,
}

impl Fused for Prepacked {
    fn run(&self, cx: &Context, args: Args) -> Result<Value> {
        let args = Args { names: self.op.signature().parameters, ..args };
        let mut result = match &self.weights {
            Weights::Layer(layer) => layer.run(cx, args.get(0)?, Layer::split(args.values).1)?.into(),
            Weights::Recurrent(recurrent) => recurrent.run(cx, self.op, args)?,
        };
        make_fresh(cx, &mut result)?;
        Ok(result)
    }
}

impl fmt::Display for Prepacked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "packed_{}", self.op.signature().name)
    }
}

/// Collects what tells one set of constant weights from another.
fn describe(value: &Value, tensors: &mut Vec<Tensor>, details: &mut Vec<u64>) {
    let length = value.with_items(|items| {
        items.iter().for_each(|item| describe(item, tensors, details));
        items.len()
    });
    tensors.extend(value.as_tensor().cloned());
    details.extend([
        length.map_or(u64::MAX, |length| length as u64),
        value.get::<i64>().map_or(u64::MAX, i64::cast_unsigned),
    ]);
}

/// Weights that cannot be packed stay as they are, so that the op raises its error if it is ever reached.
pub(super) fn prepack(e: &mut Editor, at: At) -> Result<()> {
    let Op::Primitive(Primitive::Quantized(op)) = e.node(at).op else { return Ok(()) };
    let mut inputs = e.node(at).inputs.clone();
    let packed = match op {
        QuantizedOp::Linear | QuantizedOp::Convolution => 1..1 + Layer::split(&inputs).0.len(),
        QuantizedOp::Cell => 3..4,
        QuantizedOp::Network => 4..5,
        _ => return Ok(()),
    };
    let Some(values) = inputs[packed.clone()].iter().map(|&input| e.constant(input)).collect::<Option<Vec<_>>>() else {
        return Ok(());
    };
    let (mut tensors, mut details) = (Vec::new(), Vec::new());
    values.iter().for_each(|value| describe(value, &mut tensors, &mut details));
    let tensors: Vec<_> = tensors.iter().collect();
    let cells = || if op == QuantizedOp::Cell { Ok(vec![values[0].clone()]) } else { values[0].get() };
    let weights = match op {
        QuantizedOp::Linear | QuantizedOp::Convolution => {
            e.packed.get(&tensors, &details, || Layer::pack(e.cx, &values)).map(Weights::Layer)
        }
        _ => e.packed.get(&tensors, &details, || Recurrent::pack(e.cx, &cells()?)).map(Weights::Recurrent),
    };
    if let Ok(weights) = weights {
        inputs[packed].fill(e.add_constant(Value::None));
        e.replace(at, Op::Fused(Arc::new(Prepacked { op, weights })), inputs);
    }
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
