//! Integer, bit and predicate instructions. A predicate is its register's lowest bit.

use super::Decoder;
use super::opcode::{Opcode, unknown};
use crate::fault::Result;
use crate::kernel::Register;
use crate::ptx::{Kind, Operand, Type};

/// An integer type, in a form that needs no branches.
#[derive(Clone, Copy)]
pub struct Integer {
    mask: u64,
    sign: u64,
}

impl Integer {
    pub fn of(ty: Type) -> Integer {
        Integer { mask: u64::MAX >> (64 - ty.bits), sign: u64::from(ty.kind == Kind::Signed) << (ty.bits - 1) }
    }

    /// Orders as the value does.
    pub fn key(self, bits: u64) -> u64 {
        (bits & self.mask) ^ self.sign
    }

    pub fn extend(self, bits: u64) -> u64 {
        self.key(bits).wrapping_sub(self.sign)
    }

    pub fn value(self, bits: u64) -> i128 {
        i128::from(self.key(bits)) - i128::from(self.sign)
    }

    pub fn saturate(self, value: i128) -> u64 {
        value.clamp(-i128::from(self.sign), i128::from(self.mask - self.sign)) as u64
    }
}

impl Decoder<'_> {
    pub(super) fn integer(&mut self, opcode: &mut Opcode, operands: &[Operand]) -> Result<()> {
        let ty = opcode.ty()?;
        if opcode.name == "bfi" {
            return self.insert_field(operands);
        }
        let (int, bits) = (Integer::of(ty), u64::from(ty.bits));
        let (d, s) = self.target_and_sources(operands)?;
        match opcode.name {
            "add" | "addc" | "sub" | "subc" => self.sum(opcode, int, d, s),
            "mul" => self.product(opcode, ty, d, s)?,
            "mad" | "madc" => {
                let product = self.new_register();
                self.product(opcode, ty, product, s)?;
                self.sum(opcode, int, d, [product, s[2], product]);
            }
            // Dividing by zero gives an unspecified value, and no trap.
            "div" => self.compute(d, s, move |a, b, _| int.value(a).checked_div(int.value(b)).unwrap_or(-1) as u64),
            "rem" => self.compute(d, s, move |a, b, _| int.value(a).checked_rem(int.value(b)).unwrap_or(-1) as u64),
            "neg" => self.compute(d, s, |a, _, _| a.wrapping_neg()),
            "abs" => self.compute(d, s, move |a, _, _| (int.extend(a) as i64).unsigned_abs()),
            "min" => self.compute(d, s, move |a, b, _| if int.key(a) < int.key(b) { a } else { b }),
            "max" => self.compute(d, s, move |a, b, _| if int.key(a) > int.key(b) { a } else { b }),
            "and" => self.compute(d, s, |a, b, _| a & b),
            "or" => self.compute(d, s, |a, b, _| a | b),
            "xor" => self.compute(d, s, |a, b, _| a ^ b),
            "not" => self.compute(d, s, |a, _, _| !a),
            "shl" => self.compute(d, s, |a, b, _| a.unbounded_shl(b as u32)),
            "shr" if ty.kind == Kind::Signed => {
                self.compute(d, s, move |a, b, _| (int.extend(a) as i64).unbounded_shr(b as u32) as u64);
            }
            "shr" => self.compute(d, s, move |a, b, _| int.extend(a).unbounded_shr(b as u32)),
            "shf" => {
                let left = opcode.take_any(&["l", "r"]) == Some("l");
                let wrap = opcode.take_any(&["wrap", "clamp"]) == Some("wrap");
                self.compute(d, s, move |low, high, count| {
                    let count = if wrap { count as u32 % 32 } else { (count as u32).min(32) };
                    let both = (high << 32) | (low & 0xffff_ffff);
                    if left { both << count >> 32 } else { both >> count }
                });
            }
            "popc" => self.compute(d, s, move |a, _, _| int.extend(a).count_ones().into()),
            "clz" => self.compute(d, s, move |a, _, _| u64::from(int.extend(a).leading_zeros()) + bits - 64),
            "brev" => self.compute(d, s, move |a, _, _| a.reverse_bits() >> (64 - bits)),
            "bfind" if ty.kind == Kind::Unsigned => {
                let as_shift = opcode.take("shiftamt");
                self.compute(d, s, move |a, _, _| match int.extend(a).checked_ilog2().map(u64::from) {
                    Some(top) if as_shift => bits - 1 - top,
                    top => top.unwrap_or(u64::MAX),
                });
            }
            "bfe" => self.compute(d, s, move |a, start, len| match (len & 0xff).min(64) as u32 {
                0 => 0,
                len => Integer::of(Type { bits: len, ..ty }).extend((int.value(a) >> (start & 0xff).min(64)) as u64),
            }),
            "prmt" => self.compute(d, s, permute_bytes),
            "dp4a" => {
                let [first, second] = opcode.types[..] else { return Err(unknown()) };
                let [first, second] = [first, second].map(|ty| Integer::of(Type { bits: 8, ..ty }));
                self.compute(d, s, move |a, b, c| {
                    let product = |shift: u32| first.extend(a >> shift).wrapping_mul(second.extend(b >> shift));
                    [0, 8, 16, 24].into_iter().map(product).fold(c, u64::wrapping_add)
                });
            }
            "setp" => {
                let (less, equal, greater) = opcode.take_with(orders_that_hold).ok_or_else(unknown)?;
                self.compute(d, s, move |a, b, _| {
                    let (a, b) = (int.key(a), int.key(b));
                    u64::from((less & (a < b)) | (equal & (a == b)) | (greater & (a > b)))
                });
            }
            _ => return Err(unknown()),
        }
        Ok(())
    }

    /// Adds or subtracts, with a carry in if the name ends in `c`, and a carry out for `.cc`.
    fn sum(&mut self, opcode: &mut Opcode, int: Integer, target: Register, [a, b, _]: [Register; 3]) {
        let subtract = opcode.name.starts_with("sub");
        let (carry_in, carry_out) = (opcode.name.ends_with('c'), opcode.take("cc"));
        let sources = [a, b, if carry_in { self.carry } else { self.constant(0) }];
        let carry = carry_out.then(|| {
            self.temporary(sources, move |a, b, carry| {
                let [a, b, carry] = [a, b, carry].map(|value| u128::from(value & int.mask));
                u64::from(if subtract { a < b + carry } else { a + b + carry > int.mask.into() })
            })
        });
        match subtract {
            true => self.compute(target, sources, |a, b, carry| a.wrapping_sub(b).wrapping_sub(carry)),
            false => self.compute(target, sources, |a, b, carry| a.wrapping_add(b).wrapping_add(carry)),
        }
        if let Some(carry) = carry {
            self.copy(self.carry, carry);
        }
    }

    fn product(&mut self, opcode: &mut Opcode, ty: Type, d: Register, s: [Register; 3]) -> Result<()> {
        let int = Integer::of(ty);
        match opcode.take_any(&["lo", "wide", "hi"]).ok_or_else(unknown)? {
            "hi" => self.compute(d, s, move |a, b, _| (int.value(a).wrapping_mul(int.value(b)) >> ty.bits) as u64),
            _ => self.compute(d, s, move |a, b, _| int.extend(a).wrapping_mul(int.extend(b))),
        }
        Ok(())
    }

    fn insert_field(&mut self, operands: &[Operand]) -> Result<()> {
        let [target, field, into, start, len] = self.registers(operands)?[..] else { return Err(unknown()) };
        let shift = |value: u64, by: u64| value.unbounded_shl(by as u32 & 0xff);
        let mask = self.temporary([start, len, len], move |start, len, _| shift(!shift(u64::MAX, len), start));
        let field = self.temporary([field, start, start], move |field, start, _| shift(field, start));
        self.compute(target, [field, into, mask], |field, into, mask| (field & mask) | (into & !mask));
        Ok(())
    }
}

/// Whether a comparison holds when its first operand is less, equal and greater.
pub fn orders_that_hold(comparison: &str) -> Option<(bool, bool, bool)> {
    Some(match comparison {
        "eq" => (false, true, false),
        "ne" => (true, false, true),
        "lt" | "lo" => (true, false, false),
        "le" | "ls" => (true, true, false),
        "gt" | "hi" => (false, false, true),
        "ge" | "hs" => (false, true, true),
        _ => return None,
    })
}

fn permute_bytes(low: u64, high: u64, selectors: u64) -> u64 {
    let bytes = (high << 32) | (low & 0xffff_ffff);
    (0..4).fold(0, |result, place| {
        let selector = selectors >> (4 * place);
        let byte = (bytes >> (8 * (selector & 7))) as i8;
        let byte = if selector & 8 == 0 { byte } else { byte >> 7 };
        result | (u64::from(byte as u8) << (8 * place))
    })
}
