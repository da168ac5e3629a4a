//! A TorchScript file as plain data: what either loader hands to the converter.
//!
//! Quantized tensors of 4 or 2 bits are widened to quint8. A class's `Final` constants are its last fields.
//!
//! Two kinds of value have no cell of their own:
//! - A member of an enum is a tuple; see [`Literal::enum_member`].
//! - An object of one of libtorch's own classes (packed weights) is a tuple, and its type is [`Type::Opaque`]:
//!   - linear: `(weight, bias)`, where the weight is quantized, or float16 for the dynamic fp16 form;
//!   - convolution: `(weight, bias, stride, padding, output_padding, dilation, groups, transposed)`. The weight is as
//!     the `unpack` operators return it, but that conv1d's keeps its added dimension, as do its int tuples;
//!   - embedding: `(weight,)`;
//!   - RNN cell: `(kind, tensors, floats, ints, linear_tuples)`, as its `__getstate__` returns;
//!   - a `prepacked::` or `mkldnn_prepacked::` context: the arguments of its prepack operator.

use bytes::Bytes;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use unjit_graph::{CellId, Field, Heap, Literal, Parameter, Type};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TorchModule {
    /// The heap's `ClassId`s index this list.
    pub classes: Vec<Class>,
    /// Methods, hooks and free functions by qualified name, in any order. `__getstate__` is left out.
    pub functions: IndexMap<String, Function>,
    /// The module tree, and the tensors and containers that are constants of the code.
    pub heap: Heap,
    pub root: CellId,
    /// Objects whose fields are all None until their `__setstate__` has run, children first.
    pub restores: Vec<Restore>,
    #[serde(skip)]
    pub extra_files: IndexMap<String, Bytes>,
}

/// A call of `object.__setstate__(state)` that the loader left to the runtime.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Restore {
    pub object: CellId,
    pub state: Literal,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Class {
    pub name: String,
    pub is_module: bool,
    pub fields: Vec<Field>,
    /// From each method's name to its function's. Hooks are here too, since parents call them as methods.
    pub methods: IndexMap<String, String>,
    /// The names of the methods that run before `forward` when the module is called, in order.
    pub pre_hooks: Vec<String>,
    pub hooks: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Function {
    /// One for each input of the body, `self` included.
    pub parameters: Vec<Parameter>,
    /// It has one output.
    pub body: Block,
}

/// A value's definition. Names are unique within a function.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Variable {
    pub name: String,
    pub ty: Type,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Block {
    pub inputs: Vec<Variable>,
    pub nodes: Vec<Node>,
    pub outputs: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Node {
    pub kind: Kind,
    pub inputs: Vec<String>,
    pub outputs: Vec<Variable>,
    pub blocks: Vec<Block>,
    pub location: Location,
}

/// A line of the model's Python source, or of its saved code if the file has no source ranges.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Location {
    pub file: String,
    pub line: u32,
    pub code: String,
}

/// What a node does. Inputs, outputs and blocks are as in libtorch's node of the same name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    /// An operator, by its overload's whole schema as libtorch prints it. Every argument has an input.
    Operator(String),
    Constant(Literal),
    If,
    Loop,
    GetAttr(String),
    SetAttr(String),
    CreateObject,
    /// By qualified name; the inputs are the arguments alone. A fork is a call whose output is a future.
    CallFunction(String),
    CallMethod(String),
    IsInstance(Vec<Type>),
    /// Any other node that has no schema, by its kind: `prim::ListConstruct`, `prim::TupleUnpack`, `prim::tolist`,
    /// `prim::unchecked_cast`, `prim::Enter`, `prim::ModuleContainerIndex` and so on.
    Builtin(String),
}

impl Block {
    /// Visits each node, those of nested blocks too.
    pub(crate) fn walk<'b>(&'b self, visit: &mut impl FnMut(&'b Node)) {
        for node in &self.nodes {
            visit(node);
            node.blocks.iter().for_each(|nested| nested.walk(visit));
        }
    }
}
