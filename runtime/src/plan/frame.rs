//! A call's registers, and the instructions that only work on the numbers in them.

use super::{Instruction, Source};
use crate::Value;
use crate::ops::scalar::{Real, quickly};

pub(super) struct Frame<'a> {
    pub constants: &'a [Value],
    pub registers: &'a mut [Value],
}

impl Frame<'_> {
    #[inline(always)]
    pub fn get(&self, operand: Source) -> &Value {
        match operand {
            Source::Register(index) => &self.registers[index as usize],
            Source::Constant(index) => &self.constants[index as usize],
        }
    }

    /// Skips the call to `drop` for a register that holds nothing.
    #[inline(always)]
    pub fn set(&mut self, register: usize, value: Value) {
        match &mut self.registers[register] {
            slot @ Value::None => std::mem::forget(std::mem::replace(slot, value)),
            slot => *slot = value,
        }
    }

    /// Stores only the number where it can. Reading a whole value that was just written in parts would stall.
    #[inline(always)]
    fn set_real(&mut self, register: usize, number: Real) {
        match (&mut self.registers[register], number) {
            (Value::Int(slot), Real::Int(number)) => *slot = number,
            (Value::Bool(slot), Real::Bool(number)) => *slot = number,
            (Value::Float(slot), Real::Float(number)) => *slot = number,
            (slot, _) => replace(slot, number),
        }
    }

    #[inline(always)]
    fn shift(&mut self, from: usize, to: usize) {
        match self.registers[from] {
            Value::Int(number) => self.set_real(to, Real::Int(number)),
            Value::Float(number) => self.set_real(to, Real::Float(number)),
            Value::Bool(number) => self.set_real(to, Real::Bool(number)),
            _ => self.move_whole(from, to),
        }
    }

    #[inline(never)]
    fn move_whole(&mut self, from: usize, to: usize) {
        let value = std::mem::take(&mut self.registers[from]);
        self.set(to, value);
    }

    /// Real numbers stay, since they hold no memory and the next one to come is stored faster over them.
    #[inline(always)]
    pub fn clear(&mut self, registers: &[usize]) {
        for &register in registers {
            let slot = &mut self.registers[register];
            if !matches!(slot, Value::None | Value::Bool(_) | Value::Int(_) | Value::Float(_)) {
                *slot = Value::None;
            }
        }
    }

    /// Runs from `next` up to an instruction that needs more than registers, or until `rounds` of loops are used up.
    /// It is a function of its own so that its few variables stay in the processor's registers.
    #[inline(never)]
    pub fn run_plain(&mut self, code: &[Instruction], mut next: usize, mut rounds: u32) -> (usize, u32) {
        let mut frame = Frame { constants: self.constants, registers: self.registers };
        while let Some(instruction) = code.get(next) {
            match *instruction {
                Instruction::Scalar { op, inputs: [a, b], to, is_test, .. } => {
                    match (quickly(op, frame.get(a), frame.get(b)), code.get(next + 1)) {
                        (Some(Real::Bool(holds)), Some(&Instruction::JumpUnless { target, .. })) if is_test => {
                            next = branch(holds, next + 2, target);
                            continue;
                        }
                        (Some(result), _) => frame.set_real(to, result),
                        (None, _) => break,
                    }
                }
                Instruction::Copy { from, to } => {
                    let Some(number) = Real::of(frame.get(from)) else { break };
                    frame.set_real(to, number);
                }
                Instruction::Move { from, to } => frame.shift(from, to),
                Instruction::Clear(ref registers) => frame.clear(registers),
                Instruction::Jump(target) => {
                    next = target;
                    continue;
                }
                Instruction::JumpUnless { condition, target } => {
                    let Some(holds) = truth(frame.get(condition)) else { break };
                    next = branch(holds, next + 1, target);
                    continue;
                }
                Instruction::NextRound { index, condition, ref carried, body } => {
                    let (Some(mut goes_on), 1..) = (truth(&frame.registers[condition]), rounds) else { break };
                    if let Some((index, trips)) = index {
                        let (&Value::Int(last), &Value::Int(trips)) = (&frame.registers[index], frame.get(trips))
                        else {
                            break;
                        };
                        frame.set_real(index, Real::Int(last + 1));
                        goes_on &= last + 1 < trips;
                    }
                    if goes_on {
                        carried.iter().for_each(|&[from, to]| frame.shift(from, to));
                        (next, rounds) = (body, rounds - 1);
                        continue;
                    }
                }
                Instruction::Run(_) | Instruction::State { .. } => break,
            }
            next += 1;
        }
        (next, rounds)
    }
}

#[inline(always)]
fn truth(value: &Value) -> Option<bool> {
    match *value {
        Value::Bool(value) => Some(value),
        Value::Int(value) => Some(value != 0),
        _ => None,
    }
}

/// A real jump, which the processor predicts. A conditional move would make the next instruction wait for the test.
#[inline(always)]
fn branch(holds: bool, yes: usize, no: usize) -> usize {
    if holds {
        return yes;
    }
    std::hint::cold_path();
    no
}

#[cold]
fn replace(slot: &mut Value, number: Real) {
    *slot = number.into();
}
