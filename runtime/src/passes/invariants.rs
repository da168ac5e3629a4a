//! Moves out of a loop the work that is the same in each turn, such as a decoder's projection of the encoder's output.
//!
//! The moved nodes could fail, so they run only if the loop does, and pass nothing that the caller would see happen.

use rustc_hash::FxHashSet;
use unjit_graph::ValueId;
use unjit_graph::ops::{Effect, ScalarOp};

use super::steady::Steady;
use crate::Value;
use crate::ir::{Block, Graph, Node, Op};
use crate::ops::Fact;

struct Mover<'f> {
    steady: Steady,
    /// One for each value, the new ones too.
    facts: &'f mut Vec<Fact>,
    zero: Option<ValueId>,
}

pub(super) fn move_invariants(graph: &mut Graph, facts: &mut Vec<Fact>) {
    let mut mover = Mover { steady: Steady::of(graph), facts, zero: None };
    mover.block(&mut graph.body);
    if let Some(zero) = mover.zero {
        let source = graph.body.nodes[0].source;
        let op = Op::Constant(Value::Int(0));
        graph.body.nodes.insert(0, Node { op, inputs: vec![], outputs: vec![zero], blocks: vec![], source });
    }
    graph.value_count = facts.len();
}

impl Mover<'_> {
    fn new_value(&mut self, fact: Fact) -> ValueId {
        self.facts.push(fact);
        ValueId::new(self.facts.len() - 1)
    }

    fn block(&mut self, block: &mut Block) {
        for mut node in std::mem::take(&mut block.nodes) {
            // Outer loops go first, so that the analysis has seen every value that it is asked about.
            let moved = if let Op::Loop = node.op { self.take_invariants(&mut node.blocks[0]) } else { Vec::new() };
            node.blocks.iter_mut().for_each(|nested| self.block(nested));
            if moved.is_empty() {
                block.nodes.push(node);
            } else {
                block.nodes.extend(self.guarded(moved, node));
            }
        }
    }

    /// Whether the caller can tell that the node ran before a later one failed.
    fn shows(&self, node: &Node) -> bool {
        let shows = match node.op.effect() {
            Effect::Observable | Effect::Random => true,
            Effect::Write | Effect::Mutate => node.inputs.first().is_none_or(|&target| self.steady.is_outside(target)),
            _ => false,
        };
        shows || node.blocks.iter().flat_map(|block| &block.nodes).any(|nested| self.shows(nested))
    }

    fn take_invariants(&self, body: &mut Block) -> Vec<Node> {
        let (mut varying, mut is_invariant): (FxHashSet<ValueId>, _) =
            (body.parameters.iter().copied().collect(), Vec::new());
        for node in body.nodes.iter().take_while(|node| !self.shows(node)) {
            let stays = self.steady.holds(node) && !node.inputs.iter().any(|input| varying.contains(input));
            varying.extend(node.outputs.iter().filter(|_| !stays));
            is_invariant.push(stays);
        }
        // Arithmetic on numbers takes less time than the test before the loop.
        let is_costly = |node: &Node| node.op.effect() == Effect::Fresh;
        if !body.nodes.iter().zip(&is_invariant).any(|(node, &stays)| stays && is_costly(node)) {
            return Vec::new();
        }
        let mut is_invariant = is_invariant.into_iter();
        body.nodes.extract_if(.., |_| is_invariant.next() == Some(true)).collect()
    }

    /// `if 0 < turns and starts { moved; loop } else { what the loop starts with }`
    fn guarded(&mut self, mut moved: Vec<Node>, mut the_loop: Node) -> [Node; 3] {
        let zero = self.zero.unwrap_or_else(|| self.new_value(Fact::Unknown));
        self.zero = Some(zero);
        let (source, [turns, starts]) = (the_loop.source, [the_loop.inputs[0], the_loop.inputs[1]]);
        let node = |op, inputs, outputs, blocks| Node { op, inputs, outputs, blocks, source };
        let [has_turns, runs] = [(); 2].map(|()| self.new_value(Fact::Unknown));
        let inner: Vec<_> = the_loop.outputs.iter().map(|output| self.new_value(self.facts[output.index()])).collect();
        let outputs = std::mem::replace(&mut the_loop.outputs, inner.clone());
        let skipped = Block { parameters: vec![], nodes: vec![], results: the_loop.inputs[2..].to_vec() };
        moved.push(the_loop);
        [
            node(ScalarOp::Less.into(), vec![zero, turns], vec![has_turns], vec![]),
            node(ScalarOp::And.into(), vec![has_turns, starts], vec![runs], vec![]),
            node(
                Op::If,
                vec![runs],
                outputs,
                vec![Block { parameters: vec![], nodes: moved, results: inner }, skipped],
            ),
        ]
    }
}
