//! From PTX to steps. Calls are inlined, and an instruction with several effects becomes several steps.

mod access;
mod control;
mod convert;
mod float;
mod integer;
mod moves;
mod opcode;
mod rounding;

use std::collections::HashMap;

use crate::fault::{Result, fault};
use crate::kernel::{Kernel, Preset, Register, SharedVariable, Step};
use crate::memory::shared_address;
use crate::ptx::{Function, Instruction, Module, Operand, Space, Statement, Variable};
use opcode::Opcode;

#[derive(Clone, Copy)]
enum Binding {
    Register(Register),
    Variable(Space, u64),
    Label(usize),
}

struct Decoder<'a> {
    module: &'a Module,
    /// The addresses of the module's variables in global memory.
    globals: &'a HashMap<String, u64>,
    kernel: Kernel,
    scopes: Vec<HashMap<&'a str, Binding>>,
    /// The module's shared variables that this kernel has used.
    shared: HashMap<&'a str, u64>,
    presets: HashMap<Preset, Register>,
    /// The functions being inlined, and the label that each returns to.
    calls: Vec<(&'a str, usize)>,
    carry: Register,
    line: usize,
}

pub fn decode(module: &Module, entry: &Function, globals: &HashMap<String, u64>) -> Result<Kernel> {
    let kernel = Kernel {
        name: entry.name.clone(),
        steps: Vec::new(),
        lines: Vec::new(),
        labels: Vec::new(),
        registers: 1,
        presets: Vec::new(),
        parameters: Vec::new(),
        shared: Vec::new(),
        frame: 0,
        max_threads: entry.max_threads,
    };
    let (scopes, shared, presets, calls) = Default::default();
    let mut decoder = Decoder { module, globals, kernel, scopes, shared, presets, calls, carry: 0, line: 0 };
    let (mut scope, mut end) = (HashMap::new(), 0usize);
    for parameter in &entry.parameters {
        let start = end.next_multiple_of(parameter.align);
        end = start + parameter.size.unwrap_or(0);
        decoder.kernel.parameters.push(start..end);
        scope.insert(parameter.name.as_str(), Binding::Variable(Space::Param, start as u64));
    }
    decoder.body(entry, scope)?;
    decoder.push(Step::Exit);
    decoder.kernel.presets = decoder.presets.into_iter().collect();
    Ok(decoder.kernel)
}

impl<'a> Decoder<'a> {
    fn body(&mut self, function: &'a Function, mut scope: HashMap<&'a str, Binding>) -> Result<()> {
        for statement in &function.body {
            if let Statement::Label(name) = statement
                && scope.insert(name, Binding::Label(self.new_label())).is_some()
            {
                return Err(fault!(InvalidPtx, "the label {name} is defined twice"));
            }
        }
        let callers = std::mem::replace(&mut self.scopes, vec![scope]);
        for statement in &function.body {
            match statement {
                Statement::Open => self.scopes.push(HashMap::new()),
                Statement::Close => _ = self.scopes.pop(),
                Statement::Registers(names) => {
                    for name in names {
                        let register = self.new_register();
                        self.bind(name, Binding::Register(register));
                    }
                }
                Statement::Variable(variable) => {
                    let (space, address) = self.place(variable);
                    self.bind(&variable.name, Binding::Variable(space, address));
                }
                Statement::Label(name) => {
                    let label = self.label(name)?;
                    self.put_label(label);
                }
                Statement::Instruction(instruction) => self.instruction(instruction).map_err(|fault| {
                    fault.within(format_args!("`{}` at line {} of the PTX", instruction.opcode, instruction.line))
                })?,
            }
        }
        self.scopes = callers;
        Ok(())
    }

    fn instruction(&mut self, instruction: &'a Instruction) -> Result<()> {
        self.line = instruction.line;
        let (mut opcode, operands) = (Opcode::new(&instruction.opcode), instruction.operands.as_slice());
        let guard = instruction.guard.as_ref().map(|guard| self.condition(guard)).transpose()?;
        if let ("bra", [Operand::Name(name)]) = (opcode.name, operands) {
            let label = self.label(name)?;
            self.push(Step::Branch { condition: guard, label });
            return Ok(());
        }
        let after = self.new_label();
        if let Some((predicate, value)) = guard {
            self.push(Step::Branch { condition: Some((predicate, !value)), label: after });
        }
        match opcode.name {
            "ld" | "st" | "atom" | "red" => self.access(&mut opcode, operands),
            "mov" | "cvta" | "selp" => self.movement(&mut opcode, operands),
            "cvt" => self.conversion(&mut opcode, operands),
            "call" | "ret" | "exit" | "trap" | "bar" | "barrier" | "shfl" | "vote" | "membar" => {
                self.control(&mut opcode, operands)
            }
            _ if opcode.ty()?.is_float() => self.float(&mut opcode, operands),
            _ => self.integer(&mut opcode, operands),
        }?;
        self.put_label(after);
        opcode.finish()
    }

    /// A call's parameters live in local memory.
    fn place(&mut self, variable: &Variable) -> (Space, u64) {
        if variable.space == Space::Shared {
            self.kernel.shared.push(SharedVariable { align: variable.align, size: variable.size });
            return (Space::Shared, shared_address(self.kernel.shared.len() - 1, variable.align));
        }
        let start = self.kernel.frame.next_multiple_of(variable.align);
        self.kernel.frame = start + variable.size.unwrap_or(0);
        (Space::Local, start as u64)
    }

