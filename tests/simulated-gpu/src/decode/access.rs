//! Loads, stores and atomics.

use super::float::{bits_of_single, single};
use super::integer::Integer;
use super::opcode::{Opcode, unknown};
use super::{Binding, Decoder};
use crate::fault::Result;
use crate::kernel::{Access, Register, Step, Update};
use crate::ptx::{Kind, Operand, Space, Type};

impl Decoder<'_> {
    pub(super) fn access(&mut self, opcode: &mut Opcode, operands: &[Operand]) -> Result<()> {
        let is_volatile = opcode.take("volatile");
        // Caching and ordering mean nothing where one step runs at a time.
        while opcode.take_any(&["nc", "ca", "cg", "cs", "relaxed", "cta", "gpu", "v2", "v4"]).is_some() {}
        let (ty, space) = (opcode.ty()?, opcode.take_with(Space::named).unwrap_or(Space::Generic));
        match (opcode.name, operands) {
            ("ld", [targets, address]) => {
                let (targets, mut access) = (self.elements(targets)?, self.address(address, space, ty, is_volatile)?);
                if targets.contains(&access.base) {
                    access.base = self.temporary([access.base; 3], |base, _, _| base);
                }
                for (access, target) in each_element(access, targets) {
                    self.push(Step::Load { access, target, signed: ty.kind == Kind::Signed });
                }
            }
            ("st", [address, sources]) => {
                for (access, source) in
                    each_element(self.address(address, space, ty, is_volatile)?, self.elements(sources)?)
                {
                    self.push(Step::Store { access, source });
                }
            }
            ("atom", [_, address, values @ ..]) | ("red", [address, values @ ..]) => {
                let target = if opcode.name == "atom" { self.register(&operands[0])? } else { self.new_register() };
                let sources = match self.registers(values)?[..] {
                    [a] => [a, a],
                    [a, b] => [a, b],
                    _ => return Err(unknown()),
                };
                let update = opcode.take_with(|name| update(name, ty, space)).ok_or_else(unknown)?;
                let access = self.address(address, space, ty, is_volatile)?;
                self.push(Step::Atomic { access, target, sources, update });
            }
            _ => return Err(unknown()),
        }
        Ok(())
    }

    fn elements(&mut self, operand: &Operand) -> Result<Vec<Register>> {
        match operand {
            Operand::List(elements) => self.registers(elements),
            _ => Ok(vec![self.register(operand)?]),
        }
    }

    fn address(&mut self, operand: &Operand, mut space: Space, ty: Type, is_volatile: bool) -> Result<Access> {
        let Operand::Address(base, offset) = operand else { return Err(unknown()) };
        let mut is_fixed = false;
        if let Operand::Name(name) = &**base
            && let Binding::Variable(actual, _) = self.look_up(name)?
        {
            (space, is_fixed) = (actual, true);
        } else if space == Space::Param && !self.calls.is_empty() {
            space = Space::Local;
        }
        Ok(Access {
            space,
            base: self.register(base)?,
            is_fixed,
            is_volatile,
            offset: *offset,
            size: ty.size(),
            align: ty.size(),
        })
    }
}

fn each_element(first: Access, registers: Vec<Register>) -> impl Iterator<Item = (Access, Register)> {
    let whole = first.size * registers.len();
    registers.into_iter().enumerate().map(move |(index, register)| {
        let offset = first.offset.wrapping_add((index * first.size) as u64);
        (Access { offset, align: if index == 0 { whole } else { first.size }, ..first }, register)
    })
}

fn update(name: &str, ty: Type, space: Space) -> Option<Update> {
    let int = Integer::of(ty);
    Some(match (name, ty.is_float(), ty.bits) {
        ("add", true, 32) => {
            // In global memory, this instruction flushes subnormals.
            let flush = move |x: f32| if space != Space::Shared && x.is_subnormal() { x * 0.0 } else { x };
            Box::new(move |old, a, _| bits_of_single(flush(flush(single(old)) + flush(single(a)))))
        }
        ("add", true, 64) => Box::new(|old, a, _| (f64::from_bits(old) + f64::from_bits(a)).to_bits()),
        ("add", false, _) => Box::new(|old, a, _| old.wrapping_add(a)),
        ("min", false, _) => Box::new(move |old, a, _| if int.key(a) < int.key(old) { a } else { old }),
        ("max", false, _) => Box::new(move |old, a, _| if int.key(a) > int.key(old) { a } else { old }),
        ("and", false, _) => Box::new(|old, a, _| old & a),
        ("or", false, _) => Box::new(|old, a, _| old | a),
        ("xor", false, _) => Box::new(|old, a, _| old ^ a),
        ("exch", false, _) => Box::new(|_, a, _| a),
        ("cas", false, _) => {
            Box::new(move |old, expected, new| if int.key(old) == int.key(expected) { new } else { old })
        }
        _ => return None,
    })
}
