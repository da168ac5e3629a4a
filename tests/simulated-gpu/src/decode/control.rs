//! Calls, and what makes threads wait for each other.

use std::collections::HashMap;

use super::Decoder;
use super::opcode::{Opcode, unknown};
use crate::fault::{Result, fault};
use crate::kernel::{Exchange, Poll, Shuffle, Step, Tally};
use crate::ptx::Operand::{self, Immediate, List, Name, Pair};

impl Decoder<'_> {
    pub(super) fn control(&mut self, opcode: &mut Opcode, operands: &[Operand]) -> Result<()> {
        while opcode.take_any(&["uni", "sync", "aligned", "cta", "gl"]).is_some() {}
        let step = match (opcode.name, operands) {
            ("call", [List(results), Name(name), List(arguments)]) => return self.inline(name, results, arguments),
            ("call", [Name(name), _]) if name == "__assertfail" => Step::FailAssertion,
            ("call", [Name(name), List(arguments)]) => return self.inline(name, &[], arguments),
            ("membar", []) => return Ok(()),
            ("ret", []) => self.calls.last().map_or(Step::Exit, |&(_, label)| Step::Branch { condition: None, label }),
            ("exit", []) => Step::Exit,
            ("trap", []) => Step::Trap,
            ("bar", [members]) if opcode.take("warp") => {
                Step::Warp { members: self.register(members)?, exchange: Exchange::Nothing }
            }
            ("bar" | "barrier", [Immediate(0)]) => Step::Barrier(None),
            ("bar" | "barrier", [target, Immediate(0), predicate]) if opcode.take("red") => {
                Step::Barrier(Some(self.poll(opcode, target, predicate)?))
            }
            ("vote", [target, predicate, members]) => Step::Warp {
                members: self.register(members)?,
                exchange: Exchange::Vote(self.poll(opcode, target, predicate)?),
            },
            ("shfl", [targets, sources @ ..]) => self.shuffle(opcode, targets, sources)?,
            _ => return Err(unknown()),
        };
        self.push(step);
        Ok(())
    }

    fn inline(&mut self, name: &str, results: &[Operand], arguments: &[Operand]) -> Result<()> {
        let function = self.module.functions.iter().find(|function| function.name == name);
        let function = function.ok_or_else(|| fault!(InvalidPtx, "the function {name} has no body"))?;
        if self.calls.iter().any(|call| call.0 == name) {
            return Err(fault!(InvalidPtx, "{name} is recursive, which is not simulated"));
        }
        let mut scope = HashMap::new();
        for (formal, actual) in function.results.iter().zip(results).chain(function.parameters.iter().zip(arguments)) {
            let Name(actual) = actual else { return Err(unknown()) };
            scope.insert(formal.name.as_str(), self.look_up(actual)?);
        }
        let after = self.new_label();
        self.calls.push((&function.name, after));
        self.body(function, scope)?;
        self.calls.pop();
        self.put_label(after);
        Ok(())
    }

    fn poll(&mut self, opcode: &mut Opcode, target: &Operand, predicate: &Operand) -> Result<Poll> {
        let tally = opcode.take_with(|name| match name {
            "all" | "and" => Some(Tally::All),
            "any" | "or" => Some(Tally::Any),
            "popc" => Some(Tally::Count),
            "ballot" => Some(Tally::Ballot),
            _ => None,
        });
        Ok(Poll {
            tally: tally.ok_or_else(unknown)?,
            target: self.register(target)?,
            predicate: self.register(predicate)?,
        })
    }

    fn shuffle(&mut self, opcode: &mut Opcode, targets: &Operand, sources: &[Operand]) -> Result<Step> {
        let mode = opcode.take_with(|name| match name {
            "up" => Some(Shuffle::Up),
            "down" => Some(Shuffle::Down),
            "bfly" => Some(Shuffle::Butterfly),
            "idx" => Some(Shuffle::Index),
            _ => None,
        });
        let (target, in_range) = match targets {
            Pair(target, in_range) => (self.named(target)?, self.named(in_range)?),
            _ => (self.register(targets)?, self.new_register()),
        };
        let [value, lane, clamp, members] = self.registers(sources)?[..] else { return Err(unknown()) };
        let exchange = Exchange::Shuffle { mode: mode.ok_or_else(unknown)?, target, in_range, value, lane, clamp };
        Ok(Step::Warp { members, exchange })
    }
}
