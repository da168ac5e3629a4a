//! Puts back the operators that `run_decompositions()` took apart, so that they fuse as in any other model.
//!
//! That is done here, and not among the runtime's passes, since only the file says which sizes are equal.

mod attention;
mod copies;
mod earlier;
mod elementwise;
mod norms;
mod products;

use earlier::{Call, Earlier};
use rustc_hash::{FxHashMap, FxHashSet};

use super::argument::Argument;
use super::saved::{Graph, GraphModule, NamedArgument, Node, OutputSpec, operator_name};
use crate::schema::{Schema, catalog};

/// What a pattern puts in the place of its last node.
enum Rewrite {
    /// An ATen overload, with its arguments by name.
    Call(&'static str, Vec<(&'static str, Argument)>),
    /// An earlier value with the same elements.
    Same(String),
}

/// Looks at one node, and back from there.
type Pattern = fn(&Earlier, Call) -> Option<Rewrite>;

const KEEPING_STRIDES: &[Pattern] = &[
    products::linear,
    products::matmul,
    attention::safe_softmax,
    elementwise::hardsigmoid,
    elementwise::hardswish,
    norms::rms_norm,
    norms::weighted_rms_norm,
    copies::conversion,
];

pub fn recompose(GraphModule { graph, signature, .. }: &mut GraphModule) {
    // A pattern reads its inputs at its last node, so nothing may write to them in between.
    if graph.nodes.iter().any(writes) {
        return;
    }
    let mut has_changed = sweep(graph, 0, KEEPING_STRIDES);
    // Attention lays out its result in its own way, so nothing after it may depend on strides.
    let first = graph.nodes.iter().rposition(reads_strides).map_or(0, |last| last + 1);
    if sweep(graph, first, &[attention::attention, attention::relaid_result]) {
        sweep(graph, first, &[products::relaxed_view]);
        has_changed = true;
    }
    // A copy of a buffer must outlast the write to it.
    if signature.output_specs.iter().all(|spec| matches!(spec, OutputSpec::UserOutput {})) {
        has_changed |= sweep(graph, first, &[copies::dropout, copies::contiguous]);
    }
    if has_changed {
        remove_unused(graph);
    }
}

fn subgraphs(node: &Node) -> impl Iterator<Item = &Graph> {
    node.inputs.iter().filter_map(|input| if let Argument::Graph(graph) = &input.arg { Some(&**graph) } else { None })
}

fn schema_of(node: &Node) -> Option<&'static Schema> {
    catalog::find(&operator_name(&node.target)?)
}

/// An operator that the catalog lacks is taken to write.
fn writes(node: &Node) -> bool {
    match schema_of(node) {
        Some(schema) => schema.arguments.iter().any(|argument| argument.is_written),
        None if node.target.starts_with("torch.ops.higher_order.") => {
            subgraphs(node).flat_map(|graph| &graph.nodes).any(writes)
        }
        None => node.target.starts_with("torch.ops."),
    }
}

fn reads_strides(node: &Node) -> bool {
    let names = ["stride", "storage_offset", "is_contiguous", "_reshape_alias", "resize"];
    names.iter().any(|name| node.target.contains(name)) || subgraphs(node).next().is_some()
}

/// Tries the patterns on each node from `first` on, and says whether any matched.
fn sweep(graph: &mut Graph, first: usize, patterns: &[Pattern]) -> bool {
    let (mut producers, mut same, mut has_changed) = (FxHashMap::default(), FxHashMap::default(), false);
    for index in first..graph.nodes.len() {
        graph.nodes[index].inputs.iter_mut().for_each(|input| rename(&mut input.arg, &same));
        let (earlier, node) = (Earlier { graph, producers: &producers }, &graph.nodes[index]);
        let Some(output) = node.outputs.first().and_then(Argument::name).map(str::to_owned) else { continue };
        let found = Call::of(node).and_then(|call| patterns.iter().find_map(|pattern| pattern(&earlier, call)));
        has_changed |= found.is_some();
        match found {
            Some(Rewrite::Same(earlier)) => _ = same.insert(output.clone(), earlier),
            Some(Rewrite::Call(overload, arguments)) => {
                let node = &mut graph.nodes[index];
                node.target = format!("torch.ops.aten.{overload}");
                node.inputs =
                    arguments.into_iter().map(|(name, arg)| NamedArgument { name: name.into(), arg }).collect();
            }
            None => {}
        }
        producers.insert(output, index);
    }
    graph.outputs.iter_mut().for_each(|output| rename(output, &same));
    has_changed
}

fn rename(argument: &mut Argument, same: &FxHashMap<String, String>) {
    match argument {
        Argument::Name(name) if let Some(earlier) = same.get(name) => name.clone_from(earlier),
        Argument::List(items) => items.iter_mut().for_each(|item| rename(item, same)),
        _ => {}
    }
}

/// The runtime would keep them for the sake of the checks that they make.
fn remove_unused(graph: &mut Graph) {
    fn names(argument: &Argument) -> Vec<&str> {
        if let Argument::List(items) = argument {
            items.iter().flat_map(names).collect()
        } else {
            argument.name().into_iter().collect()
        }
    }
    let mut used: FxHashSet<_> = graph.outputs.iter().flat_map(names).collect();
    let mut stays = Vec::new();
    for node in graph.nodes.iter().rev() {
        let outputs: Vec<_> = node.outputs.iter().flat_map(names).collect();
        let is_needed =
            outputs.is_empty() || outputs.iter().any(|output| used.contains(output)) || schema_of(node).is_none();
        if is_needed {
            used.extend(node.inputs.iter().flat_map(|input| names(&input.arg)));
        }
        stays.push(is_needed);
    }
    graph.nodes.retain(|_| stays.pop() == Some(true));
}
