//! Removes what no result and no effect depends on. As in PyTorch, an error that only such a node would raise goes with it.

use unjit_graph::Effect;

use crate::ir::{Block, Graph, Node, Op, contains};

pub(crate) fn remove_dead(graph: &mut Graph) {
    sweep(&mut graph.body, &mut vec![false; graph.value_count]);
}

fn has_effect(node: &Node) -> bool {
    contains(node, &|op: &Op| !op.effect().is_pure() && op.effect() != Effect::Random)
}

fn sweep(block: &mut Block, live: &mut [bool]) {
    block.results.iter().for_each(|value| live[value.index()] = true);
    block.nodes.reverse();
    block.nodes.retain_mut(|node| {
        let wanted: Vec<_> = node.outputs.iter().map(|value| live[value.index()]).collect();
        if !wanted.contains(&true) && !has_effect(node) {
            return false;
        }
        if let Op::If = node.op {
            for values in node.blocks.iter_mut().map(|block| &mut block.results).chain([&mut node.outputs]) {
                let mut wanted = wanted.iter();
                values.retain(|_| wanted.next() == Some(&true));
            }
        }
        node.blocks.iter_mut().for_each(|nested| sweep(nested, live));
        node.inputs.iter().for_each(|value| live[value.index()] = true);
        true
    });
    block.nodes.reverse();
}
