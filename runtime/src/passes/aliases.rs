//! Which values may share memory, and what may happen to it.
//!
//! Values fall into classes. A class holds a container together with all that it may hold, and a tensor with its views,
//! so an answer of "may be written" can be too careful, but "is not written" is always true.

use rustc_hash::FxHashMap;
use unjit_graph::ops::{ScalarOp, TensorOp};
use unjit_graph::{Effect, ValueId};

use crate::ir::{Graph, Node, Op, Persistent};

/// What may happen to some member of a class.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Usage {
    pub written: bool,
    pub reshaped: bool,
    /// A container gains or loses items.
    pub mutated: bool,
    /// It is part of the model, and so outlives the call.
    pub persists: bool,
    /// `is` tells it from another that may be equal.
    pub compared: bool,
}

#[derive(Default)]
pub(crate) struct Aliases {
    parents: Vec<usize>,
    usages: Vec<Usage>,
    /// Members that are numbers or the like, which join no class.
    is_plain: Vec<bool>,
    persistent: FxHashMap<Persistent, usize>,
}

impl Aliases {
    /// The classes of one graph, whose values can then be asked about.
    pub fn of(graph: &Graph) -> Aliases {
        let mut aliases = Aliases::default();
        aliases.add(graph);
        aliases.flatten();
        aliases
    }

    fn grow(&mut self, count: usize) -> usize {
        let first = self.parents.len();
        self.parents.extend(first..first + count);
        self.usages.resize(first + count, Usage::default());
        self.is_plain.resize(first + count, false);
        first
    }

    fn root(&mut self, mut member: usize) -> usize {
        while self.parents[member] != member {
            self.parents[member] = self.parents[self.parents[member]];
            member = self.parents[member];
        }
        member
    }

    fn flatten(&mut self) {
        (0..self.parents.len()).for_each(|member| self.parents[member] = self.root(member));
    }

    fn usage_mut(&mut self, member: usize) -> &mut Usage {
        let root = self.root(member);
        &mut self.usages[root]
    }

    fn join(&mut self, a: usize, b: usize) {
        if self.is_plain[a] || self.is_plain[b] {
            return;
        }
        let (a, b) = (self.root(a), self.root(b));
        let (kept, gone) = (a.min(b), a.max(b));
        let (Usage { written, reshaped, mutated, persists, compared }, usage) =
            (self.usages[gone], &mut self.usages[kept]);
        usage.written |= written;
        usage.reshaped |= reshaped;
        usage.mutated |= mutated;
        usage.persists |= persists;
        usage.compared |= compared;
        self.parents[gone] = kept;
    }

    fn member(&mut self, persistent: Persistent) -> usize {
        if let Some(&member) = self.persistent.get(&persistent) {
            return member;
        }
        let member = self.grow(1);
        self.usages[member].persists = true;
        self.persistent.insert(persistent, member);
        member
    }

    pub fn join_persistent(&mut self, a: Persistent, b: Persistent) {
        let (a, b) = (self.member(a), self.member(b));
        self.join(a, b);
    }

    /// None if no graph touches it.
    pub fn persistent_usage(&mut self, persistent: Persistent) -> Option<Usage> {
        let member = *self.persistent.get(&persistent)?;
        Some(*self.usage_mut(member))
    }

    /// Adds the values of one more graph.
    pub fn add(&mut self, graph: &Graph) {
        let first = self.grow(graph.value_count);
        let mut nodes = Vec::new();
        graph.body.walk(&mut |node| nodes.push(node));
        for node in &nodes {
            let plain = match (&node.op, node.blocks.first()) {
                (Op::Loop, Some(body)) => &body.parameters[..1],
                // A constant is never written, so it needs no class either.
                (Op::Constant(_), _) => &node.outputs,
                (op, _) if op.effect() == Effect::Plain => &node.outputs,
                _ => &[],
            };
            plain.iter().for_each(|value| self.is_plain[first + value.index()] = true);
        }
        nodes.into_iter().for_each(|node| self.add_node(node, first));
    }

    fn add_node(&mut self, node: &Node, first: usize) {
        let at = |value: &ValueId| first + value.index();
        let mut join_pairs = |a: &[ValueId], b: &[ValueId]| a.iter().zip(b).for_each(|(a, b)| self.join(at(a), at(b)));
        let (persistent, value) = match (&node.op, &node.blocks[..]) {
            (Op::If, blocks) => return blocks.iter().for_each(|block| join_pairs(&node.outputs, &block.results)),
            (Op::Loop, [body]) => {
                let carried = [&node.inputs[2..], &body.parameters[1..], &body.results[1..]];
                return carried.into_iter().for_each(|values| join_pairs(&node.outputs, values));
            }
            (Op::State(cell), _) => (Persistent::Cell(*cell), &node.outputs[0]),
            (Op::GetField(field), _) => (Persistent::Field(*field), &node.outputs[0]),
            (Op::SetField(field), _) => (Persistent::Field(*field), &node.inputs[1]),
            (op, _) if op.is(ScalarOp::Is) => {
                if node.inputs.iter().all(|input| !self.is_plain[at(input)]) {
                    node.inputs.iter().for_each(|input| self.usage_mut(at(input)).compared = true);
                }
                return;
            }
            (op, _) => {
                let shared = match op.effect() {
                    Effect::View => &node.inputs[..1],
                    Effect::Alias | Effect::Mutate => &node.inputs,
                    _ if op.is(TensorOp::SetView) => &node.inputs,
                    _ => &[],
                };
                let members: Vec<_> =
                    shared.iter().chain(&node.outputs).map(at).filter(|&m| !self.is_plain[m]).collect();
                members.windows(2).for_each(|pair| self.join(pair[0], pair[1]));
                if let (Effect::Write | Effect::Mutate, Some(target)) = (op.effect(), node.inputs.first()) {
                    let usage = self.usage_mut(at(target));
                    usage.written |= op.effect() == Effect::Write;
                    usage.mutated |= op.effect() == Effect::Mutate;
                    usage.reshaped |= op.changes_header();
                }
                return;
            }
        };
        let persistent = self.member(persistent);
        self.join(persistent, at(value));
    }

    /// A number that two values have in common if they may share memory.
    pub fn class(&self, value: ValueId) -> usize {
        self.parents[value.index()]
    }

    pub fn usage(&self, value: ValueId) -> Usage {
        self.usages[self.class(value)]
    }
}
