//! A flat list of instructions over registers, and the loop that runs it.

mod evaluate;
mod execute;
mod lower;
mod profile;

pub(crate) use evaluate::{evaluate, updated};
pub use profile::{Profile, StepProfile};
use unjit_graph::ops::ScalarOp;
use unjit_graph::{CellId, SourceId};

use crate::Value;
use crate::ir::Op;
use crate::model::Sites;

type Register = usize;

#[derive(Clone, Copy, PartialEq)]
enum Operand {
    Register(u32),
    Constant(u32),
}

struct Step {
    op: Op,
    inputs: Box<[Operand]>,
    outputs: Box<[Register]>,
    /// The registers that nothing reads after this step. Emptying them returns their buffers to the allocator.
    dead: Box<[Register]>,
    site: SourceId,
}

enum Instruction {
    Run(Step),
    /// A step on two values that needs no dispatch if both turn out to be ints.
    Ints(ScalarOp, Step),
    State {
        cell: CellId,
        to: Register,
    },
    Copy {
        from: Operand,
        to: Register,
    },
    Move {
        from: Register,
        to: Register,
    },
    Clear(Box<[Register]>),
    Jump(usize),
    JumpUnless {
        condition: Operand,
        target: usize,
    },
    /// Leaves the loop, or counts one more round in `index`, which starts at -1.
    NextRound {
        index: Register,
        trips: Operand,
        condition: Register,
        exit: usize,
    },
}

/// One method, ready to run. Its arguments arrive in its first registers.
pub(crate) struct Plan {
    code: Vec<Instruction>,
    constants: Vec<Value>,
    register_count: usize,
    result: Register,
    sites: Sites,
    /// Whether results may have other strides than PyTorch's.
    pub changes_layout: bool,
}
