//! A `Map` once its operands' dtypes are known: straight-line code on real scalars, for any device.

use indexmap::IndexSet;
use smallvec::SmallVec;
use unjit_graph::ops::ElementwiseOp;
use unjit_graph::{DType, Float};

use super::rules::OperandType;
use crate::Fault;

/// Which real number of an element: a real element has only the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    Real,
    Imaginary,
}

/// Arguments are the positions of earlier instructions.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    Load {
        operand: usize,
        part: Part,
    },
    /// A bool or an integer.
    Int(i64),
    Float(Float),
    /// As `Tensor.to` converts: this is where narrow integers wrap and narrow floats round.
    Convert(usize),
    /// One of the ops that the formulas are made of. Arithmetic is on int64, float32 or float64, logic is on bool, and
    /// `Where` and `NextAfter` are on any dtype. The arguments have one dtype, but for the condition of `Where`.
    Apply(ElementwiseOp, SmallVec<[usize; 3]>),
    /// Fails the whole `Map` if the argument is true for any element.
    Fail(usize, Fault),
}

impl Action {
    pub fn arguments(&self) -> &[usize] {
        match self {
            Action::Load { .. } | Action::Int(_) | Action::Float(_) => &[],
            Action::Convert(argument) | Action::Fail(argument, _) => std::slice::from_ref(argument),
            Action::Apply(_, arguments) => arguments,
        }
    }

    fn arguments_mut(&mut self) -> &mut [usize] {
        match self {
            Action::Load { .. } | Action::Int(_) | Action::Float(_) => &mut [],
            Action::Convert(argument) | Action::Fail(argument, _) => std::slice::from_mut(argument),
            Action::Apply(_, arguments) => arguments,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Instruction {
    /// The type of the value that it yields. It is never complex: a complex number is two values.
    pub dtype: DType,
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Program {
    /// None for an operand that is None.
    pub operands: Vec<Option<OperandType>>,
    pub instructions: Vec<Instruction>,
    /// The result's dtype.
    pub dtype: DType,
    /// The instructions that yield the result's parts: two if it is complex.
    pub results: SmallVec<[usize; 2]>,
}

impl Program {
    /// Keeps only what the results and the checks need.
    pub(super) fn new(
        operands: &[Option<OperandType>],
        all: IndexSet<Instruction>,
        dtype: DType,
        mut results: SmallVec<[usize; 2]>,
    ) -> Self {
        let mut needed: Vec<bool> = all.iter().map(|step| matches!(step.action, Action::Fail(..))).collect();
        results.iter().for_each(|&at| needed[at] = true);
        for (at, instruction) in all.iter().enumerate().rev() {
            if needed[at] {
                instruction.action.arguments().iter().for_each(|&argument| needed[argument] = true);
            }
        }
        let (mut instructions, mut positions) = (Vec::new(), vec![0; all.len()]);
        for (at, mut instruction) in all.into_iter().enumerate().filter(|(at, _)| needed[*at]) {
            instruction.action.arguments_mut().iter_mut().for_each(|argument| *argument = positions[*argument]);
            positions[at] = instructions.len();
            instructions.push(instruction);
        }
        results.iter_mut().for_each(|at| *at = positions[*at]);
        Program { operands: operands.to_vec(), instructions, dtype, results }
    }

    pub fn may_fail(&self) -> bool {
        self.instructions.iter().any(|instruction| matches!(instruction.action, Action::Fail(..)))
    }

    pub fn is_complex(&self, operand: usize) -> bool {
        self.operands[operand].is_some_and(|ty| ty.dtype.is_complex())
    }
}
