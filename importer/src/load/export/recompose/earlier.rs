//! What a pattern can ask about a node and those before it.

use rustc_hash::FxHashMap;
use unjit_graph::{DType, Literal};

use crate::load::export::argument::Argument;
use crate::load::export::saved::{Graph, Node, Size};

/// The nodes so far, as they have been rewritten.
pub struct Earlier<'g> {
    pub graph: &'g Graph,
    /// For each value, the index of the node whose first output it is.
    pub producers: &'g FxHashMap<String, usize>,
}

/// A call of an ATen operator.
#[derive(Clone, Copy)]
pub struct Call<'g> {
    /// As `add.Tensor` or `relu`.
    overload: &'g str,
    pub output: &'g str,
    node: &'g Node,
}

impl<'g> Call<'g> {
    pub fn of(node: &'g Node) -> Option<Call<'g>> {
        let overload = node.target.strip_prefix("torch.ops.aten.")?.trim_end_matches(".default");
        Some(Call { overload, output: node.outputs.first()?.name()?, node })
    }

    /// This, if it is one of the overloads that are listed, as in `"mul.Tensor mul.Scalar"`.
    pub fn is(self, overloads: &str) -> Option<Self> {
        overloads.split(' ').any(|overload| overload == self.overload).then_some(self)
    }

    /// Whether its schema marks the result as an alias, as in `Tensor(a)`.
    pub fn is_view(self) -> bool {
        super::schema_of(self.node).is_none_or(|schema| schema.text.contains("(a"))
    }

    /// None if it was left out, or is None.
    pub fn argument(self, name: &str) -> Option<&'g Argument> {
        self.node
            .inputs
            .iter()
            .find(|input| input.name == name)
            .map(|input| &input.arg)
            .filter(|argument| !argument.is_none())
    }

    pub fn value(self, name: &str) -> Option<&'g str> {
        self.argument(name)?.name()
    }

    /// The first argument, which every overload that is matched names `self`.
    pub fn input(self) -> Option<&'g str> {
        self.value("self")
    }

    pub fn number(self, name: &str) -> Option<f64> {
        match self.argument(name)? {
            Argument::Constant(Literal::Bool(flag)) => Some((*flag).into()),
            Argument::Constant(Literal::Int(int)) => Some(*int as f64),
            Argument::Constant(Literal::Float(float)) => Some(float.0),
            _ => None,
        }
    }

    /// This, if the argument is this number.
    pub fn with(self, name: &str, number: f64) -> Option<Self> {
        (self.number(name)? == number).then_some(self)
    }

    /// This, if the argument is left out.
    pub fn without(self, name: &str) -> Option<Self> {
        self.argument(name).is_none().then_some(self)
    }

    /// The order of dimensions that a `permute` gives.
    pub fn order(self) -> Option<Vec<usize>> {
        let dims = self.is("permute")?.argument("dims")?.items();
        let wrapped = |dim: &Argument| match dim {
            Argument::Constant(Literal::Int(dim)) => Some(dim.rem_euclid(dims.len() as i64) as usize),
            _ => None,
        };
        dims.iter().map(wrapped).collect()
    }
}

impl<'g> Earlier<'g> {
    pub fn producer(&self, value: &str) -> Option<Call<'g>> {
        Call::of(&self.graph.nodes[*self.producers.get(value)?])
    }

    pub fn made_by(&self, value: &str, overloads: &str) -> Option<Call<'g>> {
        self.producer(value)?.is(overloads)
    }

    /// The call that made another's first argument, if it is one of these overloads.
    pub fn before(&self, call: Call, overloads: &str) -> Option<Call<'g>> {
        self.made_by(call.input()?, overloads)
    }

    /// The input of the value's producer if that is one of these overloads, and otherwise the value.
    pub fn past<'v>(&'v self, value: &'v str, overloads: &str) -> &'v str {
        self.made_by(value, overloads).and_then(Call::input).unwrap_or(value)
    }

    /// The tensor of which this one is the transpose in its last two dimensions.
    pub fn transposed(&self, value: &str) -> Option<&'g str> {
        let permute = self.producer(value)?;
        let order = permute.order()?;
        let last = order.len().checked_sub(1).filter(|&last| last > 0)?;
        permute.input().filter(|_| order.into_iter().eq((0..last - 1).chain([last, last - 1])))
    }

    pub fn sizes(&self, tensor: &str) -> Option<&'g [Size]> {
        Some(&self.graph.tensor_values.get(tensor)?.sizes)
    }

    pub fn dtype(&self, tensor: &str) -> Option<DType> {
        self.graph.tensor_values.get(tensor)?.dtype.dtype().ok()
    }
}

pub fn named(value: &str) -> Argument {
    Argument::Name(value.into())
}
