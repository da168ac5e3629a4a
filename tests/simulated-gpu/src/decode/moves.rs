use super::Decoder;
use super::opcode::{Opcode, unknown};
use crate::fault::Result;
use crate::memory::window;
use crate::ptx::{Operand, Space};

impl Decoder<'_> {
    pub(super) fn movement(&mut self, opcode: &mut Opcode, operands: &[Operand]) -> Result<()> {
        let bits = opcode.ty()?.bits as usize;
        match (opcode.name, operands) {
            ("mov", [Operand::List(parts), whole]) => {
                let whole = self.register(whole)?;
                for (index, part) in self.registers(parts)?.into_iter().enumerate() {
                    let shift = index * bits / parts.len();
                    self.compute(part, [whole; 3], move |whole, _, _| whole >> shift);
                }
            }
            ("mov", [whole, Operand::List(parts)]) => {
                let (whole, width) = (self.register(whole)?, bits / parts.len().max(2));
                let mut packed = self.constant(0);
                for part in self.registers(parts)?.into_iter().rev() {
                    let mask = (1 << width) - 1;
                    packed = self.temporary([packed, part, part], move |high, part, _| (high << width) | (part & mask));
                }
                self.copy(whole, packed);
            }
            ("mov", [_, _]) => {
                let (target, [source, ..]) = self.target_and_sources(operands)?;
                self.copy(target, source);
            }
            ("selp", [_, _, _, _]) => {
                let (target, sources) = self.target_and_sources(operands)?;
                self.compute(target, sources, |a, b, predicate| if predicate & 1 == 1 { a } else { b });
            }
            ("cvta", [_, _]) => {
                let start = window(opcode.take_with(Space::named).ok_or_else(unknown)?);
                let change = if opcode.take("to") { start.wrapping_neg() } else { start };
                let (target, sources) = self.target_and_sources(operands)?;
                self.compute(target, sources, move |address, _, _| address.wrapping_add(change));
            }
            _ => return Err(unknown()),
        }
        Ok(())
    }
}
