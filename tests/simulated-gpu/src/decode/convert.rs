//! `cvt`. A float goes through a double, which holds every narrower one.

use super::Decoder;
use super::float::{bits_of_single, single};
use super::integer::Integer;
use super::opcode::{Opcode, unknown};
use super::rounding::{Rounding, Short};
use crate::fault::Result;
use crate::kernel::Register;
use crate::ptx::{Kind, Operand, Type};

impl Decoder<'_> {
    pub(super) fn conversion(&mut self, opcode: &mut Opcode, operands: &[Operand]) -> Result<()> {
        let [to, from] = opcode.types[..] else { return Err(unknown()) };
        let [target, source] = self.registers(operands)?[..] else { return Err(unknown()) };
        if from.is_float() {
            return self.convert_float(opcode, (to, target), (from, source));
        }
        let (old, new, sources) = (Integer::of(from), Integer::of(to), [source; 3]);
        if !to.is_float() {
            match opcode.take("sat") {
                true => self.compute(target, sources, move |a, _, _| new.saturate(old.value(a))),
                false => self.compute(target, sources, move |a, _, _| new.extend(old.extend(a))),
            }
            return Ok(());
        }
        match (opcode.take("rn"), to.bits) {
            (true, 32) => self.compute(target, sources, move |a, _, _| bits_of_single(old.value(a) as f32)),
            (true, 64) => self.compute(target, sources, move |a, _, _| (old.value(a) as f64).to_bits()),
            _ => return Err(unknown()),
        }
        Ok(())
    }

    fn convert_float(
        &mut self,
        opcode: &mut Opcode,
        (to, target): (Type, Register),
        (from, mut source): (Type, Register),
    ) -> Result<()> {
        let flush = opcode.take("ftz");
        if flush && from.bits == 32 {
            let flushed = self.new_register();
            self.flush_subnormals(32, flushed, source);
            source = flushed;
        }
        let mut wide = match from.bits {
            16 => self.temporary([source; 3], move |a, _, _| short(from).widen(a).to_bits()),
            32 => self.temporary([source; 3], |a, _, _| f64::from(single(a)).to_bits()),
            _ => source,
        };
        if let Some(rounding) = opcode.take_with(|name| Rounding::named(name.strip_suffix('i')?)) {
            wide = self.temporary([wide; 3], move |a, _, _| rounding.to_integer(f64::from_bits(a)).to_bits());
        }
        if opcode.take("sat") && to.is_float() {
            wide = self.temporary([wide; 3], |a, _, _| match f64::from_bits(a) {
                x if x > 0.0 => x.min(1.0).to_bits(),
                _ => 0,
            });
        }
        let wide = [wide; 3];
        match (to.bits, opcode.take_with(Rounding::named).unwrap_or(Rounding::Nearest)) {
            _ if !to.is_float() => {
                let new = Integer::of(to);
                let for_nan = new.extend(u64::from(from.bits == 64 || to.bits == 64) << (to.bits - 1));
                self.compute(target, wide, move |a, _, _| match f64::from_bits(a) {
                    x if x.is_nan() => for_nan,
                    x => new.saturate(x as i128),
                });
            }
            (16, Rounding::Nearest) => self.compute(target, wide, move |a, _, _| short(to).narrow(f64::from_bits(a))),
            (32, Rounding::Nearest) => self.compute(target, wide, |a, _, _| bits_of_single(f64::from_bits(a) as f32)),
            (32, rounding) => {
                self.compute(target, wide, move |a, _, _| bits_of_single(rounding.to_single((f64::from_bits(a), 0.0))));
            }
            (64, _) => self.copy(target, wide[0]),
            _ => return Err(unknown()),
        }
        if flush && to.is_float() && to.bits == 32 {
            self.flush_subnormals(32, target, target);
        }
        Ok(())
    }
}

fn short(ty: Type) -> Short {
    Short(if ty.kind == Kind::BrainFloat { 7 } else { 10 })
}
