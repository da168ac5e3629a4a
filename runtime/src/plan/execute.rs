//! The interpreter's loop.

use std::time::Instant;

use smallvec::SmallVec;

use super::{Instruction, Operand, Plan, Profile, Step, evaluate};
use crate::ir::Op;
use crate::model::Cells;
use crate::ops::scalar::on_ints;
use crate::{Context, Error, Result, Value};

/// How many steps, or rounds of a loop, pass between looks at the call's limits.
const STEPS_PER_POLL: u32 = 16;
const ROUNDS_PER_STEP: u32 = 64;

struct Frame<'a> {
    constants: &'a [Value],
    registers: Vec<Value>,
}

impl Frame<'_> {
    #[inline(always)]
    fn get(&self, operand: Operand) -> &Value {
        match operand {
            Operand::Register(index) => &self.registers[index as usize],
            Operand::Constant(index) => &self.constants[index as usize],
        }
    }

    /// Skips the call to `drop` for the numbers that scalar loops are made of.
    #[inline(always)]
    fn set(&mut self, register: usize, value: Value) {
        let old = std::mem::replace(&mut self.registers[register], value);
        if matches!(old, Value::None | Value::Int(_) | Value::Bool(_) | Value::Float(_)) {
            std::mem::forget(old);
        }
    }

    #[inline(always)]
    fn clear(&mut self, registers: &[usize]) {
        registers.iter().for_each(|&register| self.set(register, Value::None));
    }
}

impl Plan {
    /// `state` holds the instance's cells, in the order of [`Cells::slot`].
    pub fn run(
        &self,
        cx: &Context,
        cells: &Cells,
        state: &[Value],
        mut arguments: Vec<Value>,
        mut profile: Option<&mut Profile>,
    ) -> Result<Value> {
        arguments.resize(self.register_count, Value::None);
        let mut frame = Frame { constants: &self.constants, registers: arguments };
        let (mut next, mut work) = (0, 0);
        while let Some(instruction) = self.code.get(next) {
            next += 1;
            match instruction {
                Instruction::Ints(op, step) => {
                    if let (&Value::Int(a), &Value::Int(b)) = (frame.get(step.inputs[0]), frame.get(step.inputs[1]))
                        && let Some(result) = on_ints(*op, a, b)
                    {
                        frame.set(step.outputs[0], result);
                        frame.clear(&step.dead);
                    } else {
                        self.step(cx, cells, step, &mut frame, None)?;
                    }
                    continue;
                }
                Instruction::Run(step) => {
                    self.step(cx, cells, step, &mut frame, profile.as_deref_mut())?;
                    work += ROUNDS_PER_STEP;
                }
                &Instruction::State { cell, to } => {
                    let value = cells.slot(cell).and_then(|slot| state.get(slot));
                    frame.set(to, value.ok_or_else(|| invalid!("the state belongs to another model"))?.clone());
                }
                &Instruction::Copy { from, to } => frame.set(to, frame.get(from).clone()),
                &Instruction::Move { from, to } => {
                    let value = std::mem::take(&mut frame.registers[from]);
                    frame.set(to, value);
                }
                Instruction::Clear(registers) => frame.clear(registers),
                &Instruction::Jump(target) => next = target,
                &Instruction::JumpUnless { condition, target } => {
                    next = if frame.get(condition).get()? { next } else { target };
                }
                &Instruction::NextRound { index, trips, condition, exit } => {
                    let round = frame.registers[index].get::<i64>()? + 1;
                    let goes_on = frame.registers[condition].get()? && round < frame.get(trips).get()?;
                    frame.set(index, Value::Int(round));
                    next = if goes_on { next } else { exit };
                    work += 1;
                }
            }
            if work >= STEPS_PER_POLL * ROUNDS_PER_STEP {
                work = 0;
                cx.poll()?;
            }
        }
        Ok(std::mem::take(&mut frame.registers[self.result]))
    }

    #[inline(never)]
    fn step(
        &self,
        cx: &Context,
        cells: &Cells,
        step: &Step,
        frame: &mut Frame,
        profile: Option<&mut Profile>,
    ) -> Result<()> {
        let inputs: SmallVec<[&Value; 16]> = step.inputs.iter().map(|&input| frame.get(input)).collect();
        let blame = |error| self.blame(error, cells, step, &inputs);
        if let Op::Unpack = step.op {
            let items = unpack(inputs[0], step.outputs.len()).map_err(blame)?;
            drop(inputs);
            step.outputs.iter().zip(items).for_each(|(&register, item)| frame.set(register, item));
        } else {
            let start = profile.is_some().then(Instant::now);
            let result = evaluate(cx, &cells.program.classes, &step.op, &inputs).map_err(blame)?;
            if let Some((profile, start)) = profile.zip(start) {
                profile.record(step, start.elapsed(), cx.take_flops(), &inputs, &result, || {
                    (self.sites.module(cells, step.site), self.sites.places(cells, step.site).into_iter().next())
                });
            }
            drop(inputs);
            if let Some(&register) = step.outputs.first() {
                frame.set(register, result);
            }
        }
        frame.clear(&step.dead);
        Ok(())
    }

    #[cold]
    fn blame(&self, error: Error, cells: &Cells, step: &Step, inputs: &[&Value]) -> Error {
        let arguments = (error.kind() != crate::ErrorKind::Raised).then(|| {
            let shown: Vec<_> = inputs.iter().map(|value| format!("{value:?}")).collect();
            format!("{}({})", step.op, shown.join(", "))
        });
        error.at(|| self.sites.describe(cells, step.site, arguments))
    }
}

fn unpack(value: &Value, count: usize) -> Result<SmallVec<[Value; 4]>> {
    let items = value.with_items(|items| items.iter().cloned().collect::<SmallVec<_>>());
    let items = items.ok_or_else(|| value.is_not("a tuple or a list"))?;
    ensure!(items.len() == count, "expected {count} values to unpack, not {}", items.len());
    Ok(items)
}
