//! An awaitable runs when it is first waited for.

use rustc_hash::FxHashSet;
use unjit_graph::ops::methods::Container;

use super::{Emitter, Var};
use crate::module::{Block, Kind, Node};

pub(super) fn is_wait(node: &Node) -> bool {
    matches!(&node.kind, Kind::Operator(schema) if schema.starts_with("prim::awaitable_wait("))
}

/// The values that a function waits for and uses in no other way. Any other awaitable runs at once, as a fork does.
pub(super) fn only_waited_for(body: &Block) -> FxHashSet<&str> {
    let mut waited = FxHashSet::default();
    body.walk(&mut |node| waited.extend(node.inputs.iter().map(String::as_str).filter(|_| is_wait(node))));
    if !waited.is_empty() {
        body.walk(&mut |node| {
            let results = node.blocks.iter().chain([body]).flat_map(|block| &block.outputs);
            let uses = node.inputs.iter().filter(|_| !is_wait(node)).chain(results);
            uses.for_each(|name| _ = waited.remove(name.as_str()));
        });
    }
    waited
}

/// A call that has not been made.
pub(super) struct Deferred<'e, 'm> {
    pub function: &'m str,
    pub inputs: Vec<Var<'e>>,
    /// A list that holds the result once there is one.
    pub result: Var<'e>,
}

impl<'e> Deferred<'e, '_> {
    pub fn wait(&self, e: &'e Emitter, call: impl FnOnce() -> Var<'e>) -> Var<'e> {
        e.when(self.result.length().equals(0), || self.result.append(call()), || e.constant(()));
        self.result.item(0)
    }
}
