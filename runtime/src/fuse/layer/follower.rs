//! The elementwise op after a value.

use unjit_graph::ops::ElementwiseOp;
use unjit_graph::{Primitive, ValueId};

use crate::fuse::{At, Editor};
use crate::ir::Op;

/// An elementwise op that alone reads a value, with the node that stores its result if it works in place.
pub(super) struct Follower {
    pub op: ElementwiseOp,
    pub inputs: Vec<ValueId>,
    pub nodes: Vec<At>,
}

impl Follower {
    pub fn after(e: &Editor, value: ValueId) -> Option<Follower> {
        let at = *e.users(value).iter().min()?;
        let Op::Primitive(Primitive::Elementwise(op)) = e.node(at).op else { return None };
        let follower = Follower::at(e, op, at);
        (follower.reads(e, value) == e.use_count(value)).then_some(follower)
    }

    pub fn at(e: &Editor, op: ElementwiseOp, at: At) -> Follower {
        let inputs = e.node(at).inputs.clone();
        let stores =
            |user: &At| matches!(e.node(*user).op, Op::Updated) && e.node(*user).inputs == [inputs[0], e.output(at)];
        Follower { op, nodes: std::iter::once(at).chain(e.only_user(e.output(at)).filter(stores)).collect(), inputs }
    }

    pub fn reads(&self, e: &Editor, value: ValueId) -> usize {
        self.nodes.iter().flat_map(|&at| &e.node(at).inputs).filter(|&&input| input == value).count()
    }

    /// The operand beside `value`, if there are two.
    pub fn other(&self, value: ValueId) -> Option<ValueId> {
        let [first, second] = self.inputs[..] else { return None };
        (first != second).then_some(if first == value { second } else { first })
    }
}
