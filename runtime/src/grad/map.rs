//! Records maps, which is to say all elementwise ops. A map keeps its operands or its result, and works out again what
//! lies between them, in the one pass that makes a gradient.

use std::fmt;
use std::sync::{Arc, LazyLock};

use parking_lot::RwLock;
use smallvec::SmallVec;
use unjit_graph::ops::methods::View;
use unjit_graph::ops::{ElementwiseOp, Emit};

use super::backward::Pull;
use super::kept::{Kept, Watched};
use super::node::{Backward, Edge, Edges, Form, Kind, Refusal, can_be_tracked};
use super::rules::elementwise::{Needs, pytorch_needs};
use super::symbolic::{Derivative, Source, differentiate};
use super::tape::{Tape, refuse};
use super::var::Var;
use super::writes::edge_of;
use crate::expr::{Expression, MAX_OPERANDS, MAX_TERMS, Operand, OperandType, Term};
use crate::ir::{Fused, Op};
use crate::ops::map::Map;
use crate::steps::MapStep;
use crate::value::heap::value_of;
use crate::{Context, Result, Tensor, Value};

type Types = SmallVec<[Option<OperandType>; 4]>;

/// An expression, with its derivatives for each combination of dtypes that it has met.
pub(super) struct Differentiable {
    expression: Expression,
    derivatives: RwLock<Vec<(Types, Arc<[Gradient]>)>>,
}

/// How the gradient of one operand is made.
enum Gradient {
    Absent,
    Zero,
    Refused(ElementwiseOp),
    /// That of the result, as it is.
    Same,
    Map(DifferentiableStep, Vec<Source>),
    /// It is too large for one map.
    TermByTerm(Expression, Vec<Source>),
}

/// A map of a taped graph.
pub(super) struct DifferentiableStep {
    pub map: Arc<Differentiable>,
    /// The step that runs it.
    pub plain: Op,
}

impl Fused for DifferentiableStep {
    fn run(&self, cx: &Context, arguments: &[&Value]) -> Result<Value> {
        crate::ir::evaluate(cx, &[], &self.plain, arguments)
    }
}

impl fmt::Display for DifferentiableStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.plain.fmt(f)
    }
}

impl Differentiable {
    pub fn new(expression: Expression) -> Arc<Self> {
        Arc::new(Differentiable { expression, derivatives: RwLock::default() })
    }

    pub fn single(op: ElementwiseOp) -> &'static Differentiable {
        static ALL: LazyLock<Vec<Arc<Differentiable>>> = LazyLock::new(|| {
            ElementwiseOp::ALL.iter().map(|&op| Differentiable::new(Expression::single(op))).collect()
        });
        &ALL[op as usize]
    }

    fn gradients(&self, types: Types) -> Result<Arc<[Gradient]>> {
        if let Some((_, known)) = self.derivatives.read().iter().find(|(own, _)| *own == types) {
            return Ok(known.clone());
        }
        let gradients: Arc<[Gradient]> =
            differentiate(&self.expression, &types)?.into_iter().map(Gradient::new).collect();
        self.derivatives.write().push((types, gradients.clone()));
        Ok(gradients)
    }

    /// The tensors of a step whose overwriting PyTorch would refuse.
    fn watch(&self, operands: &[&Value], result: &Tensor) -> SmallVec<[Watched; 1]> {
        let terms = self.expression.terms();
        let tensor = |at: usize| if let Term::Operand(index) = terms[at] { operands[index].as_tensor() } else { None };
        let is_tracked = |at: usize| tensor(at).is_some_and(Tensor::is_tracked);
        let mut watched = SmallVec::new();
        for (at, term) in terms.iter().enumerate() {
            let Term::Apply(op, arguments) = term else { continue };
            match (pytorch_needs(*op), &arguments[..]) {
                (Needs::Result, &[x]) if at == self.expression.root() && (is_tracked(x) || operands.len() == 1) => {
                    watched.extend(Watched::new(result));
                }
                (Needs::Input, &[x, ..]) if is_tracked(x) => watched.extend(tensor(x).and_then(Watched::new)),
                (Needs::OtherFactor, &[x, y]) => {
                    for (_, other) in [(x, y), (y, x)].into_iter().filter(|(own, _)| is_tracked(*own)) {
                        watched.extend(tensor(other).and_then(Watched::new));
                    }
                }
                _ => {}
            }
        }
        watched
    }
}

impl Gradient {
    fn new(derivative: Derivative) -> Gradient {
        match derivative {
            Derivative::Absent => Gradient::Absent,
            Derivative::Zero => Gradient::Zero,
            Derivative::Refused(op) => Gradient::Refused(op),
            Derivative::Expression(expression, _) if expression.terms().len() == 1 => Gradient::Same,
            Derivative::Expression(expression, sources) => {
                if expression.terms().len() > MAX_TERMS || sources.len() > MAX_OPERANDS {
                    return Gradient::TermByTerm(expression, sources);
                }
                let plain = Op::Fused(Arc::new(MapStep { map: Map::new(expression.clone()), keeps_strides: false }));
                Gradient::Map(DifferentiableStep { map: Differentiable::new(expression), plain }, sources)
            }
        }
    }

    fn sources(&self) -> &[Source] {
        if let Gradient::Map(_, sources) | Gradient::TermByTerm(_, sources) = self { sources } else { &[] }
    }
}