    fn bind(&mut self, name: &'a str, binding: Binding) {
        if let Some(scope) = self.scopes.last_mut() {
            scope.insert(name, binding);
        }
    }

    fn look_up(&mut self, name: &str) -> Result<Binding> {
        if let Some(binding) = self.scopes.iter().rev().find_map(|scope| scope.get(name)) {
            return Ok(*binding);
        }
        if let Some(&address) = self.globals.get(name) {
            return Ok(Binding::Variable(Space::Global, address));
        }
        if let Some(&address) = self.shared.get(name) {
            return Ok(Binding::Variable(Space::Shared, address));
        }
        if let Some(variable) = self.module.variables.iter().find(|variable| variable.name == name) {
            let (space, address) = self.place(variable);
            self.shared.insert(&variable.name, address);
            return Ok(Binding::Variable(space, address));
        }
        let (special, axis) = name.split_once('.').unwrap_or((name, ""));
        let preset = match (special, ["x", "y", "z"].iter().position(|name| *name == axis)) {
            ("%tid", Some(axis)) => Preset::Thread(axis),
            ("%ctaid", Some(axis)) => Preset::Block(axis),
            ("%ntid", Some(axis)) => Preset::BlockSize(axis),
            ("%nctaid", Some(axis)) => Preset::GridSize(axis),
            ("%laneid", None) => Preset::Lane,
            ("WARP_SZ", None) => Preset::Constant(32),
            ("_", None) => return Ok(Binding::Register(self.new_register())),
            _ => return Err(fault!(InvalidPtx, "unknown name {name}")),
        };
        Ok(Binding::Register(self.preset(preset)))
    }

    /// A variable's name stands for its address.
    fn named(&mut self, name: &str) -> Result<Register> {
        match self.look_up(name)? {
            Binding::Register(register) => Ok(register),
            Binding::Variable(_, address) => Ok(self.constant(address)),
            Binding::Label(_) => Err(fault!(InvalidPtx, "{name} is a label")),
        }
    }

    fn register(&mut self, operand: &Operand) -> Result<Register> {
        match operand {
            Operand::Name(name) => self.named(name),
            Operand::Immediate(value) => Ok(self.constant(*value)),
            Operand::Not(name) => {
                let predicate = self.named(name)?;
                Ok(self.temporary([predicate; 3], |p, _, _| !p))
            }
            _ => Err(opcode::unknown()),
        }
    }

    /// The target and up to three sources. The first source stands for those that are missing.
    fn target_and_sources(&mut self, operands: &[Operand]) -> Result<(Register, [Register; 3])> {
        match self.registers(operands)?[..] {
            [target, a] => Ok((target, [a, a, a])),
            [target, a, b] => Ok((target, [a, b, a])),
            [target, a, b, c] => Ok((target, [a, b, c])),
            _ => Err(opcode::unknown()),
        }
    }

    fn registers(&mut self, operands: &[Operand]) -> Result<Vec<Register>> {
        operands.iter().map(|operand| self.register(operand)).collect()
    }

    fn condition(&mut self, guard: &Operand) -> Result<(Register, bool)> {
        match guard {
            Operand::Not(name) => Ok((self.named(name)?, false)),
            _ => Ok((self.register(guard)?, true)),
        }
    }

    fn label(&mut self, name: &str) -> Result<usize> {
        match self.look_up(name)? {
            Binding::Label(label) => Ok(label),
            _ => Err(fault!(InvalidPtx, "{name} is not a label")),
        }
    }

    fn new_label(&mut self) -> usize {
        self.kernel.labels.push(0);
        self.kernel.labels.len() - 1
    }

    fn put_label(&mut self, label: usize) {
        self.kernel.labels[label] = self.kernel.steps.len();
    }

    fn new_register(&mut self) -> Register {
        self.kernel.registers += 1;
        self.kernel.registers - 1
    }

    fn preset(&mut self, preset: Preset) -> Register {
        if let Some(&register) = self.presets.get(&preset) {
            return register;
        }
        let register = self.new_register();
        self.presets.insert(preset, register);
        register
    }

    fn constant(&mut self, value: u64) -> Register {
        self.preset(Preset::Constant(value))
    }

    fn push(&mut self, step: Step) {
        self.kernel.steps.push(step);
        self.kernel.lines.push(self.line);
    }

    /// Each function that is passed here gets a loop of its own, which the compiler vectorizes.
    fn compute(
        &mut self,
        target: Register,
        sources: [Register; 3],
        f: impl Fn(u64, u64, u64) -> u64 + Copy + Send + 'static,
    ) {
        let operation: crate::kernel::Operation = Box::new(move |target, [a, b, c], runs| {
            // A copy, which the stores cannot be taken to change.
            let f = f;
            for run in runs {
                let (target, a, b, c) = (&target[run.clone()], &a[run.clone()], &b[run.clone()], &c[run.clone()]);
                for thread in 0..target.len() {
                    target[thread].set(f(a[thread].get(), b[thread].get(), c[thread].get()));
                }
            }
        });
        self.push(Step::Compute { operation, target, sources });
    }

    fn temporary(
        &mut self,
        sources: [Register; 3],
        f: impl Fn(u64, u64, u64) -> u64 + Copy + Send + 'static,
    ) -> Register {
        let target = self.new_register();
        self.compute(target, sources, f);
        target
    }

    fn copy(&mut self, target: Register, source: Register) {
        self.compute(target, [source; 3], |a, _, _| a);
    }
}
