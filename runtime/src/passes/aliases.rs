//! Which values may share memory, and what may happen to it.
//!
//! Values fall into classes. A class holds a container together with all that it may hold, and a tensor with its views,
//! so an answer of "may be written" can be too careful, but "is not written" is always true.

use rustc_hash::FxHashMap;
use unjit_graph::ops::TensorOp;
use unjit_graph::{CellId, Effect, ValueId};

use crate::ir::{Field, Graph, Node, Op};

/// Memory that outlives a call, and so joins the classes of different methods.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Lasting {
    Cell(CellId),
    Field(Field),
    Storage(unjit_graph::StorageId),
}

/// What may happen to some member of a class.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Fate {
    pub written: bool,
    pub reshaped: bool,
    /// A container gains or loses items.
    pub mutated: bool,
    pub lasts: bool,
}

#[derive(Default)]
pub(crate) struct Aliases {
    parents: Vec<usize>,
    fates: Vec<Fate>,
    /// Members that are numbers or the like, which join no class.
    is_plain: Vec<bool>,
    lasting: FxHashMap<Lasting, usize>,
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
        self.fates.resize(first + count, Fate::default());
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

    fn fate_mut(&mut self, member: usize) -> &mut Fate {
        let root = self.root(member);
        &mut self.fates[root]
    }

    fn join(&mut self, a: usize, b: usize) {
        if self.is_plain[a] || self.is_plain[b] {
            return;
        }
        let (a, b) = (self.root(a), self.root(b));
        let (kept, gone) = (a.min(b), a.max(b));
        let (Fate { written, reshaped, mutated, lasts }, fate) = (self.fates[gone], &mut self.fates[kept]);
        fate.written |= written;
        fate.reshaped |= reshaped;
        fate.mutated |= mutated;
        fate.lasts |= lasts;
        self.parents[gone] = kept;
    }

    fn member(&mut self, lasting: Lasting) -> usize {
        if let Some(&member) = self.lasting.get(&lasting) {
            return member;
        }
        let member = self.grow(1);
        self.fates[member].lasts = true;
        self.lasting.insert(lasting, member);
        member
    }

    pub fn join_lasting(&mut self, a: Lasting, b: Lasting) {
        let (a, b) = (self.member(a), self.member(b));
        self.join(a, b);
    }

    /// None if no graph touches it.
    pub fn lasting_fate(&mut self, lasting: Lasting) -> Option<Fate> {
        let member = *self.lasting.get(&lasting)?;
        Some(*self.fate_mut(member))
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
        let (lasting, value) = match (&node.op, &node.blocks[..]) {
            (Op::If, blocks) => return blocks.iter().for_each(|block| join_pairs(&node.outputs, &block.results)),
            (Op::Loop, [body]) => {
                let carried = [&node.inputs[2..], &body.parameters[1..], &body.results[1..]];
                return carried.into_iter().for_each(|values| join_pairs(&node.outputs, values));
            }
            (Op::State(cell), _) => (Lasting::Cell(*cell), &node.outputs[0]),
            (Op::GetField(field), _) => (Lasting::Field(*field), &node.outputs[0]),
            (Op::SetField(field), _) => (Lasting::Field(*field), &node.inputs[1]),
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
                    let fate = self.fate_mut(at(target));
                    fate.written |= op.effect() == Effect::Write;
                    fate.mutated |= op.effect() == Effect::Mutate;
                    fate.reshaped |= op.changes_header();
                }
                return;
            }
        };
        let lasting = self.member(lasting);
        self.join(lasting, at(value));
    }

    /// A number that two values have in common if they may share memory.
    pub fn class(&self, value: ValueId) -> usize {
        self.parents[value.index()]
    }

    pub fn fate(&self, value: ValueId) -> Fate {
        self.fates[self.class(value)]
    }
}
