//! Graphs that are one chain of nodes.

use crate::fault::{Result, fault};
use crate::work::Work;

/// A node is the work of a kernel or of a child graph, and its handle.
type Nodes = Vec<(usize, Vec<Work>)>;

/// Executable graphs are kept in the same way as the others. A handle is an index plus one.
#[derive(Default)]
pub struct Graphs {
    graphs: Vec<Option<Nodes>>,
    node_count: usize,
}

impl Graphs {
    fn insert(&mut self, nodes: Nodes) -> usize {
        self.graphs.push(Some(nodes));
        self.graphs.len()
    }

    fn nodes(&mut self, graph: usize) -> Result<&mut Nodes> {
        let found = self.graphs.get_mut(graph.wrapping_sub(1)).and_then(Option::as_mut);
        found.ok_or_else(|| fault!(InvalidHandle, "not a graph, or one that was destroyed"))
    }

    /// One with a node for each piece of work.
    pub fn create(&mut self, chain: Vec<Work>) -> usize {
        let nodes = chain.into_iter().map(|work| (self.new_node(), vec![work])).collect();
        self.insert(nodes)
    }

    fn new_node(&mut self) -> usize {
        self.node_count += 1;
        self.node_count
    }

    pub fn instantiate(&mut self, graph: usize) -> Result<usize> {
        let nodes = self.nodes(graph)?.clone();
        Ok(self.insert(nodes))
    }

    pub fn destroy(&mut self, graph: usize) -> Result<()> {
        self.nodes(graph)?;
        self.graphs[graph - 1] = None;
        Ok(())
    }

    pub fn add(&mut self, graph: usize, after: &[usize], work: Vec<Work>) -> Result<usize> {
        let (node, nodes) = (self.new_node(), self.nodes(graph)?);
        if after != nodes.last().map(|(last, _)| *last).as_slice() {
            return Err(fault!(NotSupported, "a node must follow the graph's last, and no other"));
        }
        nodes.push((node, work));
        Ok(node)
    }

    pub fn change(&mut self, graph: usize, node: usize, work: Vec<Work>) -> Result<()> {
        let found = self.nodes(graph)?.iter_mut().find(|(own, old)| *own == node && old.len() == work.len());
        found.ok_or_else(|| fault!(InvalidValue, "the graph has no such node, or it has another shape"))?.1 = work;
        Ok(())
    }

    pub fn work(&mut self, graph: usize) -> Result<Vec<Work>> {
        Ok(self.nodes(graph)?.iter().flat_map(|(_, work)| work).cloned().collect())
    }
}
