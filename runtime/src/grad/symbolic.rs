//! Differentiates an [`Expression`] into others, so that the backward pass of a map is a map too.

use std::cell::RefCell;

use unjit_graph::ops::methods::Elementwise;
use unjit_graph::ops::{Accepts, ElementwiseOp, Emit};
use unjit_graph::{DType, Float, Literal, Primitive};

use super::rules::elementwise::{self, Applied};
use super::var::arithmetic;
use crate::Result;
use crate::expr::{Expression, OperandType, Strength, Term};

/// A term of an expression that is being built. It has a method for each elementwise op.
#[derive(Clone, Copy)]
pub(super) struct Symbol<'e> {
    expression: &'e RefCell<Expression>,
    at: usize,
}

impl Symbol<'_> {
    fn push(self, term: Term) -> Self {
        Symbol { at: self.expression.borrow_mut().push(term), ..self }
    }

    fn literal(self) -> Option<Literal> {
        if let Term::Constant(literal) = &self.expression.borrow().terms()[self.at] {
            Some(literal.clone())
        } else {
            None
        }
    }

    /// Its value, if it is a real constant.
    pub fn known(self) -> Option<f64> {
        match self.literal()? {
            Literal::Float(Float(value)) => Some(value),
            Literal::Int(value) => Some(value as f64),
            Literal::Bool(value) => Some(value.into()),
            _ => None,
        }
    }

    pub fn cast(self, dtype: DType) -> Self {
        self.push(Term::Cast(self.at, dtype))
    }

    /// This value where the condition holds, and otherwise 0.
    pub fn only_where(self, condition: Self) -> Self {
        condition.select_where(self, 0.0)
    }

    /// This value, but 0 where the condition holds.
    pub fn except_where(self, condition: Self) -> Self {
        condition.select_where(0.0, self)
    }
}

impl Emit for Symbol<'_> {
    fn emit(self, op: Primitive, rest: &[Self]) -> Self {
        use ElementwiseOp::*;
        let Primitive::Elementwise(op) = op else { unreachable!("only the elementwise methods are in scope") };
        // An op on two numbers would round them to float32, so those are worked out here.
        let folded = match (op, self.known(), rest.first().and_then(|other| other.known())) {
            (Neg, Some(x), _) => -x,
            (Log, Some(x), _) => x.ln(),
            (Log1p, Some(x), _) => x.ln_1p(),
            (Exp2, Some(x), _) => x.exp2(),
            (Add, Some(x), Some(y)) => x + y,
            (Sub, Some(x), Some(y)) => x - y,
            (Mul, Some(x), Some(y)) => x * y,
            (Div, Some(x), Some(y)) => x / y,
            (Mul | Div | Pow, _, Some(1.0)) => return self,
            (Mul, Some(1.0), _) => return rest[0],
            _ => return self.push(Term::Apply(op, [self].iter().chain(rest).map(|symbol| symbol.at).collect())),
        };
        self.accept(folded)
    }
}

impl Accepts<Self> for Symbol<'_> {
    fn accept(self, input: Self) -> Self {
        input
    }
}

impl Accepts<f64> for Symbol<'_> {
    fn accept(self, input: f64) -> Self {
        self.push(Term::Constant(Literal::Float(Float(input))))
    }
}

arithmetic!(Symbol);

/// What a derivative reads.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    Operand(usize),
    Result,
    /// That of the result.
    Gradient,
}

/// The gradient of one operand.
pub(super) enum Derivative {
    /// The operand decides only a comparison, or the like.
    Absent,
    Zero,
    /// It passes through an op with no rule.
    Refused(ElementwiseOp),
    /// Its operands come from these sources.
    Expression(Expression, Vec<Source>),
}

/// The gradient of a term so far.
#[derive(Clone, Copy)]
enum Sum<'e> {
    Absent,
    Zero,
    Refused(ElementwiseOp),
    Known(Symbol<'e>),
}

impl Sum<'_> {
    fn plus(self, other: Self) -> Self {
        match (self, other) {
            (Sum::Refused(op), _) | (_, Sum::Refused(op)) => Sum::Refused(op),
            (Sum::Known(a), Sum::Known(b)) => Sum::Known(a + b),
            (sum, Sum::Absent) | (sum @ Sum::Known(_), Sum::Zero) | (_, sum) => sum,
        }
    }
}

