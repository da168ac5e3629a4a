//! Builds a graph node by node, and replaces each node whose result is already known.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use unjit_graph::ops::{ArrangeOp, ContainerOp, ElementwiseOp, ScalarOp, TensorOp, ViewOp};
use unjit_graph::{CellId, DType, Effect, Literal, Primitive, SourceId, Type, ValueId};

use super::aliases::Usage;
use crate::ir::{Cells, Graph, Node, Op, evaluate};
use crate::ops::{Fact, Input};
use crate::{Context, Value, with_memory_limit, wrap_index};

/// A folded tensor may be this much larger than what it is made from. A larger one is made by each call instead.
const FOLDING_ALLOWANCE: usize = 16 << 20;

#[derive(Clone, Default)]
pub(super) enum Known {
    #[default]
    Nothing,
    Constant(Value),
    Cell(CellId),
    /// A tuple, or a list that never changes.
    Items(Rc<[ValueId]>),
    /// The sizes of a tensor whose header never changes.
    SizesOf(ValueId),
    /// A tensor of this int, which is never written. Traces wrap each size in one.
    Wraps(ValueId),
}

#[derive(PartialEq, Eq, Hash)]
enum ConstantKey {
    Plain(Literal),
    Ints(Vec<i64>),
    Identity(usize),
}

pub(super) struct Builder<'a> {
    cx: &'a Context<'a>,
    pub cells: &'a Cells,
    /// Its body is the block being filled.
    pub graph: Graph,
    pub known: Vec<(Known, Fact)>,
    constants: Vec<Node>,
    pool: FxHashMap<ConstantKey, ValueId>,
    pub site: SourceId,
    /// Whether any node was replaced, so that another round may find more.
    pub changed: bool,
}

impl<'a> Builder<'a> {
    pub fn new(cx: &'a Context<'a>, cells: &'a Cells) -> Self {
        let (graph, pool) = (Graph::default(), FxHashMap::default());
        Builder { cx, cells, graph, known: Vec::new(), constants: Vec::new(), pool, site: SourceId(0), changed: false }
    }

    pub fn finish(mut self, parameters: Vec<ValueId>, results: Vec<ValueId>) -> (Graph, Vec<Fact>) {
        self.constants.append(&mut self.graph.body.nodes);
        self.graph.body = unjit_graph::Block { parameters, nodes: self.constants, results };
        (self.graph, self.known.into_iter().map(|(_, fact)| fact).collect())
    }

    pub fn new_value(&mut self, known: Known, fact: Fact) -> ValueId {
        self.known.push((known, fact));
        self.graph.new_value()
    }

    pub fn fact(&self, value: ValueId) -> Fact {
        self.known[value.index()].1
    }

    pub fn value_of(&self, value: ValueId) -> Option<&Value> {
        if let Known::Constant(constant) = &self.known[value.index()].0 { Some(constant) } else { None }
    }

    /// `value` must be frozen.
    pub fn constant(&mut self, value: Value) -> ValueId {
        let key = match &value {
            Value::None => Some(ConstantKey::Plain(Literal::None)),
            Value::Bool(value) => Some(ConstantKey::Plain(Literal::Bool(*value))),
            Value::Int(value) => Some(ConstantKey::Plain(Literal::Int(*value))),
            Value::Float(value) => Some(ConstantKey::Plain(Literal::Float(unjit_graph::Float(*value)))),
            Value::Tensor(tensor) => Some(ConstantKey::Identity(tensor.identity())),
            // Each of the model's own lists has an identity, and each empty one a type, that a program can tell.
            Value::List(list) if !list.read().is_empty() && self.cells.cell_of(&value).is_none() => {
                let int = |item: &Value| if let Value::Int(item) = item { Some(*item) } else { None };
                list.read().iter().map(int).collect::<Option<_>>().map(ConstantKey::Ints)
            }
            _ => None,
        };
        if let Some(pooled) = key.as_ref().and_then(|key| self.pool.get(key)) {
            return *pooled;
        }
        let id = self.new_value(Known::Constant(value.clone()), Fact::of(&value));
        self.constants.push(Node {
            op: Op::Constant(value),
            inputs: vec![],
            outputs: vec![id],
            blocks: vec![],
            source: SourceId(0),
        });
        self.pool.extend(key.map(|key| (key, id)));
        id
    }

    pub fn literal(&mut self, literal: &Literal) -> ValueId {
        match literal {
            Literal::Cell(cell) => self.cell(*cell),
            Literal::Tuple(items) => {
                let items = items.iter().map(|item| self.literal(item)).collect();
                self.single(Op::MakeTuple, items, Some(Usage::default()))
            }
            plain => self.constant(crate::value::heap::value_of(plain, &[])),
        }
    }

