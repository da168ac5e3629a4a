//! Arithmetic on floats of 32 and 64 bits. An approximate instruction is as exact as the host's function.

use super::Decoder;
use super::integer::orders_that_hold;
use super::opcode::{Opcode, unknown};
use super::rounding::{Rounding, exact_product, exact_sum};
use crate::fault::Result;
use crate::kernel::Register;
use crate::ptx::Operand;

pub fn single(bits: u64) -> f32 {
    f32::from_bits(bits as u32)
}

pub fn bits_of_single(x: f32) -> u64 {
    x.to_bits().into()
}

/// Defines a method that decodes what rounds to nearest, or does not round.
macro_rules! nearest {
    ($method:ident, $read:path, $write:path) => {
        fn $method(&mut self, opcode: &mut Opcode, d: Register, s: [Register; 3]) -> Result<()> {
            match opcode.name {
                "add" => self.compute(d, s, |a, b, _| $write($read(a) + $read(b))),
                "sub" => self.compute(d, s, |a, b, _| $write($read(a) - $read(b))),
                "mul" => self.compute(d, s, |a, b, _| $write($read(a) * $read(b))),
                "div" => self.compute(d, s, |a, b, _| $write($read(a) / $read(b))),
                "fma" | "mad" => self.compute(d, s, |a, b, c| $write($read(a).mul_add($read(b), $read(c)))),
                "neg" => self.compute(d, s, |a, _, _| $write(-$read(a))),
                "abs" => self.compute(d, s, |a, _, _| $write($read(a).abs())),
                "copysign" => self.compute(d, s, |a, b, _| $write($read(b).copysign($read(a)))),
                // Equal operands may be zeros, of which the negative one is the less.
                "min" => self.compute(d, s, |a, b, _| match $read(a) == $read(b) {
                    true => a | b,
                    false => $write($read(a).min($read(b))),
                }),
                "max" => self.compute(d, s, |a, b, _| match $read(a) == $read(b) {
                    true => a & b,
                    false => $write($read(a).max($read(b))),
                }),
                "sqrt" => self.compute(d, s, |a, _, _| $write($read(a).sqrt())),
                "rcp" => self.compute(d, s, |a, _, _| $write($read(a).recip())),
                "rsqrt" => self.compute(d, s, |a, _, _| $write($read(a).sqrt().recip())),
                "ex2" => self.compute(d, s, |a, _, _| $write($read(a).exp2())),
                "lg2" => self.compute(d, s, |a, _, _| $write($read(a).log2())),
                "sin" => self.compute(d, s, |a, _, _| $write($read(a).sin())),
                "cos" => self.compute(d, s, |a, _, _| $write($read(a).cos())),
                "tanh" => self.compute(d, s, |a, _, _| $write($read(a).tanh())),
                "setp" => {
                    let ((less, equal, greater), unordered) = opcode.take_with(comparison).ok_or_else(unknown)?;
                    self.compute(d, s, move |a, b, _| {
                        let (a, b) = ($read(a), $read(b));
                        let ordered = (less & (a < b)) | (equal & (a == b)) | (greater & (a > b));
                        u64::from(ordered | (unordered & (a.is_nan() | b.is_nan())))
                    });
                }
                _ => return Err(unknown()),
            }
            Ok(())
        }
    };
}

impl Decoder<'_> {
    pub(super) fn float(&mut self, opcode: &mut Opcode, operands: &[Operand]) -> Result<()> {
        let (bits, flush) = (opcode.ty()?.bits, opcode.take("ftz"));
        let (target, mut sources) = self.target_and_sources(operands)?;
        if flush {
            for source in &mut sources[..operands.len() - 1] {
                let flushed = self.new_register();
                self.flush_subnormals(bits, flushed, *source);
                *source = flushed;
            }
        }
        opcode.take_any(&["approx", "full"]);
        match (bits, opcode.take_with(Rounding::named).unwrap_or(Rounding::Nearest)) {
            (32, Rounding::Nearest) => self.nearest_single(opcode, target, sources),
            (64, Rounding::Nearest) => self.nearest_double(opcode, target, sources),
            (_, rounding) => self.directed(opcode.name, bits, rounding, target, sources),
        }?;
        if flush && opcode.name != "setp" {
            self.flush_subnormals(bits, target, target);
        }
        Ok(())
    }

    nearest!(nearest_single, single, bits_of_single);
    nearest!(nearest_double, f64::from_bits, f64::to_bits);

    fn directed(&mut self, name: &str, bits: u32, rounding: Rounding, d: Register, s: [Register; 3]) -> Result<()> {
        let exact: fn(f64, f64, f64) -> (f64, f64) = match (name, bits) {
            ("add", 32 | 64) => |a, b, _| exact_sum(a, b),
            ("sub", 32 | 64) => |a, b, _| exact_sum(a, -b),
            ("mul", 32 | 64) => |a, b, _| exact_product(a, b),
            // A double holds the product of two singles.
            ("fma", 32) => |a, b, c| exact_sum(a * b, c),
            _ => return Err(unknown()),
        };
        self.compute(d, s, move |a, b, c| match bits {
            32 => bits_of_single(rounding.to_single(exact(single(a).into(), single(b).into(), single(c).into()))),
            _ => rounding.to_double(exact(f64::from_bits(a), f64::from_bits(b), f64::from_bits(c))).to_bits(),
        });
        Ok(())
    }

    pub(super) fn flush_subnormals(&mut self, bits: u32, target: Register, source: Register) {
        let (exponent, sign) = if bits == 32 { (0xff << 23, 1 << 31) } else { (0x7ff << 52, 1 << 63) };
        self.compute(target, [source; 3], move |a, _, _| if a & exponent == 0 { a & sign } else { a });
    }
}

/// The orders in which a comparison holds, and whether it holds for NaN.
fn comparison(name: &str) -> Option<((bool, bool, bool), bool)> {
    match name {
        "num" => Some(((true, true, true), false)),
        "nan" => Some(((false, false, false), true)),
        _ => Some((orders_that_hold(name.trim_end_matches('u'))?, name.ends_with('u'))),
    }
}
