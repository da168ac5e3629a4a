//! The nodes that a fused step replaced, for the calls that its kernel declines.

use smallvec::SmallVec;

use super::{Op, evaluate};
use crate::{Context, Result, Value};

pub(crate) enum ReplayInput {
    Constant(Value),
    /// One of the step's.
    Argument(usize),
    /// That of an earlier node.
    Result(usize),
}

/// Each node is an op and its inputs. The last gives the step's result.
pub(crate) struct Replay {
    pub nodes: Vec<(Op, Vec<ReplayInput>)>,
}

impl Replay {
    pub fn run(&self, cx: &Context, arguments: &[&Value]) -> Result<Value> {
        cx.count_replay();
        let mut results = Vec::with_capacity(self.nodes.len());
        for (op, inputs) in &self.nodes {
            let values = inputs.iter().map(|input| match *input {
                ReplayInput::Constant(ref value) => value,
                ReplayInput::Argument(index) => arguments[index],
                ReplayInput::Result(index) => &results[index],
            });
            let result = evaluate(cx, &[], op, &values.collect::<SmallVec<[_; 8]>>())?;
            results.push(result);
        }
        Ok(results.pop().unwrap_or_default())
    }
}
