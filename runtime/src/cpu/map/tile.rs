//! A `Map`'s program as calls to kernels, with a few reused buffers between them.

use bytemuck::{bytes_of, cast_slice};
use smallvec::SmallVec;
use unjit_graph::DType;
use unjit_kernels::scratch::Scratch;

use super::kernels::Kernel;
use super::lanes::{self, Lane};
use crate::Fault;
use crate::expr::{Action, Part, Program};

/// The most elements in a tile.
pub const TILE: usize = 1024;

/// The bytes from one buffer of `len` lanes to the next. The padding keeps them in different sets of the cache.
pub fn pitch(len: usize) -> usize {
    (len * size_of::<u64>()).next_multiple_of(64) + 320
}

/// One real number of each element of an operand.
pub struct Input {
    pub operand: usize,
    pub part: Part,
    pub dtype: DType,
    pub is_complex: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// The lane is in the first bytes.
    Constant(u64),
    Input(usize),
    Register(usize),
}

/// Where a value is.
#[derive(Clone, Copy)]
struct Slot {
    place: Place,
    lane: Lane,
    /// Bit `i` says that it depends on input `i`. If none of those varies within a tile, it takes one lane.
    inputs: u32,
}

struct TileOp {
    kernel: Kernel,
    arguments: SmallVec<[Slot; 3]>,
    /// A register.
    result: Slot,
}

pub struct TileProgram {
    inputs: Vec<Input>,
    /// The last one writes the result's elements.
    steps: Vec<TileOp>,
    registers: usize,
    cost: usize,
    reads_in_place: bool,
}

impl TileProgram {
    pub fn new(program: &Program) -> Self {
        let (mut inputs, mut steps) = (Vec::new(), Vec::new());
        let mut slots: Vec<Slot> = Vec::with_capacity(program.instructions.len());
        for instruction in &program.instructions {
            let (dtype, lane) = (instruction.dtype, Lane::of(instruction.dtype));
            let sources = instruction.action.arguments();
            let source_dtype = sources.last().map_or(dtype, |&at| program.instructions[at].dtype);
            let mut compute =
                |kernel| push_step(&mut steps, kernel, sources.iter().map(|&at| slots[at]).collect(), lane);
            slots.push(match instruction.action {
                Action::Load { operand, part } => {
                    inputs.push(Input { operand, part, dtype, is_complex: program.is_complex(operand) });
                    Slot { place: Place::Input(inputs.len() - 1), lane, inputs: 1 << (inputs.len() - 1) }
                }
                Action::Int(value) if lane == Lane::I64 => constant(bytes_of(&value), lane),
                Action::Int(value) => constant(bytes_of(&(value as f32)), lane),
                Action::Float(value) if lane == Lane::F64 => constant(bytes_of(&value.0), lane),
                Action::Float(value) => constant(bytes_of(&(value.0 as f32)), lane),
                Action::Convert(at)
                    if slots[at].lane == lane && (dtype == lane.dtype() || source_dtype == DType::Bool) =>
                {
                    slots[at]
                }
                Action::Convert(at) => compute(Kernel::Loop(lanes::convert(slots[at].lane, dtype))),
                Action::Apply(op, _) => compute(Kernel::of(op, source_dtype)),
                Action::Fail(_, fault) => compute(Kernel::Fail(fault)),
            });
        }
        let results: SmallVec<[Slot; 3]> = program.results.iter().map(|&at| slots[at]).collect();
        let is_last = steps.len().checked_sub(1).is_some_and(|last| results[0].place == Place::Register(last));
        if !is_last || program.dtype != results[0].lane.dtype() {
            push_step(&mut steps, Kernel::Loop(lanes::store(program.dtype)), results, Lane::F32);
        }
        TileProgram {
            registers: share_registers(&mut steps),
            cost: steps.iter().map(|step| step.kernel.cost()).sum(),
            reads_in_place: inputs
                .iter()
                .all(|input| !input.is_complex && Lane::of(input.dtype).dtype() == input.dtype),
            inputs,
            steps,
        }
    }

    /// What [`run`](Self::run) reads, in its order. An operand that the result does not depend on is not there.
    pub fn inputs(&self) -> &[Input] {
        &self.inputs
    }

    /// The time of one element, roughly, in additions.
    pub fn cost(&self) -> usize {
        self.cost
    }

