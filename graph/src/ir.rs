//! SSA graphs with nested blocks. They are generic over the op, since the runtime adds ops that are never saved.

use crate::{Op, SourceId, ValueId};

/// How many inputs, outputs and blocks a node has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// No blocks. `None` allows any count.
    Plain { inputs: Option<usize>, outputs: Option<usize> },
    /// One condition; two blocks whose results become the outputs.
    If,
    /// Inputs `(trips, condition, carried...)`; one block from `(index, carried...)` to `(condition, carried...)`.
    Loop,
}

/// What the verifier and the text form need of an op.
pub trait Operation: std::fmt::Display {
    fn form(&self) -> Form;
}

#[derive(Clone, Debug, PartialEq)]
pub struct Node<O = Op> {
    pub op: O,
    pub inputs: Vec<ValueId>,
    pub outputs: Vec<ValueId>,
    pub blocks: Vec<Block<O>>,
    pub source: SourceId,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Block<O = Op> {
    pub parameters: Vec<ValueId>,
    pub nodes: Vec<Node<O>>,
    pub results: Vec<ValueId>,
}

impl<O> Default for Block<O> {
    fn default() -> Self {
        Block { parameters: Vec::new(), nodes: Vec::new(), results: Vec::new() }
    }
}

impl<O> Block<O> {
    /// Visits every node in program order, each before the nodes of its blocks.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Node<O>)) {
        for node in &self.nodes {
            visit(node);
            node.blocks.iter().for_each(|block| block.walk(visit));
        }
    }

    /// Visits every read of a value: nodes' inputs and blocks' results.
    pub fn for_each_use(&self, visit: &mut impl FnMut(ValueId)) {
        for node in &self.nodes {
            node.inputs.iter().copied().for_each(&mut *visit);
            node.blocks.iter().for_each(|block| block.for_each_use(visit));
        }
        self.results.iter().copied().for_each(visit);
    }
}

/// A function's body. It has one result.
#[derive(Clone, Debug, PartialEq)]
pub struct Graph<O = Op> {
    pub body: Block<O>,
    /// Every value's id is below this.
    pub value_count: usize,
}

impl<O> Default for Graph<O> {
    fn default() -> Self {
        Graph { body: Block::default(), value_count: 0 }
    }
}

impl<O> Graph<O> {
    pub fn new_value(&mut self) -> ValueId {
        self.value_count += 1;
        ValueId::new(self.value_count - 1)
    }
}
