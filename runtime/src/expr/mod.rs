//! The language of elementwise ops.
//!
//! An [`Expression`] is a graph of such ops with no dtypes. For each combination of dtypes that it meets, it is typed into
//! a [`Program`] on real scalars, which a back end compiles. So fusing needs to know nothing about the operands.

mod complex;
mod expression;
mod formula;
mod operand;
mod program;
mod real;
mod rules;
mod shape;
mod typing;

pub use expression::{Expression, MAX_OPERANDS, MAX_TERMS, OperandSet, Term};
pub use operand::Operand;
pub use program::{Action, Instruction, Part, Program};
pub use rules::{OperandType, Strength, result_type};
pub use shape::{Shape, broadcast_stride, sizes_of};
