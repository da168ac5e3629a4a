//! Builds one function's graph.

use std::cell::{Cell, RefCell};

use rustc_hash::FxHashMap;
use unjit_graph::ops::{Accepts, ContainerOp, ElementwiseOp, Emit, ScalarOp};
use unjit_graph::{Block, DType, Float, Graph, Literal, Node, Op, Primitive, SourceId, Type, ValueId};

/// Its methods take `&self`, so that calls can nest as expressions do.
pub struct Emitter {
    /// Its body is the block being filled.
    graph: RefCell<Graph>,
    literals: RefCell<FxHashMap<ValueId, Literal>>,
    types: RefCell<FxHashMap<ValueId, Type>>,
    pub(super) source: Cell<SourceId>,
}

/// A value of the graph being built. `+ - * /` and `-` on it are the elementwise ops, so one side must be a tensor.
///
/// The traits in [`unjit_graph::ops::methods`] give it a method for each primitive: `x.unsqueeze(0).relu()`.
#[derive(Clone, Copy)]
pub struct Var<'e> {
    emitter: &'e Emitter,
    pub id: ValueId,
}

/// A [`Var`], or a Rust constant: `()` is None, an array is a list.
pub trait IntoVar {
    fn into_id(self, emitter: &Emitter) -> ValueId;
}

/// A tuple of operands, one alone, or a slice or `Vec` of vars.
pub trait IntoVars {
    fn into_ids(self, emitter: &Emitter) -> Vec<ValueId>;
}

impl Emitter {
    pub(crate) fn new(source: SourceId) -> Emitter {
        Emitter {
            graph: RefCell::default(),
            literals: RefCell::default(),
            types: RefCell::default(),
            source: source.into(),
        }
    }

    pub(crate) fn finish(self, body: Block) -> Graph {
        Graph { body, value_count: self.graph.into_inner().value_count }
    }

    pub fn var(&self, id: ValueId) -> Var<'_> {
        Var { emitter: self, id }
    }

    fn new_values(&self, count: usize) -> Vec<ValueId> {
        (0..count).map(|_| self.graph.borrow_mut().new_value()).collect()
    }

    pub(crate) fn node(&self, op: Op, inputs: impl IntoVars, outputs: usize, blocks: Vec<Block>) -> Vec<Var<'_>> {
        let (inputs, outputs) = (inputs.into_ids(self), self.new_values(outputs));
        let vars = outputs.iter().map(|&id| self.var(id)).collect();
        self.graph.borrow_mut().body.nodes.push(Node { op, inputs, outputs, blocks, source: self.source.get() });
        vars
    }

    pub(crate) fn single(&self, op: Op, inputs: impl IntoVars) -> Var<'_> {
        self.node(op, inputs, 1, Vec::new())[0]
    }

    /// Collects what `fill` emits in a block with this many parameters. `fill` returns the block's results.
    pub(crate) fn block<'e>(&'e self, parameters: usize, fill: impl FnOnce(&[Var<'e>]) -> Vec<Var<'e>>) -> Block {
        let (parameters, source) = (self.new_values(parameters), self.source.get());
        let outer = std::mem::take(&mut self.graph.borrow_mut().body);
        let results = fill(&parameters.iter().map(|&id| self.var(id)).collect::<Vec<_>>()).into_ids(self);
        self.source.set(source);
        let nodes = std::mem::replace(&mut self.graph.borrow_mut().body, outer).nodes;
        Block { parameters, nodes, results }
    }

    pub fn constant(&self, value: impl IntoVar) -> Var<'_> {
        self.var(value.into_id(self))
    }

    /// Emits a primitive: `b.op(ViewOp::Transpose, (x, 0, -1))`.
    pub fn op(&self, op: impl Into<Primitive>, inputs: impl IntoVars) -> Var<'_> {
        self.single(Op::Primitive(op.into()), inputs)
    }

    pub fn tuple(&self, items: impl IntoVars) -> Var<'_> {
        self.single(Op::MakeTuple, items)
    }

    pub fn list(&self, items: impl IntoVars) -> Var<'_> {
        self.single(Op::MakeList, items)
    }

    /// An `If`. Only one side is emitted if the condition is a constant.
    pub fn when<'e>(
        &'e self,
        condition: Var<'e>,
        yes: impl FnOnce() -> Var<'e>,
        no: impl FnOnce() -> Var<'e>,
    ) -> Var<'e> {
        match condition.literal() {
            Some(Literal::Bool(true)) => yes(),
            Some(Literal::Bool(false)) => no(),
            _ => {
                self.node(Op::If, condition, 1, vec![self.block(0, |_| vec![yes()]), self.block(0, |_| vec![no()])])[0]
            }
        }
    }

    /// A `Loop` of `trips` rounds, in which `step(index, value)` gives the next value.
    pub fn repeat<'e>(
        &'e self,
        trips: Var<'e>,
        first: Var<'e>,
        step: impl FnOnce(Var<'e>, Var<'e>) -> Var<'e>,
    ) -> Var<'e> {
        let body = self.block(2, |parameters| vec![self.constant(true), step(parameters[0], parameters[1])]);
        self.node(Op::Loop, (trips, true, first), 1, vec![body])[0]
    }

    /// Raises at run time unless the condition holds.
    pub fn require<'e>(&'e self, condition: Var<'e>, message: &str) {
        self.when(condition, || self.constant(()), || self.op(ScalarOp::Raise, (message, ())));
    }

    /// Marks this path as one that unjit cannot take; `what` completes "unjit does not support ...".
    pub fn refuse(&self, what: impl Into<String>) -> Var<'_> {
        self.single(Op::Unsupported { what: what.into() }, Vec::new())
    }
}

