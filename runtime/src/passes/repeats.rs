//! Computes a value once where the graph computes it twice, as a traced model does with each layer's mask and sizes.

use rustc_hash::FxHashMap;
use unjit_graph::ValueId;
use unjit_graph::ops::Primitive;

use super::steady::Steady;
use crate::expr::Expression;
use crate::ir::{Block, Graph, Node, Op};
use crate::steps::MapStep;

#[derive(Clone, PartialEq, Eq, Hash)]
enum Work {
    Primitive(Primitive),
    Map { expression: Expression, keeps_strides: bool },
}

type Key = (Work, Vec<ValueId>);

struct Merger {
    steady: Steady,
    /// The results of the nodes that have run whenever the current one does.
    known: FxHashMap<Key, ValueId>,
    /// For each value, the one that takes its place.
    first: Vec<ValueId>,
}

pub(super) fn merge_repeats(graph: &mut Graph) {
    let first = (0..graph.value_count).map(ValueId::new).collect();
    Merger { steady: Steady::of(graph), known: FxHashMap::default(), first }.block(&mut graph.body);
}

impl Merger {
    fn rename(&self, values: &mut [ValueId]) {
        values.iter_mut().for_each(|value| *value = self.first[value.index()]);
    }

    fn key(&self, node: &Node) -> Option<Key> {
        let work = match &node.op {
            _ if !self.steady.holds(node) => return None,
            Op::Primitive(op) => Work::Primitive(*op),
            op => {
                let step = op.as_fused::<MapStep>()?;
                Work::Map { expression: step.map.expression().clone(), keeps_strides: step.keeps_strides }
            }
        };
        Some((work, node.inputs.clone()))
    }

    fn block(&mut self, block: &mut Block) {
        let mut own = Vec::new();
        block.nodes.retain_mut(|node| {
            self.rename(&mut node.inputs);
            node.blocks.iter_mut().for_each(|nested| self.block(nested));
            let Some(key) = self.key(node) else { return true };
            if let Some(&earlier) = self.known.get(&key) {
                self.first[node.outputs[0].index()] = earlier;
                return false;
            }
            self.known.insert(key.clone(), node.outputs[0]);
            own.push(key);
            true
        });
        self.rename(&mut block.results);
        own.iter().for_each(|key| _ = self.known.remove(key));
    }
}