/// The type of each term; None for the value None.
fn types_of_terms(expression: &Expression, operands: &[Option<OperandType>]) -> Result<Vec<Option<OperandType>>> {
    let mut types: Vec<Option<OperandType>> = Vec::new();
    let number = |dtype| Some(OperandType { dtype, strength: Strength::Number });
    for term in expression.terms() {
        types.push(match term {
            Term::Operand(index) => operands[*index],
            Term::Constant(Literal::Bool(_)) => number(DType::Bool),
            Term::Constant(Literal::Int(_)) => number(DType::I64),
            Term::Constant(Literal::Float(_)) => number(DType::F64),
            Term::Constant(Literal::Complex(..)) => number(DType::C128),
            Term::Constant(_) => None,
            _ => {
                let given: Vec<_> = term.arguments().iter().map(|&at| types[at]).collect();
                let mut positions = 0..;
                let alone =
                    Expression::on_operands(given.len(), |_| term.with_arguments(|_| positions.next().unwrap_or(0)));
                let strength = given.iter().flatten().map(|ty| ty.strength).fold(Strength::ZeroDim, Ord::max);
                Some(OperandType { dtype: alone.program(&given)?.dtype, strength })
            }
        });
    }
    Ok(types)
}

/// The derivative for each of the operands, which have these types.
pub(super) fn differentiate(forward: &Expression, operands: &[Option<OperandType>]) -> Result<Vec<Derivative>> {
    let (types, root, expression) = (types_of_terms(forward, operands)?, forward.root(), RefCell::new(forward.clone()));
    let symbol = |at| Symbol { expression: &expression, at };
    let gradient = symbol(root).push(Term::Operand(operands.len()));
    let float_type = |at: usize| {
        let is_float =
            |ty: &OperandType| (ty.dtype.is_float() || ty.dtype.is_complex()) && ty.strength > Strength::Number;
        types[at].filter(is_float).map(|ty| ty.dtype)
    };
    let mut sums = vec![Sum::Absent; root + 1];
    sums[root] = Sum::Known(gradient);
    for (at, term) in forward.terms().iter().enumerate().rev() {
        let Some(dtype) = float_type(at) else { continue };
        for (position, &argument) in term.arguments().iter().enumerate() {
            let Some(argument_dtype) = float_type(argument) else { continue };
            let passed = match (sums[at], term) {
                (Sum::Known(gradient), Term::Apply(op, arguments)) => {
                    // Formulas compute in the result's precision. A constant stays a number, so that it can be folded.
                    let widened = |&at: &usize| {
                        let ty = types[at]?;
                        let wide = if ty.dtype.is_complex() { dtype.complex() } else { dtype.real() };
                        Some(if ty.dtype == wide && ty.strength > Strength::Number || symbol(at).known().is_some() {
                            symbol(at)
                        } else {
                            symbol(at).cast(wide)
                        })
                    };
                    let applied = Applied {
                        op: *op,
                        arguments: arguments.iter().map(widened).collect(),
                        is_number: arguments
                            .iter()
                            .map(|&at| types[at].is_none_or(|ty| ty.strength == Strength::Number))
                            .collect(),
                        as_given: arguments.iter().map(|&at| symbol(at)).collect(),
                        result: symbol(at),
                        is_complex: arguments.iter().any(|&at| types[at].is_some_and(|ty| ty.dtype.is_complex())),
                    };
                    match elementwise::pull(&applied, position, gradient) {
                        None => Sum::Refused(*op),
                        Some(zero) if zero.known() == Some(0.0) => Sum::Zero,
                        Some(gradient) if dtype == argument_dtype && !dtype.is_complex() => Sum::Known(gradient),
                        Some(gradient) => Sum::Known(gradient.cast(argument_dtype)),
                    }
                }
                (Sum::Known(_), Term::Update(_)) if position == 0 => Sum::Absent,
                (Sum::Known(gradient), _) => Sum::Known(gradient.cast(argument_dtype)),
                (other, _) => other,
            };
            sums[argument] = sums[argument].plus(passed);
        }
    }
    let expression = expression.borrow();
    let source = |at: usize| match expression.terms()[at] {
        Term::Operand(index) => Some(if index == operands.len() { Source::Gradient } else { Source::Operand(index) }),
        _ => (at == root).then_some(Source::Result),
    };
    let derivative = |index| {
        let at = forward.terms().iter().position(|term| *term == Term::Operand(index));
        match at.map_or(Sum::Absent, |at| sums[at]) {
            Sum::Absent => Derivative::Absent,
            Sum::Zero => Derivative::Zero,
            Sum::Refused(op) => Derivative::Refused(op),
            Sum::Known(sum) => {
                let (part, inputs) = expression.extract(sum.at, |at| source(at).is_some());
                Derivative::Expression(part, inputs.into_iter().filter_map(source).collect())
            }
        }
    };
    Ok((0..operands.len()).map(derivative).collect())
}