impl<'e> Var<'e> {
    /// Its value, if the function being converted states it. An argument that a caller passes as a constant has none
    /// here, so this serves shortcuts only: the runtime folds the rest.
    pub fn literal(self) -> Option<Literal> {
        self.emitter.literals.borrow().get(&self.id).cloned()
    }

    /// Its TorchScript type, if it is a value of the model, a constant, or the result of an operator called by name.
    pub fn ty(self) -> Option<Type> {
        self.emitter.types.borrow().get(&self.id).cloned()
    }

    /// Records the type, unless one is known: a cast must not narrow a value's type outside its branch.
    pub(crate) fn typed(self, ty: &Type) -> Self {
        self.emitter.types.borrow_mut().entry(self.id).or_insert_with(|| ty.clone());
        self
    }

    /// Emits a primitive with this as its first input: `x.op(ViewOp::Unsqueeze, 0)`.
    pub fn op(self, op: impl Into<Primitive>, rest: impl IntoVars) -> Self {
        let rest = rest.into_ids(self.emitter).into_iter().map(|id| self.emitter.var(id));
        self.emitter.op(op, std::iter::once(self).chain(rest).collect::<Vec<_>>())
    }

    /// Emits a primitive with this as its only input.
    pub fn apply(self, op: impl Into<Primitive>) -> Self {
        self.emitter.op(op, self)
    }

    /// An item of a list or a tuple.
    pub fn item(self, index: impl IntoVar) -> Self {
        self.emitter.op(ContainerOp::GetItem, (self, index))
    }

    pub fn unpack<const N: usize>(self) -> [Self; N] {
        let items = self.emitter.node(Op::Unpack, self, N, Vec::new());
        std::array::from_fn(|index| items[index])
    }

    /// Python's `==` on plain values.
    pub fn equals(self, other: impl IntoVar) -> Self {
        self.emitter.op(ScalarOp::Equal, (self, other))
    }

    pub fn is_none(self) -> Self {
        match self.literal() {
            Some(literal) => self.emitter.constant(literal == Literal::None),
            None => self.emitter.op(ScalarOp::Is, (self, ())),
        }
    }

    /// This, or `default()` where this is None.
    pub fn or_else(self, default: impl FnOnce() -> Self) -> Self {
        self.emitter.when(self.is_none(), default, || self)
    }

