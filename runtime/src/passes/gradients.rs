//! Decides whether a method needs a tape. One that does not loses its ops of autograd, and so pays nothing for them.

use unjit_graph::ops::{GradientOp, ScalarOp, ViewOp};
use unjit_graph::{Effect, Primitive, SourceId, ValueId};

use crate::Value;
use crate::ir::{Block, Graph, Node, Op, contains};

/// Whether the graph, which has been through [`settle_gradients`], must run with a tape.
pub(crate) fn is_taped(graph: &Graph) -> bool {
    graph.body.nodes.iter().any(|node| node.op.is(GradientOp::SetEnabled))
}

/// `is_tracked` says that the caller will ask for gradients. A graph with a tape starts by turning tracking on.
pub(crate) fn settle_gradients(graph: &mut Graph, is_tracked: bool) {
    let has = |op: GradientOp| graph.body.nodes.iter().any(|node| contains(node, &|own| own.is(op)));
    let reads_flags = has(GradientOp::RequiresGrad);
    let needs_tape = is_tracked
        || has(GradientOp::Grad)
        || has(GradientOp::Backward)
        || has(GradientOp::Stored)
        || has(GradientOp::Mark) && reads_flags;
    if !needs_tape && !GradientOp::ALL.iter().any(|&op| has(op)) {
        return;
    }
    let node = |op, inputs, output| Node { op, inputs, outputs: vec![output], blocks: Vec::new(), source: SourceId(0) };
    let yes = graph.new_value();
    graph.body.nodes.insert(0, node(Op::Constant(Value::Bool(true)), Vec::new(), yes));
    if needs_tape {
        let start = node(GradientOp::SetEnabled.into(), vec![yes], graph.new_value());
        let constants = graph.body.nodes.iter().take_while(|node| matches!(node.op, Op::Constant(_))).count();
        graph.body.nodes.insert(constants, start);
    } else {
        let mut is_no_weight = vec![false; graph.value_count];
        graph.body.parameters.iter().for_each(|argument| is_no_weight[argument.index()] = true);
        strip(&mut graph.body, yes, reads_flags, &mut is_no_weight);
    }
}

/// `yes` is the constant true, and `reads_flags` says whether the graph reads `requires_grad` anywhere.
fn strip(block: &mut Block, yes: ValueId, reads_flags: bool, is_no_weight: &mut [bool]) {
    for node in &mut block.nodes {
        node.blocks.iter_mut().for_each(|nested| strip(nested, yes, reads_flags, is_no_weight));
        let first_is_no_weight = node.inputs.first().is_some_and(|first| is_no_weight[first.index()]);
        let is_new = match node.op.effect() {
            Effect::Fresh | Effect::Random => true,
            Effect::View => first_is_no_weight,
            _ => false,
        };
        node.outputs.iter().for_each(|output| is_no_weight[output.index()] = is_new);
        let Op::Primitive(Primitive::Gradient(op)) = node.op else { continue };
        match op {
            // A weight's flag is folded once the weight is known.
            GradientOp::RequiresGrad if !first_is_no_weight => {}
            GradientOp::Detach if reads_flags && !first_is_no_weight => {}
            GradientOp::Detach | GradientOp::WithoutRule => {
                (node.op, node.inputs) = (ViewOp::Alias.into(), vec![node.inputs[0]]);
            }
            // The questions are answered by false, and nothing reads the results of the rest.
            _ => (node.op, node.inputs) = (ScalarOp::Not.into(), vec![yes]),
        }
    }
}