    pub fn cell(&mut self, cell: CellId) -> ValueId {
        if let Some(constant) = self.cells.constant(cell) {
            return self.constant(constant.clone());
        }
        let id = self.new_value(Known::Cell(cell), Fact::Something);
        self.push(Op::State(cell), Vec::new(), vec![id], Vec::new());
        id
    }

    pub fn push(&mut self, op: Op, inputs: Vec<ValueId>, outputs: Vec<ValueId>, blocks: Vec<crate::ir::Block>) {
        self.graph.body.nodes.push(Node { op, inputs, outputs, blocks, source: self.site });
    }

    pub fn items_of(&mut self, value: ValueId) -> Option<Vec<ValueId>> {
        match self.known[value.index()].0.clone() {
            Known::Items(items) => Some(items.to_vec()),
            Known::Constant(constant) => {
                let items = constant.with_items(<[Value]>::to_vec)?;
                Some(items.into_iter().map(|item| self.constant(item)).collect())
            }
            Known::SizesOf(tensor) => {
                let dims = 0..self.fact(tensor).rank()? as i64;
                let size = |dim| {
                    let dim = self.constant(Value::Int(dim));
                    self.single(TensorOp::Size.into(), vec![tensor, dim], None)
                };
                Some(dims.map(size).collect())
            }
            _ => None,
        }
    }

    /// Adds a node with one result, whose usage is None if aliases have not been worked out yet.
    pub fn single(&mut self, op: Op, inputs: Vec<ValueId>, usage: Option<Usage>) -> ValueId {
        // If nothing writes to it or keeps it, a copy serves as well, and can be fused.
        if op.is(ViewOp::Conjugate) && usage.is_some_and(|usage| !usage.written && !usage.persists) {
            self.changed = true;
            return self.single(ElementwiseOp::Conj.into(), inputs, usage);
        }
        if let Some(known) = self.fold(&op, &inputs, usage).or_else(|| self.rewrite(&op, &inputs)) {
            self.changed = true;
            return known;
        }
        let facts: SmallVec<[_; 8]> =
            inputs.iter().map(|&input| Input { fact: self.fact(input), constant: self.value_of(input) }).collect();
        let is_tuple = matches!(op, Op::MakeTuple);
        let fact = self.fact_from_items(&op, &inputs).unwrap_or_else(|| op.fact(&facts));
        let fact = if is_tuple { fact } else { enduring_fact(fact, usage) };
        drop(facts);
        let keeps_items = is_tuple || usage.is_some_and(|usage| !usage.mutated && !usage.persists);
        let known = match (&op, &inputs[..]) {
            (Op::MakeTuple | Op::MakeList, _) if keeps_items => Known::Items(inputs[..].into()),
            (_, &[tensor]) if op.is(TensorOp::Sizes) && keeps_items && self.keeps_header(tensor) => {
                Known::SizesOf(tensor)
            }
            (_, &[int, dtype]) if op.is(TensorOp::FromData) && usage == Some(Usage::default()) => {
                if (self.fact(int), self.fact(dtype)) == (Fact::Int, Fact::None) {
                    Known::Wraps(int)
                } else {
                    Known::Nothing
                }
            }
            _ => Known::Nothing,
        };
        let id = self.new_value(known, fact);
        self.push(op, inputs, vec![id], Vec::new());
        id
    }

    /// The fact of a tensor that is made from a list of known items.
    fn fact_from_items(&self, op: &Op, inputs: &[ValueId]) -> Option<Fact> {
        let Known::Items(items) = &self.known[inputs.first()?.index()].0 else { return None };
        let facts = || items.iter().map(|&item| self.fact(item));
        let common = || facts().reduce(Fact::either);
        if op.is(TensorOp::FromData) {
            let dtype = (self.fact(inputs[1]) == Fact::None).then_some(DType::I64);
            return (common()? == Fact::Int).then_some(Fact::Tensor { dtype, rank: Some(1) });
        }
        // Only an empty vector may have another rank than the other parts of a concatenation.
        let rank = || facts().filter_map(Fact::rank).find(|&rank| rank > 1);
        let common = op.is(ArrangeOp::Concat).then(common)??;
        Some(Fact::Tensor { dtype: common.dtype(), rank: common.rank().or_else(rank) })
    }

    /// A tensor has a fact only if its header cannot change.
    fn keeps_header(&self, value: ValueId) -> bool {
        matches!(self.fact(value), Fact::Tensor { .. })
    }

