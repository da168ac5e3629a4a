//! From a graph to a plan. Each value has a register, which is emptied after its last use.

use unjit_graph::{Effect, Primitive, ValueId};

use super::{Instruction, Operand, Plan, Register, Step};
use crate::Value;
use crate::ir::{Block, Graph, Node, Op, contains, use_counts};
use crate::model::Sites;

#[derive(Clone, Copy)]
struct Place {
    operand: Operand,
    /// The depth of the block that defines it. Only that block may empty it, since a deeper one may run again.
    depth: usize,
    uses_left: u32,
    /// Whether it holds nothing worth freeing.
    is_plain: bool,
}

struct Lowering {
    code: Vec<Instruction>,
    constants: Vec<Value>,
    register_count: usize,
    places: Vec<Place>,
    /// For each open block, the registers that it may empty at its next chance.
    dead: Vec<Vec<Register>>,
}

impl Plan {
    pub fn new(graph: &Graph, sites: Sites) -> Plan {
        let unplaced = |uses_left| Place { operand: Operand::Register(0), depth: 0, uses_left, is_plain: false };
        let places = use_counts(graph).into_iter().map(unplaced).collect();
        let mut lowering =
            Lowering { code: Vec::new(), constants: Vec::new(), register_count: 0, places, dead: vec![Vec::new()] };
        lowering.define_all(&graph.body.parameters);
        let result = lowering.new_register();
        lowering.block(&graph.body, &[result]);
        let relays = |op: &Op| matches!(op, Op::Fused(fused) if fused.changes_layout());
        let changes_layout = graph.body.nodes.iter().any(|node| contains(node, &relays));
        let Lowering { code, constants, register_count, .. } = lowering;
        Plan { code, constants, register_count, result, sites, changes_layout }
    }
}

impl Lowering {
    fn new_register(&mut self) -> Register {
        self.register_count += 1;
        self.register_count - 1
    }

    fn define(&mut self, value: ValueId, register: Register, is_plain: bool) {
        let place = &mut self.places[value.index()];
        *place = Place { operand: Operand::Register(register as u32), depth: self.dead.len() - 1, is_plain, ..*place };
        if place.uses_left == 0 && !is_plain {
            self.dead[place.depth].push(register);
        }
    }

    fn define_all(&mut self, values: &[ValueId]) -> Vec<Register> {
        let registers: Vec<_> = values.iter().map(|_| self.new_register()).collect();
        values.iter().zip(&registers).for_each(|(&value, &register)| self.define(value, register, false));
        registers
    }

    fn read(&mut self, value: ValueId) -> Operand {
        let place = &mut self.places[value.index()];
        place.uses_left -= 1;
        if let (Operand::Register(register), 0, false) = (place.operand, place.uses_left, place.is_plain) {
            self.dead[place.depth].push(register as Register);
        }
        place.operand
    }

    fn take_dead(&mut self) -> Box<[Register]> {
        self.dead.last_mut().map(std::mem::take).unwrap_or_default().into()
    }

    fn clear_dead(&mut self) {
        let dead = self.take_dead();
        self.code.extend((!dead.is_empty()).then_some(Instruction::Clear(dead)));
    }

    /// Moves the value if this is its last use and the current block may empty it, and copies it otherwise.
    fn assign(&mut self, value: ValueId, to: Register) {
        let from = self.read(value);
        let last = self.dead.last_mut().and_then(|dead| dead.pop_if(|last| Operand::Register(*last as u32) == from));
        self.code.push(last.map_or(Instruction::Copy { from, to }, |from| Instruction::Move { from, to }));
    }

    fn block(&mut self, block: &Block, results: &[Register]) {
        block.nodes.iter().for_each(|node| self.node(node));
        block.results.iter().zip(results).for_each(|(&value, &to)| self.assign(value, to));
        self.clear_dead();
    }

    fn node(&mut self, node: &Node) {
        match (&node.op, &node.blocks[..]) {
            (Op::Constant(value), _) => {
                self.places[node.outputs[0].index()].operand = Operand::Constant(self.constants.len() as u32);
                self.constants.push(value.clone());
            }
            (&Op::State(cell), _) => {
                let to = self.define_all(&node.outputs)[0];
                self.code.push(Instruction::State { cell, to });
            }
            (Op::If, [yes, no]) => self.branch(node, yes, no),
            (Op::Loop, [body]) => self.repeat(node, body),
            (op, _) => {
                let inputs: Box<[_]> = node.inputs.iter().map(|&value| self.read(value)).collect();
                let outputs: Box<[_]> = node.outputs.iter().map(|_| self.new_register()).collect();
                for (&value, &register) in node.outputs.iter().zip(&outputs) {
                    self.define(value, register, op.effect() == Effect::Plain);
                }
                let step = Step { op: op.clone(), inputs, outputs, dead: self.take_dead(), site: node.source };
                self.code.push(match op {
                    Op::Primitive(Primitive::Scalar(op)) if step.inputs.len() == 2 => Instruction::Ints(*op, step),
                    _ => Instruction::Run(step),
                });
            }
        }
    }

    /// Leaves room for a jump whose target is not known yet.
    fn reserve(&mut self) -> usize {
        self.code.push(Instruction::Jump(usize::MAX));
        self.code.len() - 1
    }

    fn finish_outputs(&mut self, node: &Node, registers: &[Register]) {
        node.outputs.iter().zip(registers).for_each(|(&value, &register)| self.define(value, register, false));
        self.clear_dead();
    }

    fn branch(&mut self, node: &Node, yes: &Block, no: &Block) {
        let condition = self.read(node.inputs[0]);
        let outputs: Vec<_> = node.outputs.iter().map(|_| self.new_register()).collect();
        let test = self.reserve();
        self.dead.push(Vec::new());
        self.block(yes, &outputs);
        let skip = self.reserve();
        self.code[test] = Instruction::JumpUnless { condition, target: self.code.len() };
        self.block(no, &outputs);
        self.dead.pop();
        self.code[skip] = Instruction::Jump(self.code.len());
        self.finish_outputs(node, &outputs);
    }

    /// Carried values wait in the outputs' registers between rounds, so that a round's results cannot overwrite each other.
    fn repeat(&mut self, node: &Node, body: &Block) {
        let waiting: Vec<_> = body.results.iter().map(|_| self.new_register()).collect();
        // The trip count and what the body reads from outside have uses left, so they are copied, not moved.
        node.inputs[1..].iter().zip(&waiting).for_each(|(&value, &to)| self.assign(value, to));
        let (trips, index) = (self.read(node.inputs[0]), self.new_register());
        self.code.push(Instruction::Copy { from: Operand::Constant(self.constants.len() as u32), to: index });
        self.constants.push(Value::Int(-1));
        let head = self.reserve();
        self.dead.push(Vec::new());
        self.define(body.parameters[0], index, true);
        let parameters = self.define_all(&body.parameters[1..]);
        self.code.extend(waiting[1..].iter().zip(parameters).map(|(&from, to)| Instruction::Move { from, to }));
        self.block(body, &waiting);
        self.dead.pop();
        self.code.push(Instruction::Jump(head));
        self.code[head] = Instruction::NextRound { index, trips, condition: waiting[0], exit: self.code.len() };
        self.finish_outputs(node, &waiting[1..]);
    }
}
