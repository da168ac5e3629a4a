//! Finds the values whose strides a program can see. They keep PyTorch's; the rest may be laid out as we like.
//!
//! Strides show in two ways: through a question about them, and through whether `reshape` and its like copy, which
//! matters only where the memory is written.

use unjit_graph::ops::ViewOp;
use unjit_graph::{Effect, ValueId};

use super::aliases::Aliases;
use super::ownership::Ownership;
use crate::ir::{Block, Cells, Graph, Node, Op, Persistent};
use crate::ops::Layout;

struct Search<'a> {
    cells: &'a Cells,
    aliases: Aliases,
    ownership: Ownership,
    /// Values with visible strides whose origins have not been followed yet.
    pending: Vec<ValueId>,
    /// For each value, those from which it may take its strides.
    origins: Vec<Vec<ValueId>>,
    /// For each class of aliases, the values that were stored in its containers and fields.
    stored: Vec<Vec<ValueId>>,
}

/// For each value, whether its strides are visible.
pub(crate) fn visible_strides(graph: &Graph, cells: &Cells) -> Vec<bool> {
    let (aliases, ownership) = (Aliases::of(graph), Ownership::new(graph));
    let (origins, stored) = (vec![Vec::new(); graph.value_count], vec![Vec::new(); graph.value_count]);
    let mut search = Search { cells, aliases, ownership, pending: Vec::new(), origins, stored };
    search.block(&graph.body);
    let mut visible = vec![false; graph.value_count];
    while let Some(value) = search.pending.pop() {
        if !std::mem::replace(&mut visible[value.index()], true) {
            search.pending.append(&mut search.origins[value.index()]);
            search.pending.append(&mut search.stored[search.aliases.class(value)]);
        }
    }
    visible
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
            |value| self.aliases.usage(value).written || self.cells.writes_state && self.aliases.usage(value).persists;
        let shows = matches!(op.layout(), Layout::ViewsOrCopies { .. })
            && may_change(inputs[0])
            && !self.ownership.is_handover(node);
        if shows || op.layout() == Layout::Reveals {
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
            (Op::SetField(field), _) if self.cells.is_written(Persistent::Field(*field)) => {
                self.pending.push(inputs[1])
            }
            _ if op.effect() == Effect::Mutate || op.changes_header() => {
                for &value in &inputs[1..] {
                    self.stored[self.aliases.class(value)].push(value);
                }
            }
            _ if op.effect() == Effect::Plain => {}
            _ if matches!(op.layout(), Layout::Own | Layout::ViewsOrCopies { inherits: false }) => {}
            _ => node.outputs.iter().for_each(|output| self.origins[output.index()].extend(inputs)),
        }
    }
}

/// Lets `view` copy wherever that cannot be seen, since our strides may differ there from those that allowed it.
pub(super) fn relax_views(block: &mut Block, visible: &[bool]) {
    for node in &mut block.nodes {
        if node.op.is(ViewOp::View) && !visible[node.inputs[0].index()] {
            node.op = ViewOp::Reshape.into();
        }
        node.blocks.iter_mut().for_each(|nested| relax_views(nested, visible));
    }
}
