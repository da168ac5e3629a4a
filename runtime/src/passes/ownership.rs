//! Follows a graph in program order, and knows which tensors have no other alias at each point.

use unjit_graph::{Effect, Primitive, ValueId};

use crate::ir::{Graph, Node, Op, use_counts};
use crate::ops::view::covers_input;

pub(super) struct Ownership {
    uses_left: Vec<u32>,
    /// For a value that is the only name of its memory, the depth of the block that defines it.
    owner: Vec<Option<usize>>,
    depth: usize,
}

impl Ownership {
    pub fn new(graph: &Graph) -> Ownership {
        Ownership { uses_left: use_counts(graph), owner: vec![None; graph.value_count], depth: 0 }
    }

    /// Whether the current block made the value, and nothing else can reach its memory.
    pub fn owns(&self, value: ValueId) -> bool {
        self.owner[value.index()] == Some(self.depth)
    }

    /// Whether the next node is the last to use a value that the current block owns.
    pub fn consumes(&self, value: ValueId) -> bool {
        self.owns(value) && self.uses_left[value.index()] == 1
    }

    /// Whether the node is a view that takes its input over, so that nothing can tell whether it copied.
    pub fn is_handover(&self, node: &Node) -> bool {
        matches!(node.op, Op::Primitive(Primitive::View(op)) if covers_input(op)) && self.consumes(node.inputs[0])
    }

    /// Passes a node. Its blocks are passed afterwards, each between [`enter`](Self::enter) and [`leave`](Self::leave).
    pub fn pass(&mut self, node: &Node) {
        let effect = node.op.effect();
        let is_new = matches!(effect, Effect::Fresh | Effect::Random) || self.is_handover(node);
        let makes_alias = matches!(effect, Effect::View | Effect::Alias | Effect::Mutate) || node.op.changes_header();
        node.inputs.iter().for_each(|&input| self.read(input, makes_alias));
        node.outputs.iter().for_each(|output| self.owner[output.index()] = is_new.then_some(self.depth));
    }

    fn read(&mut self, value: ValueId, makes_alias: bool) {
        self.uses_left[value.index()] -= 1;
        if makes_alias {
            self.owner[value.index()] = None;
        }
    }

    pub fn enter(&mut self) {
        self.depth += 1;
    }

    pub fn leave(&mut self, results: &[ValueId]) {
        results.iter().for_each(|&result| self.read(result, true));
        self.depth -= 1;
    }
}
