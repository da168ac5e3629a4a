//! A graph as a flat list of blocks, so that the depth of the JSON does not grow with the graph's.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Block, Graph, MAX_NESTING, Node, Op, SourceId, ValueId};

#[derive(Serialize, Deserialize)]
struct FlatNode {
    op: Op,
    #[serde(rename = "in", default, skip_serializing_if = "Vec::is_empty")]
    inputs: Vec<ValueId>,
    #[serde(rename = "out", default, skip_serializing_if = "Vec::is_empty")]
    outputs: Vec<ValueId>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    blocks: Vec<usize>,
    source: SourceId,
}

#[derive(Serialize, Deserialize)]
struct FlatBlock {
    parameters: Vec<ValueId>,
    nodes: Vec<FlatNode>,
    results: Vec<ValueId>,
}

/// Appends the block after those inside it, and returns its index.
fn flatten(block: &Block, list: &mut Vec<FlatBlock>) -> usize {
    let flat = |node: &Node| FlatNode {
        op: node.op.clone(),
        inputs: node.inputs.clone(),
        outputs: node.outputs.clone(),
        blocks: node.blocks.iter().map(|nested| flatten(nested, list)).collect(),
        source: node.source,
    };
    let nodes = block.nodes.iter().map(flat).collect();
    list.push(FlatBlock { parameters: block.parameters.clone(), nodes, results: block.results.clone() });
    list.len() - 1
}

fn nest(index: usize, list: &mut [Option<FlatBlock>], depth: usize, values: &mut usize) -> Option<Block> {
    let FlatBlock { parameters, nodes, results } = list.get_mut(index)?.take().filter(|_| depth <= MAX_NESTING)?;
    *values += parameters.len();
    let nested = |FlatNode { op, inputs, outputs, blocks, source }| {
        *values += outputs.len();
        let blocks = blocks.into_iter().map(|index| nest(index, list, depth + 1, values)).collect::<Option<_>>()?;
        Some(Node { op, inputs, outputs, blocks, source })
    };
    Some(Block { parameters, nodes: nodes.into_iter().map(nested).collect::<Option<_>>()?, results })
}

/// The graph's values must be numbered with no gaps, as the importer's are.
pub fn serialize<S: Serializer>(graph: &Graph, serializer: S) -> Result<S::Ok, S::Error> {
    let mut list = Vec::new();
    flatten(&graph.body, &mut list);
    list.serialize(serializer)
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Graph, D::Error> {
    let mut list = Vec::<Option<FlatBlock>>::deserialize(deserializer)?;
    let mut value_count = 0;
    let body = nest(list.len().saturating_sub(1), &mut list, 0, &mut value_count);
    let body = body.ok_or_else(|| serde::de::Error::custom("a block is missing, used twice or nested too deeply"))?;
    Ok(Graph { body, value_count })
}
