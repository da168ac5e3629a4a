//! A flat list of instructions over registers, and the loop that runs it.

mod execute;
mod frame;
mod listing;
mod lower;
mod profile;

pub use profile::{Profile, StepProfile};
use unjit_graph::ops::ScalarOp;
use unjit_graph::{CellId, SourceId};

use crate::Value;
use crate::ir::{Op, Sites};
use crate::ops::Fact;

type Register = usize;

/// Where an instruction reads a value.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    Register(u32),
    Constant(u32),
}

struct Step {
    op: Op,
    inputs: Box<[Source]>,
    outputs: Box<[Register]>,
    /// The registers that nothing reads after this step. Emptying them returns their buffers to the allocator.
    dead: Box<[Register]>,
    site: SourceId,
    /// What the passes took for true of each input and then of each output. Only debug builds keep it, to check it.
    facts: Box<[Fact]>,
}

#[repr(u8)]
enum Instruction {
    Run(Box<Step>),
    /// A step on one or two values that needs no dispatch if they turn out to be real numbers.
    Scalar {
        op: ScalarOp,
        inputs: [Source; 2],
        to: Register,
        /// Whether only the jump that follows reads the result, which then need not be stored.
        is_test: bool,
        step: Box<Step>,
    },
    State {
        cell: CellId,
        to: Register,
    },
    Copy {
        from: Source,
        to: Register,
    },
    Move {
        from: Register,
        to: Register,
    },
    Clear(Box<[Register]>),
    Jump(usize),
    JumpUnless {
        condition: Source,
        target: usize,
    },
    /// Stands after a loop's body. Goes back to it, and counts one more round in `index`, which starts at -1.
    NextRound {
        /// With the trip count. A `while` loop has neither.
        index: Option<(Register, Source)>,
        condition: Register,
        /// The registers that the carried values wait in, and those that the body reads them from, where they differ.
        carried: Box<[[Register; 2]]>,
        body: usize,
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
    /// Whether its steps are recorded, for gradients.
    pub is_taped: bool,
}
