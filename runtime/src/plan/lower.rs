//! From a graph to a plan. Each value has a register, which is emptied after its last use.

use unjit_graph::{Effect, Primitive, ValueId};

use super::{Instruction, Plan, Register, Source, Step};
use crate::Value;
use crate::ir::{Block, Graph, Node, Op, Sites, contains, use_counts};
use crate::ops::Fact;
use crate::ops::scalar::is_quick;

/// Each carried value costs a search of the body to see whether it can keep one register.
const MOST_KEPT_IN_PLACE: usize = 32;

#[derive(Clone, Copy)]
struct Place {
    operand: Source,
    /// The depth of the block that defines it. Only that block may empty it, since a deeper one may run again.
    depth: usize,
    uses_left: u32,
    /// Whether it holds nothing worth freeing.
    is_plain: bool,
    /// The register of the block's result that it is, where it can be made with no copy.
    destination: Option<Register>,
}

struct Lowering<'f> {
    facts: &'f [Fact],
    code: Vec<Instruction>,
    constants: Vec<Value>,
    register_count: usize,
    places: Vec<Place>,
    /// For each open block, the registers that it may empty at its next chance.
    dead: Vec<Vec<Register>>,
}

impl Plan {
    /// `facts` has one for each value, or is empty.
    pub fn new(graph: &Graph, facts: &[Fact], sites: Sites) -> Plan {
        let unplaced =
            |uses_left| Place { operand: Source::Register(0), depth: 0, uses_left, is_plain: false, destination: None };
        let places = use_counts(graph).into_iter().map(unplaced).collect();
        let mut lowering = Lowering {
            facts,
            code: Vec::new(),
            constants: Vec::new(),
            register_count: 0,
            places,
            dead: vec![Vec::new()],
        };
        lowering.define_all(&graph.body.parameters);
        let result = lowering.new_register();
        lowering.block(&graph.body, &[result]);
        let relays = |op: &Op| matches!(op, Op::Fused(fused) if fused.changes_layout());
        let changes_layout = graph.body.nodes.iter().any(|node| contains(node, &relays));
        let Lowering { code, constants, register_count, .. } = lowering;
        Plan {
            code,
            constants,
            register_count,
            result,
            sites,
            changes_layout,
            is_taped: crate::passes::is_taped(graph),
        }
    }
}