    /// The list of `change(item)` for each item of this list.
    pub fn map_items(self, change: impl FnOnce(Self) -> Self) -> Self {
        let (e, length) = (self.emitter, self.apply(ContainerOp::Length));
        let results = e.list(Vec::new());
        let body = e.block(1, |index| {
            results.op(ContainerOp::Append, change(self.item(index[0])));
            vec![e.constant(true)]
        });
        e.node(Op::Loop, (length, true), 0, vec![body]);
        results
    }
}

impl Emit for Var<'_> {
    fn emit(self, op: Primitive, rest: &[Self]) -> Self {
        self.op(op, rest)
    }
}

impl<T: IntoVar> Accepts<T> for Var<'_> {
    fn accept(self, input: T) -> Self {
        self.emitter.constant(input)
    }
}

macro_rules! arithmetic {
    ($($trait:ident $method:ident),*) => {$(
        impl<'e, T: IntoVar> std::ops::$trait<T> for Var<'e> {
            type Output = Var<'e>;

            fn $method(self, other: T) -> Var<'e> {
                self.emitter.op(ElementwiseOp::$trait, (self, other))
            }
        }
    )*};
}

arithmetic!(Add add, Sub sub, Mul mul, Div div);

impl std::ops::Neg for Var<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.apply(ElementwiseOp::Neg)
    }
}

impl IntoVar for Var<'_> {
    fn into_id(self, _: &Emitter) -> ValueId {
        self.id
    }
}

impl IntoVar for Literal {
    fn into_id(self, emitter: &Emitter) -> ValueId {
        let var = emitter.single(Op::Constant(self.clone()), Vec::new());
        let ty = match &self {
            Literal::None => Some(Type::None),
            Literal::Bool(_) => Some(Type::Bool),
            Literal::Int(_) => Some(Type::Int),
            Literal::Float(_) => Some(Type::Float),
            Literal::Complex(..) => Some(Type::Complex),
            Literal::Str(_) => Some(Type::Str),
            _ => None,
        };
        emitter.literals.borrow_mut().insert(var.id, self);
        ty.map_or(var, |ty| var.typed(&ty)).id
    }
}

macro_rules! constants {
    ($($name:tt: $type:ty => $literal:expr,)*) => {$(
        impl IntoVar for $type {
            fn into_id(self, emitter: &Emitter) -> ValueId {
                let literal = |$name: $type| $literal;
                literal(self).into_id(emitter)
            }
        }
    )*};
}

constants! {
    _: () => Literal::None,
    value: bool => Literal::Bool(value),
    value: i64 => Literal::Int(value),
    value: f64 => Literal::Float(Float(value)),
    text: &str => Literal::Str(text.to_owned()),
    dtype: DType => Literal::Int(dtype.code()),
}

impl<T: IntoVar, const N: usize> IntoVar for [T; N] {
    fn into_id(self, emitter: &Emitter) -> ValueId {
        emitter.list(self.map(|item| emitter.constant(item)).to_vec()).id
    }
}

impl<T: IntoVar> IntoVars for T {
    fn into_ids(self, emitter: &Emitter) -> Vec<ValueId> {
        vec![self.into_id(emitter)]
    }
}

impl IntoVars for &[Var<'_>] {
    fn into_ids(self, _: &Emitter) -> Vec<ValueId> {
        self.iter().map(|var| var.id).collect()
    }
}

impl IntoVars for Vec<Var<'_>> {
    fn into_ids(self, emitter: &Emitter) -> Vec<ValueId> {
        self[..].into_ids(emitter)
    }
}

macro_rules! tuples {
    ([$($done:tt)*] $next:ident $index:tt $($rest:tt)*) => {
        tuples!([$($done)*]);
        tuples!([$($done)* $next $index] $($rest)*);
    };
    ([$($done:ident $at:tt)*]) => {
        impl<$($done: IntoVar),*> IntoVars for ($($done,)*) {
            fn into_ids(self, emitter: &Emitter) -> Vec<ValueId> {
                vec![$(self.$at.into_id(emitter)),*]
            }
        }
    };
}

tuples!([A 0] B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10 L 11 M 12 N 13);
