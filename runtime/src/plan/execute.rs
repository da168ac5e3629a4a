//! The interpreter's loop.

use std::time::Instant;

use smallvec::SmallVec;

use super::frame::Frame;
use super::{Instruction, Plan, Profile, Step};
use crate::grad::Tape;
use crate::ir::{Cells, Op, evaluate};
use crate::{Context, Error, Result, Value};

/// How many rounds of a loop pass between looks at the call's limits.
const ROUNDS_PER_POLL: u32 = 1024;
/// A step with no more inputs gathers them on the stack.
const FEW_INPUTS: usize = 12;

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
        let mut frame = Frame { constants: &self.constants, registers: &mut arguments };
        let tape = self.is_taped.then(|| Tape::new(cx, Some((cells, &self.sites))));
        let (mut next, mut rounds) = (0, ROUNDS_PER_POLL);
        loop {
            if !matches!(self.code.get(next), Some(Instruction::Run(_))) {
                (next, rounds) = frame.run_plain(&self.code, next, rounds);
            }
            let Some(instruction) = self.code.get(next) else { break };
            match *instruction {
                Instruction::Run(ref step) | Instruction::Scalar { ref step, .. } => {
                    self.step(cx, cells, tape.as_ref(), step, &mut frame, profile.as_deref_mut())?;
                    cx.poll()?;
                    next += 1;
                }
                Instruction::State { cell, to } => {
                    let value = cells.slot(cell).and_then(|slot| state.get(slot));
                    frame.set(to, value.ok_or_else(|| invalid!("the state belongs to another model"))?.clone());
                    next += 1;
                }
                Instruction::Copy { from, to } => {
                    frame.set(to, frame.get(from).clone());
                    next += 1;
                }
                Instruction::NextRound { .. } if rounds == 0 => {}
                _ => bail!("a branch or a loop has a condition that is no bool, or a count that is no int"),
            }
            if rounds == 0 {
                rounds = ROUNDS_PER_POLL;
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
        tape: Option<&Tape>,
        step: &Step,
        frame: &mut Frame,
        profile: Option<&mut Profile>,
    ) -> Result<()> {
        let (mut few, many);
        let inputs: &[&Value] = if step.inputs.len() <= FEW_INPUTS {
            few = [&Value::None; FEW_INPUTS];
            few.iter_mut().zip(&step.inputs).for_each(|(slot, &input)| *slot = frame.get(input));
            &few[..step.inputs.len()]
        } else {
            many = step.inputs.iter().map(|&input| frame.get(input)).collect::<Vec<_>>();
            &many
        };
        let blame = |error| self.blame(error, cells, step, inputs);
        if let Op::Unpack = step.op {
            let items = unpack(inputs[0], step.outputs.len()).map_err(blame)?;
            step.check_facts(inputs, &items);
            step.outputs.iter().zip(items).for_each(|(&register, item)| frame.set(register, item));
        } else {
            let start = profile.is_some().then(Instant::now);
            let result = match tape {
                None => evaluate(cx, &cells.program.classes, &step.op, inputs),
                Some(tape) => tape.run_step(step.site, &step.op, inputs),
            };
            let result = result.map_err(blame)?;
            step.check_facts(inputs, std::slice::from_ref(&result));
            if let Some((profile, start)) = profile.zip(start) {
                cx.backend.wait().map_err(blame)?;
                profile.record(step, start.elapsed(), cx.take_work(), inputs, &result, || {
                    (self.sites.module(cells, step.site), self.sites.places(cells, step.site).into_iter().next())
                });
            }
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

impl Step {
    /// A wrong fact would be a wrong result with no error, so every test checks every fact that it relies on.
    #[inline(always)]
    fn check_facts(&self, inputs: &[&Value], results: &[Value]) {
        if cfg!(debug_assertions) {
            for (fact, value) in self.facts.iter().zip(inputs.iter().copied().chain(results)) {
                assert!(
                    fact.holds_for(value),
                    "{}{inputs:?} -> {results:?}: {fact:?} is not true of {value:?}",
                    self.op
                );
            }
        }
    }
}

fn unpack(value: &Value, count: usize) -> Result<SmallVec<[Value; 4]>> {
    let items = value.with_items(|items| items.iter().cloned().collect::<SmallVec<_>>());
    let items = items.ok_or_else(|| value.is_not("a tuple or a list"))?;
    ensure!(items.len() == count, "expected {count} values to unpack, not {}", items.len());
    Ok(items)
}
