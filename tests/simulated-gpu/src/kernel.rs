//! A kernel, decoded into steps that each act on a column of registers: one value for each thread of the block.

use std::cell::Cell;
use std::ops::Range;

use crate::ptx::Space;

/// The number of a column. A value narrower than 64 bits may have anything in its upper bits.
pub type Register = usize;
pub type Column = [Cell<u64>];
/// The active threads, as ranges.
pub type Runs = [Range<usize>];
/// Fills a column from three others.
pub type Operation = Box<dyn Fn(&Column, [&Column; 3], &Runs) + Send>;

pub struct Kernel {
    pub name: String,
    pub steps: Vec<Step>,
    /// Where each step came from in the PTX.
    pub lines: Vec<usize>,
    /// The step that each label stands before.
    pub labels: Vec<usize>,
    pub registers: usize,
    pub presets: Vec<(Preset, Register)>,
    /// Where each parameter lies among the arguments' bytes.
    pub parameters: Vec<Range<usize>>,
    pub shared: Vec<SharedVariable>,
    /// The bytes of local memory that a thread has.
    pub frame: usize,
    pub max_threads: Option<usize>,
}

pub struct SharedVariable {
    pub align: usize,
    /// None if the launch gives it.
    pub size: Option<usize>,
}

/// What a register holds that no step writes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Preset {
    Constant(u64),
    Thread(usize),
    Block(usize),
    BlockSize(usize),
    GridSize(usize),
    Lane,
}

pub enum Step {
    Compute {
        operation: Operation,
        target: Register,
        sources: [Register; 3],
    },
    Load {
        access: Access,
        target: Register,
        signed: bool,
    },
    Store {
        access: Access,
        source: Register,
    },
    Atomic {
        access: Access,
        target: Register,
        sources: [Register; 2],
        update: Update,
    },
    /// Taken by the threads whose predicate has this value, or by all.
    Branch {
        condition: Option<(Register, bool)>,
        label: usize,
    },
    Barrier(Option<Poll>),
    Warp {
        members: Register,
        exchange: Exchange,
    },
    Exit,
    Trap,
    FailAssertion,
}

/// From the value in memory and two operands to the new value.
pub type Update = Box<dyn Fn(u64, u64, u64) -> u64 + Send>;

#[derive(Clone, Copy)]
pub struct Access {
    pub space: Space,
    pub base: Register,
    /// Whether `base` is a constant.
    pub is_fixed: bool,
    /// Blocks may pass values to each other this way, so it is not watched for races.
    pub is_volatile: bool,
    pub offset: u64,
    pub size: usize,
    /// More than `size` for the first element of a vector.
    pub align: usize,
}

#[derive(Clone, Copy)]
pub struct Poll {
    pub tally: Tally,
    pub target: Register,
    pub predicate: Register,
}

#[derive(Clone, Copy)]
pub enum Tally {
    All,
    Any,
    Count,
    Ballot,
}

pub enum Exchange {
    Nothing,
    Vote(Poll),
    Shuffle { mode: Shuffle, target: Register, in_range: Register, value: Register, lane: Register, clamp: Register },
}

#[derive(Clone, Copy)]
pub enum Shuffle {
    Up,
    Down,
    Butterfly,
    Index,
}
