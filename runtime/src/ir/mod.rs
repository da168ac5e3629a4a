//! The graph that the passes work on: one method of one object, with its calls inlined.

mod cells;
mod evaluate;
mod listing;
mod replay;
mod sites;

use std::any::Any;
use std::fmt;
use std::sync::Arc;

pub use cells::Method;
pub(crate) use cells::{Cells, Persistent};
pub(crate) use evaluate::evaluate;
pub(crate) use listing::Listing;
pub(crate) use replay::{Replay, ReplayInput};
pub(crate) use sites::Sites;
use unjit_graph::ops::TensorOp;
use unjit_graph::{ClassId, Effect, Form, Operation, Primitive, Type};

use crate::ops::{Fact, Family, Input, Layout};
use crate::{Context, Result, Value};

pub(crate) type Graph = unjit_graph::Graph<Op>;
pub(crate) type Block = unjit_graph::Block<Op>;
/// Its `source` indexes the graph's [`Sites`], not the program's sources.
pub(crate) type Node = unjit_graph::Node<Op>;

/// A step that a fusion pass made. It is pure, and its one result shares nothing with its arguments.
pub(crate) trait Fused: Any + Send + Sync + fmt::Display {
    /// Gives what the ops that it replaced would, or raises their error.
    fn run(&self, cx: &Context, arguments: &[&Value]) -> Result<Value>;

    /// Whether its result may have other strides than PyTorch's would.
    fn changes_layout(&self) -> bool {
        false
    }
}

/// A field of every object of a class.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Field {
    pub class: ClassId,
    pub index: usize,
}

#[derive(Clone)]
pub(crate) enum Op {
    /// A frozen value. All of a graph's constants stand at the start of its body.
    Constant(Value),
    /// The instance's own copy of a cell of the heap.
    State(unjit_graph::CellId),
    If,
    Loop,
    NewObject {
        class: ClassId,
        fields: usize,
    },
    GetField(Field),
    SetField(Field),
    IsInstance(Arc<[Type]>),
    MakeTuple,
    MakeList,
    MakeDict,
    Unpack,
    Unsupported(Arc<str>),
    Primitive(Primitive),
    /// `(old, new)`: what `old` would hold after a write-back of `new`, as a new tensor with its dtype and strides.
    Updated,
    Fused(Arc<dyn Fused>),
}

impl Op {
    /// What it may do besides computing its result, leaving aside what its blocks do.
    pub fn effect(&self) -> Effect {
        match self {
            Op::Primitive(op) => op.signature().effect,
            Op::Updated | Op::Fused(_) | Op::NewObject { .. } => Effect::Fresh,
            Op::IsInstance(_) => Effect::Plain,
            Op::SetField(_) => Effect::Mutate,
            Op::Unsupported(_) => Effect::Observable,
            _ => Effect::Alias,
        }
    }

    /// What is true of its result, given that it succeeds.
    pub fn fact(&self, inputs: &[Input]) -> Fact {
        match self {
            Op::Primitive(op) => op.fact(inputs),
            Op::Updated => inputs[0].fact,
            Op::MakeTuple | Op::MakeList => Fact::Sequence { length: inputs.len() },
            Op::MakeDict | Op::NewObject { .. } => Fact::Something,
            _ => Fact::Unknown,
        }
    }

    pub fn layout(&self) -> Layout {
        if let Op::Primitive(op) = self { op.layout() } else { Layout::Inherits }
    }

    pub fn is(&self, op: impl Into<Primitive>) -> bool {
        matches!(self, Op::Primitive(own) if *own == op.into())
    }

    /// Whether it may give its first argument a new header.
    pub fn changes_header(&self) -> bool {
        self.is(TensorOp::SetView) || self.is(TensorOp::WriteOut)
    }

    pub fn as_fused<T: Fused>(&self) -> Option<&T> {
        let Op::Fused(fused) = self else { return None };
        (&**fused as &dyn Any).downcast_ref()
    }
}

impl<T: Into<Primitive>> From<T> for Op {
    fn from(op: T) -> Op {
        Op::Primitive(op.into())
    }
}

/// Whether the node, or one in its blocks, passes the test.
pub(crate) fn contains(node: &Node, test: &impl Fn(&Op) -> bool) -> bool {
    test(&node.op) || node.blocks.iter().flat_map(|block| &block.nodes).any(|nested| contains(nested, test))
}

/// How many times each value is read.
pub(crate) fn use_counts(graph: &Graph) -> Vec<u32> {
    let mut counts = vec![0; graph.value_count];
    graph.body.for_each_use(&mut |value| counts[value.index()] += 1);
    counts
}

impl Operation for Op {
    fn form(&self) -> Form {
        let (inputs, outputs) = match self {
            Op::If => return Form::If,
            Op::Loop => return Form::Loop,
            Op::Constant(_) | Op::State(_) | Op::NewObject { .. } => (Some(0), Some(1)),
            Op::GetField(_) | Op::IsInstance(_) => (Some(1), Some(1)),
            Op::SetField(_) => (Some(2), Some(0)),
            Op::MakeTuple | Op::MakeList | Op::MakeDict | Op::Fused(_) => (None, Some(1)),
            Op::Unpack => (Some(1), None),
            Op::Unsupported(_) => (None, None),
            Op::Updated => (Some(2), Some(1)),
            Op::Primitive(op) => (Some(op.signature().parameters.len()), Some(1)),
        };
        Form::Plain { inputs, outputs }
    }
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use unjit_graph::Op as Saved;
        match self {
            Op::Constant(value) => write!(f, "constant[{value:?}]"),
            Op::State(cell) => write!(f, "state[{cell}]"),
            Op::If => Saved::If.fmt(f),
            Op::Loop => Saved::Loop.fmt(f),
            Op::NewObject { class, .. } => Saved::NewObject { class: *class }.fmt(f),
            Op::GetField(Field { class, index }) => Saved::GetField { class: *class, field: *index }.fmt(f),
            Op::SetField(Field { class, index }) => Saved::SetField { class: *class, field: *index }.fmt(f),
            Op::IsInstance(types) => Saved::IsInstance { types: types.to_vec() }.fmt(f),
            Op::MakeTuple => Saved::MakeTuple.fmt(f),
            Op::MakeList => Saved::MakeList.fmt(f),
            Op::MakeDict => Saved::MakeDict.fmt(f),
            Op::Unpack => Saved::Unpack.fmt(f),
            Op::Unsupported(what) => Saved::Unsupported { what: what.to_string() }.fmt(f),
            Op::Primitive(op) => f.write_str(op.signature().name),
            Op::Updated => f.write_str("updated"),
            Op::Fused(fused) => fused.fmt(f),
        }
    }
}
