//! Finds the values whose strides a program can observe. They keep PyTorch's; the rest may be laid out as we like.
//!
//! Strides show in two ways: through a question about them, and through whether `reshape` and its like copy, which
//! matters only where the memory is written.

use unjit_graph::ops::{TensorOp, ViewOp};
use unjit_graph::{Effect, Primitive, ValueId};

use super::aliases::{Aliases, Lasting};
use super::ownership::Ownership;
use crate::ir::{Block, Graph, Node, Op};
use crate::model::Cells;

fn asks_for_strides(op: &Op) -> bool {
    use TensorOp::{IsContiguous, StorageOffset, Strides};
    use ViewOp::{AsComplex, AsStrided, Reinterpret};
    matches!(
        op,
        Op::Primitive(
            Primitive::Tensor(Strides | StorageOffset | IsContiguous)
                | Primitive::View(AsStrided | AsComplex | Reinterpret)
        )
    )
}

fn copies_by_strides(op: &Op) -> bool {
    use ViewOp::{Contiguous, Flatten, Reshape, View};
    matches!(op, Op::Primitive(Primitive::View(View | Reshape | Flatten | Contiguous)))
}

struct Search<'a> {
    cells: &'a Cells,
    aliases: Aliases,
    ownership: Ownership,
    /// Observed values whose origins have not been followed yet.
    pending: Vec<ValueId>,
    /// For each value, those from which it may take its strides.
    origins: Vec<Vec<ValueId>>,
    /// For each class of aliases, the values that were stored in its containers and fields.
    stored: Vec<Vec<ValueId>>,
}

/// For each value, whether its strides are observed.
pub(crate) fn observed_layouts(graph: &Graph, cells: &Cells) -> Vec<bool> {
    let (aliases, ownership) = (Aliases::of(graph), Ownership::new(graph));
    let (origins, stored) = (vec![Vec::new(); graph.value_count], vec![Vec::new(); graph.value_count]);
    let mut search = Search { cells, aliases, ownership, pending: Vec::new(), origins, stored };
    search.block(&graph.body);
    let mut observed = vec![false; graph.value_count];
    while let Some(value) = search.pending.pop() {
        if !std::mem::replace(&mut observed[value.index()], true) {
            search.pending.append(&mut search.origins[value.index()]);
            search.pending.append(&mut search.stored[search.aliases.class(value)]);
        }
    }
    observed
}

impl Search<'_> {
    fn block(&mut self, block: &Block) {
        self.ownership.enter();
        for node in &block.nodes {
            self.node(node);
            self.ownership.pass(node);
            node.blocks.iter().for_each(|nested| self.block(nested));
        }
        self.ownership.leave(&block.results);
    }

    fn follow(&mut self, values: &[ValueId], origins: &[ValueId]) {
        values.iter().zip(origins).for_each(|(value, origin)| self.origins[value.index()].push(*origin));
    }

    fn node(&mut self, node: &Node) {
        let (op, inputs) = (&node.op, &node.inputs[..]);
        let may_change =
            |value| self.aliases.fate(value).written || self.cells.writes_state && self.aliases.fate(value).lasts;
        let shows = copies_by_strides(op) && may_change(inputs[0]) && !self.ownership.is_handover(node);
        if shows || asks_for_strides(op) {
            self.pending.push(inputs[0]);
        }
        match (op, &node.blocks[..]) {
            (Op::If, blocks) => blocks.iter().for_each(|block| self.follow(&node.outputs, &block.results)),
            (Op::Loop, [body]) => {
                for values in [&node.outputs[..], &body.parameters[1..]] {
                    self.follow(values, &inputs[2..]);
                    self.follow(values, &body.results[1..]);
                }
            }
            // Another method may go on to write through a view of it.
            (Op::SetField(field), _) if self.cells.is_written(Lasting::Field(*field)) => self.pending.push(inputs[1]),
            _ if op.effect() == Effect::Mutate || op.changes_header() => {
                for &value in &inputs[1..] {
                    self.stored[self.aliases.class(value)].push(value);
                }
            }
            _ if op.effect() == Effect::Plain || super::facts::has_own_layout(op) => {}
            _ => node.outputs.iter().for_each(|output| self.origins[output.index()].extend(inputs)),
        }
    }
}

/// Lets `view` copy wherever that cannot be seen, since our strides may differ there from those that allowed it.
pub(super) fn relax_views(block: &mut Block, observed: &[bool]) {
    for node in &mut block.nodes {
        if node.op.is(ViewOp::View) && !observed[node.inputs[0].index()] {
            node.op = ViewOp::Reshape.into();
        }
        node.blocks.iter_mut().for_each(|nested| relax_views(nested, observed));
    }
}
