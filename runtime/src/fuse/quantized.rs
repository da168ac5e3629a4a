//! Packs constant quantized weights once, and turns float activations between quantized tensors into tables.

use std::sync::Arc;

use parking_lot::Mutex;
use unjit_graph::ops::QuantizedOp;
use unjit_graph::{DType, Primitive, ValueId};

use super::{At, Editor};
use crate::error::Speculative;
use crate::ir::Op;
use crate::ops::quantized::ByteLayer;
use crate::steps::quantized::{Identity, Origin, Prepacked, Table, TableInput, Weights};
use crate::{Result, Value};

pub(super) fn prepack(e: &mut Editor, at: At) -> Result<()> {
    let Op::Primitive(Primitive::Quantized(op)) = e.node(at).op else { return Ok(()) };
    let mut inputs = e.node(at).inputs.clone();
    let packed = match op {
        QuantizedOp::Linear | QuantizedOp::Convolution => 1..1 + ByteLayer::split(&inputs).0.len(),
        QuantizedOp::Cell => 3..4,
        QuantizedOp::Network => 4..5,
        _ => return Ok(()),
    };
    let constants: Option<Vec<_>> = inputs[packed.clone()].iter().map(|&input| e.constant(input)).collect();
    // Weights that cannot be packed stay arguments, so that the op raises its error only if it is reached.
    let pack = |values: Vec<&Value>| {
        let Identity { tensors, details } = Identity::of(&values);
        e.target.weights.get(&tensors.iter().collect::<Vec<_>>(), &details, || Weights::pack(e.cx, op, &values))
    };
    let weights = constants.map(pack).transpose().unless_refused()?.flatten();
    if weights.is_some() {
        inputs[packed.clone()].fill(e.add_constant(Value::None));
    }
    let origin =
        weights.map_or_else(|| Origin::Argument(Mutex::default()), |weights| Origin::Constant((*weights).clone()));
    e.replace(at, Op::Fused(Arc::new(Prepacked { op, packed, origin })), inputs);
    Ok(())
}

/// Follows a value back to a dequantization.
struct Tracer<'t, 'a> {
    editor: &'t Editor<'a>,
    table: Table,
    /// The value that each op makes.
    results: Vec<ValueId>,
    inputs: Vec<ValueId>,
}

impl Tracer<'_, '_> {
    const MOST_DEPTH: usize = 16;

    fn input(&mut self, value: ValueId) -> TableInput {
        self.inputs.push(value);
        TableInput::Input(self.inputs.len() - 1)
    }

    /// Adds the ops that make `value`. None if it depends on anything but numbers and one dequantized tensor.
    fn trace(&mut self, value: ValueId, depth: usize) -> Option<TableInput> {
        let e = self.editor;
        if let Some(index) = self.results.iter().position(|&result| result == value) {
            return Some(TableInput::Result(index));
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
                (op, vec![TableInput::Input(0)])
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
        Some(TableInput::Result(self.results.len() - 1))
    }
}

pub(super) fn tabulate(e: &mut Editor, at: At) -> Result<()> {
    let Some([real, settings @ ..]) = e.inputs_of::<5>(at, QuantizedOp::Quantize) else { return Ok(()) };
    let mut tracer = Tracer { editor: e, table: Table(Vec::new()), results: Vec::new(), inputs: vec![real] };
    let is_per_tensor = e.constant(settings[2]).is_some_and(Value::is_none);
    if is_per_tensor && let Some(last @ TableInput::Result(_)) = tracer.trace(real, 0) {
        let sources = [last].into_iter().chain(settings.map(|setting| tracer.input(setting))).collect();
        let Tracer { mut table, inputs, .. } = tracer;
        table.0.push((QuantizedOp::Quantize.into(), sources));
        e.replace(at, Op::Fused(Arc::new(table)), inputs);
    }
    Ok(())
}