    /// Whether the elements of a dense operand are already its lanes.
    pub fn reads_in_place(&self) -> bool {
        self.reads_in_place
    }

    /// Computes `len` elements, which should be at most [`TILE`]. Each input holds that many lanes, or one for all.
    #[inline]
    pub fn run(&self, inputs: &[&[u8]], len: usize, out: &mut [u8]) -> Result<(), Fault> {
        /// Few enough bytes to clear them in less time than it takes to borrow some.
        #[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
        #[repr(C, align(64))]
        struct Small([u8; 256]);

        let tight = len * size_of::<u64>();
        if self.registers * tight <= size_of::<Small>() {
            return self.run_in(inputs, len, out, &mut Small([0; 256]).0, tight);
        }
        self.run_in(inputs, len, out, &mut Scratch::new(self.registers * pitch(len)), pitch(len))
    }

    fn run_in(
        &self,
        inputs: &[&[u8]],
        len: usize,
        out: &mut [u8],
        registers: &mut [u8],
        pitch: usize,
    ) -> Result<(), Fault> {
        let is_varying =
            |(index, input): (usize, &Input)| u32::from(inputs[index].len() > Lane::of(input.dtype).width()) << index;
        let varying: u32 = self.inputs.iter().enumerate().map(is_varying).sum();
        let bytes = |slot: &Slot| slot.lane.width() * if slot.inputs & varying == 0 { 1 } else { len };
        for (index, step) in self.steps.iter().enumerate() {
            let (before, target, after): (&[u8], _, &[u8]) = match step.result.place {
                Place::Register(register) if index + 1 < self.steps.len() => {
                    let (before, rest) = registers.split_at_mut(register * pitch);
                    let (target, after) = rest.split_at_mut(pitch);
                    (before, &mut target[..bytes(&step.result)], after)
                }
                _ => (registers, &mut *out, &[]),
            };
            let mut arguments: lanes::Arguments = [&[]; 3];
            for (argument, slot) in arguments.iter_mut().zip(&step.arguments) {
                *argument = match &slot.place {
                    Place::Constant(bits) => &bytes_of(bits)[..slot.lane.width()],
                    Place::Input(index) => inputs[*index],
                    Place::Register(register) => match (register * pitch).checked_sub(before.len() + pitch) {
                        Some(start) => &after[start..][..bytes(slot)],
                        None => &before[register * pitch..][..bytes(slot)],
                    },
                };
            }
            if let Kernel::Fail(fault) = step.kernel
                && cast_slice::<_, f32>(arguments[0]).contains(&1.0)
            {
                return Err(fault);
            }
            step.kernel.run(arguments, target);
        }
        Ok(())
    }
}

fn constant(bytes: &[u8], lane: Lane) -> Slot {
    let mut padded = [0; 8];
    padded[..bytes.len()].copy_from_slice(bytes);
    Slot { place: Place::Constant(u64::from_ne_bytes(padded)), lane, inputs: 0 }
}

/// For now each step has the register with its own number.
fn push_step(steps: &mut Vec<TileOp>, kernel: Kernel, arguments: SmallVec<[Slot; 3]>, lane: Lane) -> Slot {
    let inputs = arguments.iter().fold(0, |inputs, argument| inputs | argument.inputs);
    let result = Slot { place: Place::Register(steps.len()), lane, inputs };
    steps.push(TileOp { kernel, arguments, result });
    result
}

/// Reuses each register after its last read, but never for the step that reads it. Returns how many there are.
fn share_registers(steps: &mut [TileOp]) -> usize {
    let mut last_read: Vec<usize> = (0..steps.len()).collect();
    for (index, step) in steps.iter().enumerate() {
        for argument in &step.arguments {
            if let Place::Register(writer) = argument.place {
                last_read[writer] = index;
            }
        }
    }
    let (mut assigned, mut busy_until) = (Vec::new(), Vec::<usize>::new());
    let last = steps.len() - 1;
    for (index, step) in steps.iter_mut().enumerate() {
        for argument in &mut step.arguments {
            if let Place::Register(writer) = &mut argument.place {
                *writer = assigned[*writer];
            }
        }
        if index < last {
            let register = busy_until.iter().position(|&until| until < index).unwrap_or(busy_until.len());
            busy_until.resize(busy_until.len().max(register + 1), 0);
            busy_until[register] = last_read[index];
            assigned.push(register);
            step.result.place = Place::Register(register);
        }
    }
    busy_until.len()
}
