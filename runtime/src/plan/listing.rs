//! A plan as text, for snapshot tests of lowering.

use std::fmt::{Display, Formatter, Result};

use super::{Instruction, Plan, Register, Source, Step};

fn registers(registers: &[Register]) -> String {
    registers.iter().map(|register| format!("r{register}")).collect::<Vec<_>>().join(", ")
}

impl Plan {
    fn source(&self, source: Source) -> String {
        match source {
            Source::Register(register) => format!("r{register}"),
            Source::Constant(index) => format!("{:?}", self.constants[index as usize]),
        }
    }

    fn step_text(&self, Step { op, inputs, outputs, dead, .. }: &Step) -> String {
        let inputs: Vec<_> = inputs.iter().map(|&input| self.source(input)).collect();
        let freed = if dead.is_empty() { String::new() } else { format!("; free {}", registers(dead)) };
        format!("{} = {op}({}){freed}", registers(outputs), inputs.join(", "))
    }
}

impl Display for Plan {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        for (address, instruction) in self.code.iter().enumerate() {
            write!(f, "{address}: ")?;
            match instruction {
                Instruction::Run(step) => writeln!(f, "{}", self.step_text(step)),
                Instruction::Scalar { step, .. } => writeln!(f, "quick {}", self.step_text(step)),
                Instruction::State { cell, to } => writeln!(f, "r{to} = state[{cell}]"),
                Instruction::Copy { from, to } => writeln!(f, "r{to} = {}", self.source(*from)),
                Instruction::Move { from, to } => writeln!(f, "r{to} = move r{from}"),
                Instruction::Clear(dead) => writeln!(f, "free {}", registers(dead)),
                Instruction::Jump(target) => writeln!(f, "go to {target}"),
                Instruction::JumpUnless { condition, target } => {
                    writeln!(f, "go to {target} unless {}", self.source(*condition))
                }
                Instruction::NextRound { index, condition, carried, body } => {
                    write!(f, "go to {body} if r{condition}")?;
                    index
                        .iter()
                        .try_for_each(|(index, trips)| write!(f, " and ++r{index} < {}", self.source(*trips)))?;
                    carried.iter().try_for_each(|[from, to]| write!(f, "; r{to} = move r{from}"))?;
                    writeln!(f)
                }
            }?;
        }
        write!(f, "return r{}", self.result)
    }
}
