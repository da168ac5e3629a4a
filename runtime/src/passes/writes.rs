//! Turns in-place operators on tensors that have no other alias (`relu_`, `out += identity`) into pure ones.

use unjit_graph::ValueId;
use unjit_graph::ops::TensorOp;

use super::ownership::Ownership;
use crate::ir::{Block, Graph, Op, use_counts};

struct Remover {
    ownership: Ownership,
    uses: Vec<u32>,
    /// For each value of the old graph, the one that holds its current contents.
    current: Vec<ValueId>,
}

pub(super) fn remove_writes(graph: &mut Graph) {
    // A tape tells a tensor from its updated copy.
    if super::is_taped(graph) {
        return;
    }
    let current = (0..graph.value_count).map(ValueId::new).collect();
    let mut remover = Remover { ownership: Ownership::new(graph), uses: use_counts(graph), current };
    remover.block(&mut graph.body);
}

impl Remover {
    fn rename(&self, values: &mut [ValueId]) {
        values.iter_mut().for_each(|value| *value = self.current[value.index()]);
    }

    fn block(&mut self, block: &mut Block) {
        self.ownership.enter();
        for node in &mut block.nodes {
            let removed = match (&node.inputs[..], &node.outputs[..]) {
                (&[target, value], &[result]) if node.op.is(TensorOp::WriteBack) && target != value => {
                    let is_private = self.ownership.owns(target) && self.ownership.consumes(value);
                    (is_private && self.uses[result.index()] == 0).then_some((target, result))
                }
                _ => None,
            };
            self.ownership.pass(node);
            self.rename(&mut node.inputs);
            node.blocks.iter_mut().for_each(|nested| self.block(nested));
            if let Some((target, result)) = removed {
                (node.op, self.current[target.index()]) = (Op::Updated, result);
            }
        }
        self.ownership.leave(&block.results);
        self.rename(&mut block.results);
    }
}
