//! The nodes that a fused step replaced, for the calls that do not meet its assumptions.

use smallvec::SmallVec;
use unjit_graph::ValueId;

use crate::fuse::{At, Editor};
use crate::ir::Op;
use crate::plan::evaluate;
use crate::{Context, Result, Value};

pub(super) enum Input {
    Constant(Value),
    /// Counts the step's arguments, and then the nodes' results.
    Slot(usize),
}

pub(super) struct Replay(Vec<(Op, Vec<Input>)>);

impl Replay {
    /// None if a node reads anything but a constant, one of `arguments`, or an earlier node's result.
    pub fn record(e: &Editor, nodes: &[At], arguments: &[ValueId]) -> Option<Self> {
        let slots: Vec<_> = arguments.iter().copied().chain(nodes.iter().map(|&at| e.output(at))).collect();
        let input = |id: &ValueId| match e.constant(*id) {
            Some(value) => Some(Input::Constant(value.clone())),
            None => slots.iter().position(|slot| slot == id).map(Input::Slot),
        };
        let node =
            |&at: &At| Some((e.node(at).op.clone(), e.node(at).inputs.iter().map(input).collect::<Option<_>>()?));
        nodes.iter().map(node).collect::<Option<_>>().map(Self)
    }

    pub fn nodes(&self) -> &[(Op, Vec<Input>)] {
        &self.0
    }

    pub fn run(&self, cx: &Context, arguments: &[&Value]) -> Result<Value> {
        self.finish(cx, arguments, Vec::new())
    }

    /// Skips the first `done` nodes, whose result is `value`. The others must need no earlier one.
    pub fn resume(&self, cx: &Context, arguments: &[&Value], done: usize, value: Value) -> Result<Value> {
        let mut results = vec![Value::None; done - 1];
        results.push(value);
        self.finish(cx, arguments, results)
    }

    fn finish(&self, cx: &Context, arguments: &[&Value], mut results: Vec<Value>) -> Result<Value> {
        for (op, inputs) in &self.0[results.len()..] {
            let values = inputs.iter().map(|input| match *input {
                Input::Constant(ref value) => value,
                Input::Slot(slot) => {
                    slot.checked_sub(arguments.len()).map_or_else(|| arguments[slot], |at| &results[at])
                }
            });
            let result = evaluate(cx, &[], op, &values.collect::<SmallVec<[_; 8]>>())?;
            results.push(result);
        }
        Ok(results.pop().unwrap_or(Value::None))
    }
}
