//! The passes that hold for every device, in the order in which they run.

mod aliases;
mod builder;
mod dead;
mod gradients;
mod invariants;
mod layout;
mod ownership;
mod repeats;
mod simplify;
mod steady;
mod writes;

pub(crate) use aliases::Aliases;
pub(crate) use dead::remove_dead;
pub(crate) use gradients::{is_taped, settle_gradients};
pub(crate) use simplify::inline;

use crate::ir::{Cells, Graph};
use crate::ops::Fact;
use crate::{Context, Result};

/// Each round can uncover work for the next: a folded list decides a branch, which frees a tensor of its writes.
const MOST_ROUNDS: usize = 8;

/// In debug builds, and so in tests, this runs after every pass.
pub(crate) fn check(graph: &Graph, pass: &str) {
    if cfg!(debug_assertions)
        && let Err(fault) = unjit_graph::verify_graph(graph)
    {
        panic!("after {pass}: {fault}\n{graph}");
    }
}

/// Simplifies a graph for arguments with these facts, and returns the facts of its values.
pub(crate) fn optimize(cx: &Context, cells: &Cells, graph: &mut Graph, arguments: &[Fact]) -> Result<Vec<Fact>> {
    let mut facts = Vec::new();
    for _ in 0..MOST_ROUNDS {
        writes::remove_writes(graph);
        check(graph, "removing writes");
        let changed;
        (*graph, facts, changed) = simplify::simplify(cx, cells, graph, arguments)?;
        remove_dead(graph);
        check(graph, "simplifying");
        if !changed {
            break;
        }
    }
    Ok(facts)
}

/// Frees the graph from PyTorch's strides where it cannot see them, and returns for each value whether it can.
pub(crate) fn free_layouts(cells: &Cells, graph: &mut Graph) -> Vec<bool> {
    let visible = layout::visible_strides(graph, cells);
    layout::relax_views(&mut graph.body, &visible);
    visible
}

/// Computes each value once. It runs after fusion, whose patterns need values that have one reader.
pub(crate) fn share_work(graph: &mut Graph, facts: &mut Vec<Fact>) {
    repeats::merge_repeats(graph);
    check(graph, "merging repeats");
    invariants::move_invariants(graph, facts);
    check(graph, "moving invariants");
}
