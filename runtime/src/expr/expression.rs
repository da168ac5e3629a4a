//! What a `Map` computes, before any dtype is known.

use std::fmt;

use smallvec::SmallVec;
use unjit_graph::ops::ElementwiseOp;
use unjit_graph::{DType, Literal};

use crate::expr::{OperandType, Program, Strength};

/// An expression reads at most this many operands, so that a set of them fits in an [`OperandSet`].
pub const MAX_OPERANDS: usize = 16;

/// So that a set of terms fits in a `u64`.
pub const MAX_TERMS: usize = 64;

/// Bit `i` stands for operand `i`.
pub type OperandSet = u16;

/// A node of an [`Expression`]. It names its arguments by their positions, which come before its own.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Term {
    Operand(usize),
    /// A number, or None.
    Constant(Literal),
    Apply(ElementwiseOp, SmallVec<[usize; 3]>),
    Cast(usize, DType),
    /// `[old, new]`: what an in-place operator leaves in `old`. `new` must have its sizes, and a dtype that fits.
    Update([usize; 2]),
}

impl Term {
    pub fn arguments(&self) -> &[usize] {
        match self {
            Term::Operand(_) | Term::Constant(_) => &[],
            Term::Apply(_, arguments) => arguments,
            Term::Cast(argument, _) => std::slice::from_ref(argument),
            Term::Update(arguments) => arguments,
        }
    }

    /// The same term, with each argument renumbered.
    pub fn with_arguments(&self, mut renumber: impl FnMut(usize) -> usize) -> Term {
        match self {
            Term::Operand(_) | Term::Constant(_) => self.clone(),
            Term::Apply(op, arguments) => Term::Apply(*op, arguments.iter().map(|&at| renumber(at)).collect()),
            Term::Cast(argument, dtype) => Term::Cast(renumber(*argument), *dtype),
            Term::Update(arguments) => Term::Update(arguments.map(renumber)),
        }
    }
}

/// A graph of elementwise ops. Its last term is the result, and no term is there twice.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Expression {
    terms: Vec<Term>,
}

impl Expression {
    /// The term that `make` builds on the first `count` operands.
    pub fn on_operands(count: usize, make: impl FnOnce(SmallVec<[usize; 3]>) -> Term) -> Self {
        let mut terms: Vec<Term> = (0..count).map(Term::Operand).collect();
        terms.push(make((0..count).collect()));
        Expression { terms }
    }

    /// One op, whose arguments are the operands.
    pub fn single(op: ElementwiseOp) -> Self {
        Self::on_operands(op.signature().parameters.len(), |arguments| Term::Apply(op, arguments))
    }

    pub fn terms(&self) -> &[Term] {
        &self.terms
    }

    /// The position of the result.
    pub fn root(&self) -> usize {
        self.terms.len() - 1
    }

    /// Adds a term unless it is there, and returns its position.
    pub fn push(&mut self, term: Term) -> usize {
        self.terms.iter().position(|known| *known == term).unwrap_or_else(|| {
            self.terms.push(term);
            self.root()
        })
    }

    /// Adds the terms of `other`, with `operands[i]` as the position of its operand `i`. Returns where its result is.
    pub fn append(&mut self, other: &Expression, operands: &[usize]) -> usize {
        let mut positions: Vec<usize> = Vec::with_capacity(other.terms.len());
        for term in &other.terms {
            positions.push(match term {
                Term::Operand(index) => operands[*index],
                _ => self.push(term.with_arguments(|at| positions[at])),
            });
        }
        positions[other.root()]
    }

    /// The part that computes `root` from the terms for which `is_input` holds, which must cover the operands it reaches.
    /// Also returns those terms, in the order of the new operands.
    pub fn extract(&self, root: usize, is_input: impl Fn(usize) -> bool) -> (Expression, Vec<usize>) {
        let mut needed = vec![false; root + 1];
        needed[root] = true;
        for at in (0..=root).rev() {
            if needed[at] && !is_input(at) {
                self.terms[at].arguments().iter().for_each(|&argument| needed[argument] = true);
            }
        }
        let (mut part, mut inputs, mut positions) = (Expression::default(), Vec::new(), vec![0; root + 1]);
        for at in (0..=root).filter(|&at| needed[at]) {
            positions[at] = if is_input(at) {
                inputs.push(at);
                part.push(Term::Operand(inputs.len() - 1))
            } else {
                part.push(self.terms[at].with_arguments(|argument| positions[argument]))
            };
        }
        (part, inputs)
    }

    /// The program for operands of these types; None stands for the value None.
    pub fn program(&self, operands: &[Option<OperandType>]) -> crate::Result<Program> {
        super::typing::compile(self, operands)
    }

    /// The program for this many float32 tensors, if it gives float32 and cannot fail. Another kernel can then run it.
    pub fn float32_program(&self, operands: usize) -> Option<Program> {
        let float = Some(OperandType { dtype: DType::F32, strength: Strength::Tensor });
        let program = self.program(&vec![float; operands]).ok()?;
        (program.dtype == DType::F32 && !program.may_fail()).then_some(program)
    }

    /// For each term, the operands that it depends on.
    pub fn supports(&self) -> Vec<OperandSet> {
        let mut supports: Vec<OperandSet> = Vec::with_capacity(self.terms.len());
        for term in &self.terms {
            let own = if let Term::Operand(index) = term { 1 << index } else { 0 };
            supports.push(term.arguments().iter().fold(own, |set, &at| set | supports[at]));
        }
        supports
    }

    /// Writes the term at `at` as nested calls. One that has been written before is named by its position.
    fn write(&self, f: &mut fmt::Formatter<'_>, at: usize, written: &mut [bool]) -> fmt::Result {
        let name = match &self.terms[at] {
            Term::Operand(index) => return write!(f, "${index}"),
            Term::Constant(literal) => return write!(f, "{literal}"),
            _ if written[at] => return write!(f, "#{at}"),
            Term::Apply(op, _) => op.signature().name,
            Term::Cast(_, dtype) => dtype.name(),
            Term::Update(_) => "update",
        };
        written[at] = true;
        if self.terms.iter().flat_map(Term::arguments).filter(|&&argument| argument == at).count() > 1 {
            write!(f, "#{at}=")?;
        }
        write!(f, "{name}(")?;
        for (index, &argument) in self.terms[at].arguments().iter().enumerate() {
            f.write_str(if index == 0 { "" } else { ", " })?;
            self.write(f, argument, written)?;
        }
        f.write_str(")")
    }
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(f, self.root(), &mut vec![false; self.terms.len()])
    }
}
