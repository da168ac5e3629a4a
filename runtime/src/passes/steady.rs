//! Which nodes give the same result wherever they run, and may share it.

use rustc_hash::FxHashSet;
use unjit_graph::ValueId;

use super::Aliases;
use crate::ir::{Graph, Node, Op};

pub(super) struct Steady {
    aliases: Aliases,
    /// The classes of the arguments.
    arguments: FxHashSet<usize>,
    /// Arguments and state may share memory in ways that the graph does not show, so a change to one counts for all.
    outside_changes: bool,
}

impl Steady {
    pub fn of(graph: &Graph) -> Steady {
        let aliases = Aliases::of(graph);
        let arguments = graph.body.parameters.iter().map(|&value| aliases.class(value)).collect();
        let mut steady = Steady { aliases, arguments, outside_changes: false };
        let mut values = (0..graph.value_count).map(ValueId::new);
        steady.outside_changes = values.any(|value| steady.is_outside(value) && steady.changes(value));
        steady
    }

    /// Whether the caller or a later call can reach the value.
    pub fn is_outside(&self, value: ValueId) -> bool {
        self.aliases.usage(value).persists || self.arguments.contains(&self.aliases.class(value))
    }

    fn changes(&self, value: ValueId) -> bool {
        let usage = self.aliases.usage(value);
        usage.written || usage.mutated || usage.reshaped
    }

    /// Whether the node is pure, nothing changes its inputs or its result, and nothing tells that from an equal one.
    pub fn holds(&self, node: &Node) -> bool {
        let stays = |&value: &ValueId| !(self.changes(value) || self.outside_changes && self.is_outside(value));
        let is_anonymous =
            |&value: &ValueId| !self.aliases.usage(value).compared && !self.aliases.usage(value).persists;
        matches!(node.op, Op::Primitive(_) | Op::Fused(_))
            && node.op.effect().is_pure()
            && node.inputs.iter().chain(&node.outputs).all(stays)
            && node.outputs.iter().all(is_anonymous)
    }
}