    /// Runs a pure op on constants. One that fails is left for the call to report, should it get there.
    fn fold(&mut self, op: &Op, inputs: &[ValueId], usage: Option<Usage>) -> Option<ValueId> {
        let values = inputs.iter().map(|&input| self.value_of(input)).collect::<Option<SmallVec<[_; 8]>>>()?;
        let makes_nothing = op.effect() == Effect::Plain
            || op.is(ContainerOp::GetItem)
            || matches!(op, Op::GetField(_) | Op::MakeTuple);
        let is_long = op.is(ContainerOp::Repeat) && values[1].get::<i64>().is_ok_and(|times| times > 1 << 10);
        let may_freeze = usage == Some(Usage::default()) && !matches!(op, Op::NewObject { .. }) && !is_long;
        if !op.effect().is_pure() || !(makes_nothing || may_freeze) {
            return None;
        }
        let bytes = |value: &Value| value.as_tensor().map_or(0, |tensor| tensor.storage().len());
        let all_bytes =
            |value: &&Value| value.with_items(|items| items.iter().map(bytes).sum()).unwrap_or_else(|| bytes(value));
        let limit = FOLDING_ALLOWANCE + 8 * values.iter().map(all_bytes).sum::<usize>();
        let result =
            with_memory_limit(Some(limit), || evaluate(self.cx, &self.cells.program.classes, op, &values)).ok()?;
        drop(values);
        result.freeze();
        Some(self.constant(result))
    }

    /// The result of an op on inputs that are known only in part.
    fn rewrite(&mut self, op: &Op, inputs: &[ValueId]) -> Option<ValueId> {
        let (known, fact) = self.known[inputs.first()?.index()].clone();
        let second = inputs.get(1).and_then(|&input| self.value_of(input)).cloned();
        let op = match (op, &known) {
            (Op::Primitive(op), _) => *op,
            (Op::GetField(field), Known::Cell(cell)) => {
                return Some(self.literal(self.cells.fixed_field(*cell, *field)?));
            }
            (Op::IsInstance(types), _) => {
                let own = match fact {
                    Fact::Tensor { .. } => Type::Tensor,
                    Fact::Int => Type::Int,
                    _ => return None,
                };
                let fits = types.iter().flat_map(Type::alternatives).any(|ty| *ty == own || *ty == Type::Any);
                let is_certain = fits || !types.iter().any(|ty| matches!(ty, Type::Future(_)));
                return is_certain.then(|| self.constant(fits.into()));
            }
            _ => return None,
        };
        let constant: Value = match (op, known, second) {
            (Primitive::Tensor(TensorOp::Rank), ..) => fact.rank()?.into(),
            (Primitive::Tensor(TensorOp::DType), ..) => fact.dtype()?.into(),
            (Primitive::Container(ContainerOp::Length), ..) => fact.length()?.into(),
            (Primitive::Scalar(ScalarOp::Is), _, Some(Value::None)) if fact != Fact::Unknown => {
                (fact == Fact::None).into()
            }
            (Primitive::Scalar(ScalarOp::And), _, Some(Value::Bool(false))) => false.into(),
            (Primitive::Container(ContainerOp::Declare), ..) if fact.length().is_some_and(|length| length > 0) => {
                return Some(inputs[0]);
            }
            (Primitive::Scalar(ScalarOp::ToInt), ..) if fact == Fact::Int => return Some(inputs[0]),
            (Primitive::Scalar(ScalarOp::ToInt) | Primitive::Tensor(TensorOp::Item), Known::Wraps(int), _) => {
                return Some(int);
            }
            (Primitive::View(ViewOp::To), _, Some(dtype))
                if dtype.is_none() || Some(dtype.get().ok()?) == fact.dtype() =>
            {
                return Some(inputs[0]);
            }
            (Primitive::Container(ContainerOp::GetItem), Known::Items(items), Some(Value::Int(index))) => {
                return Some(items[wrap_index(index, items.len()).ok()?]);
            }
            (Primitive::Container(ContainerOp::GetItem), Known::SizesOf(tensor), _) => {
                return Some(self.single(TensorOp::Size.into(), vec![tensor, inputs[1]], None));
            }
            _ => return None,
        };
        Some(self.constant(constant))
    }
}

/// What is left of a fact about a value that may change.
pub(super) fn enduring_fact(fact: Fact, usage: Option<Usage>) -> Fact {
    let holds = match fact {
        Fact::Tensor { .. } => usage.is_some_and(|usage| !usage.reshaped),
        Fact::Sequence { .. } => usage.is_some_and(|usage| !usage.mutated && !usage.persists),
        _ => true,
    };
    if holds { fact } else { Fact::Something }
}