impl Lowering<'_> {
    fn new_register(&mut self) -> Register {
        self.register_count += 1;
        self.register_count - 1
    }

    fn register_for(&mut self, value: ValueId) -> Register {
        self.places[value.index()].destination.unwrap_or_else(|| self.new_register())
    }

    fn define(&mut self, value: ValueId, register: Register, is_plain: bool) {
        let place = &mut self.places[value.index()];
        // A result outlives its block, which therefore must not empty it.
        let is_plain = is_plain || place.destination == Some(register);
        *place = Place { operand: Source::Register(register as u32), depth: self.dead.len() - 1, is_plain, ..*place };
        if place.uses_left == 0 && !is_plain {
            self.dead[place.depth].push(register);
        }
    }

    fn define_all(&mut self, values: &[ValueId]) -> Vec<Register> {
        let registers: Vec<_> = values.iter().map(|&value| self.register_for(value)).collect();
        values.iter().zip(&registers).for_each(|(&value, &register)| self.define(value, register, false));
        registers
    }

    fn read(&mut self, value: ValueId) -> Source {
        let place = &mut self.places[value.index()];
        place.uses_left -= 1;
        if let (Source::Register(register), 0, false) = (place.operand, place.uses_left, place.is_plain) {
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
        if from == Source::Register(to as u32) {
            return;
        }
        let last = self.dead.last_mut().and_then(|dead| dead.pop_if(|last| Source::Register(*last as u32) == from));
        self.code.push(last.map_or(Instruction::Copy { from, to }, |from| Instruction::Move { from, to }));
    }

    fn block(&mut self, block: &Block, results: &[Register]) {
        // Only the block's own values are still to be defined, so only they take this up.
        for (value, &to) in block.results.iter().zip(results) {
            self.places[value.index()].destination.get_or_insert(to);
        }
        block.nodes.iter().for_each(|node| self.node(node));
        block.results.iter().zip(results).for_each(|(&value, &to)| self.assign(value, to));
        self.clear_dead();
    }

    fn node(&mut self, node: &Node) {
        match (&node.op, &node.blocks[..]) {
            (Op::Constant(value), _) => {
                self.places[node.outputs[0].index()].operand = Source::Constant(self.constants.len() as u32);
                self.constants.push(value.clone());
            }
            (&Op::State(cell), _) => {
                let to = self.define_all(&node.outputs)[0];
                self.code.push(Instruction::State { cell, to });
            }
            (Op::If, [yes, no]) => self.branch(node, yes, no),
            (Op::Loop, [body]) => self.repeat(node, body),
            (op, _) => {
                let scalar = match op {
                    Op::Primitive(Primitive::Scalar(op)) if is_quick(*op) => Some(*op),
                    _ => None,
                };
                if scalar.is_some() {
                    // Its quick path empties no register.
                    self.clear_dead();
                }
                let inputs: Box<[_]> = node.inputs.iter().map(|&value| self.read(value)).collect();
                let outputs: Box<[_]> = node.outputs.iter().map(|&value| self.register_for(value)).collect();
                for (&value, &register) in node.outputs.iter().zip(&outputs) {
                    self.define(value, register, op.effect() == Effect::Plain);
                }
                let checked = node.inputs.iter().chain(&node.outputs).filter(|_| cfg!(debug_assertions));
                let facts = checked.filter_map(|value| self.facts.get(value.index()).copied()).collect();
                let step = Box::new(Step {
                    op: op.clone(),
                    inputs,
                    outputs,
                    dead: self.take_dead(),
                    site: node.source,
                    facts,
                });
                self.code.push(match (scalar, &step.inputs[..], &step.outputs[..]) {
                    (Some(op), &[a, b] | &[a @ b], &[to]) => {
                        Instruction::Scalar { op, inputs: [a, b], to, is_test: false, step }
                    }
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
        let outputs: Vec<_> = node.outputs.iter().map(|&value| self.register_for(value)).collect();
        if let Some(Instruction::Scalar { to, is_test, .. }) = self.code.last_mut() {
            *is_test = condition == Source::Register(*to as u32) && self.places[node.inputs[0].index()].uses_left == 0;
        }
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
        let mut waiting = vec![self.new_register()];
        waiting.extend(node.outputs.iter().map(|&value| self.register_for(value)));
        // The trip count and what the body reads from outside have uses left, so they are copied, not moved.
        node.inputs[1..].iter().zip(&waiting).for_each(|(&value, &to)| self.assign(value, to));
        let (trips, index) = (self.read(node.inputs[0]), self.new_register());
        let is_endless =
            matches!(trips, Source::Constant(at) if matches!(self.constants[at as usize], Value::Int(i64::MAX)));
        let is_counted = !is_endless || self.places[body.parameters[0].index()].uses_left > 0;
        self.code.push(Instruction::Copy { from: Source::Constant(self.constants.len() as u32), to: index });
        self.constants.push(Value::Int(-1));
        let head = self.reserve();
        self.dead.push(Vec::new());
        self.define(body.parameters[0], index, true);
        let mut carried = Vec::new();
        for (at, (&parameter, &from)) in body.parameters.iter().zip(&waiting).enumerate().skip(1) {
            let stays = body.parameters.len() <= MOST_KEPT_IN_PLACE && ends_before_result(parameter, body, at);
            let to = if stays { from } else { self.new_register() };
            self.define(parameter, to, stays);
            carried.extend((!stays).then_some([from, to]));
        }
        self.block(body, &waiting);
        self.dead.pop();
        self.code[head] = Instruction::Jump(self.code.len());
        let (index, carried) = (is_counted.then_some((index, trips)), carried.into());
        self.code.push(Instruction::NextRound { index, condition: waiting[0], carried, body: head + 1 });
        self.finish_outputs(node, &waiting[1..]);
    }
}

/// Whether nothing reads `value` once result `at` of the block is stored, so that the two can share a register.
fn ends_before_result(value: ValueId, block: &Block, at: usize) -> bool {
    let reads = |node: &Node| {
        let mut found = node.inputs.contains(&value);
        node.blocks.iter().for_each(|nested| nested.for_each_use(&mut |used| found |= used == value));
        found
    };
    if block.results.iter().enumerate().any(|(other, &result)| result == value && other != at) {
        return false;
    }
    let output = |node: &Node| node.outputs.iter().position(|&output| output == block.results[at]);
    let Some((made, at)) = block.nodes.iter().enumerate().find_map(|(index, node)| Some((index, output(node)?))) else {
        return true;
    };
    let node = &block.nodes[made];
    !block.nodes[made + 1..].iter().any(reads)
        && match node.op {
            Op::If => node.blocks.iter().all(|branch| ends_before_result(value, branch, at)),
            Op::Loop => !reads(node),
            _ => true,
        }
}