enum Held {
    Nothing,
    Number(Value),
    Tensor(Kept),
}

struct Recorded {
    gradients: Arc<[Gradient]>,
    operands: SmallVec<[Held; 3]>,
    /// For each of the node's inputs, the operand that it is.
    tracked: SmallVec<[usize; 3]>,
    result: Option<Kept>,
    watched: SmallVec<[Watched; 1]>,
}

impl Recorded {
    fn read(&self, pull: &Pull, source: Source) -> Result<Value> {
        let is_taped = pull.tape.is_enabled();
        match (source, &self.result) {
            (Source::Gradient, _) => pull.gradient().get(),
            (Source::Result, Some(result)) => result.get(is_taped.then(|| pull.output(0)).as_ref()).map(Value::from),
            (Source::Result, None) => Ok(Value::None),
            (Source::Operand(index), _) => match &self.operands[index] {
                Held::Nothing => Ok(Value::None),
                Held::Number(number) => Ok(number.clone()),
                Held::Tensor(kept) => {
                    let input = self.tracked.iter().position(|&operand| is_taped && operand == index);
                    kept.get(input.map(|input| pull.input(input))).map(Value::from)
                }
            },
        }
    }
}

impl Backward for Recorded {
    fn pull(&self, pull: &mut Pull) -> Result<()> {
        self.watched.iter().try_for_each(|watched| watched.check(pull.node))?;
        for (input, &operand) in self.tracked.iter().enumerate() {
            if !pull.wants(input) {
                continue;
            }
            let how = &self.gradients[operand];
            let values =
                how.sources().iter().map(|&source| self.read(pull, source)).collect::<Result<SmallVec<[_; 6]>>>()?;
            let gradient = match how {
                Gradient::Absent => continue,
                Gradient::Zero => {
                    pull.give_zeros(input)?;
                    continue;
                }
                Gradient::Refused(op) => return Refusal(op.signature().name.into()).pull(pull),
                Gradient::Same => pull.gradient(),
                Gradient::Map(step, _) => {
                    pull.var(pull.tape.map(&step.map, &step.plain, &values.iter().collect::<SmallVec<[_; 6]>>())?)
                }
                Gradient::TermByTerm(expression, _) => term_by_term(pull, expression, &values),
            };
            pull.give(input, gradient)?;
        }
        Ok(())
    }

    fn holds_tensors(&self) -> bool {
        self.result.is_some() || self.operands.iter().any(|held| matches!(held, Held::Tensor(_)))
    }
}

fn term_by_term<'t>(pull: &Pull<'_, 't>, expression: &Expression, operands: &[Value]) -> Var<'t> {
    let mut values: Vec<Var> = Vec::new();
    for term in expression.terms() {
        let arguments: Vec<Var> = term.arguments().iter().map(|&at| values[at]).collect();
        values.push(match term {
            Term::Operand(index) => pull.var(&operands[*index]),
            Term::Constant(literal) => pull.var(value_of(literal, &[])),
            Term::Apply(op, _) => arguments[0].emit((*op).into(), &arguments[1..]),
            Term::Cast(_, dtype) => match arguments[0].get::<crate::Scalar>() {
                Ok(number) => pull.scope.var_or_error(Tensor::scalar(number, *dtype)),
                Err(_) => arguments[0].to(*dtype),
            },
            Term::Update(_) => arguments[1],
        });
    }
    values[expression.root()]
}

impl Tape<'_> {
    /// Runs `op`, which computes the map.
    pub(super) fn map(&self, map: &Differentiable, op: &Op, operands: &[&Value]) -> Result<Value> {
        let value = self.untracked(op, operands)?;
        let result: &Tensor = value.get()?;
        if !self.is_enabled() || !can_be_tracked(result.dtype()) {
            return Ok(value);
        }
        let types: Types = operands.iter().map(|operand| operand.get::<Operand>().ok()?.ty()).collect();
        if types.iter().flatten().any(|ty| ty.dtype.is_quantized()) {
            refuse(std::slice::from_ref(result), operands, || self.describe(op));
            return Ok(value);
        }
        let (gradients, mut inputs, mut tracked) = (map.gradients(types)?, Edges::new(), SmallVec::<[usize; 3]>::new());
        for (index, operand) in
            operands.iter().enumerate().filter(|(index, _)| !matches!(gradients[*index], Gradient::Absent))
        {
            if let Some(edge) = operand.as_tensor().and_then(edge_of) {
                inputs.push(edge);
                tracked.push(index);
            }
        }
        if inputs.is_empty() {
            return Ok(value);
        }
        let is_read = |source| tracked.iter().any(|&operand| gradients[operand].sources().contains(&source));
        let hold = |(index, operand): (usize, &&Value)| match operand {
            _ if !is_read(Source::Operand(index)) => Ok(Held::Nothing),
            Value::Tensor(x) => Kept::new(x).map(Held::Tensor),
            number => Ok(Held::Number((*number).clone())),
        };
        let held = operands.iter().enumerate().map(hold).collect::<Result<_>>()?;
        let kept_result = is_read(Source::Result).then(|| Kept::new(result)).transpose()?;
        let watched = map.watch(operands, result);
        let recorded = Recorded { gradients, operands: held, tracked, result: kept_result, watched };
        Edge::new(Kind::step(recorded), inputs, Form::of(result)).attach(result);
        Ok(value)
    }
}
