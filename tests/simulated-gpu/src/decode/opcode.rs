use crate::fault::{Fault, Result, fault};
use crate::ptx::Type;

/// An instruction's name, types and modifiers. A modifier that nothing takes is an error, so none is ignored.
pub struct Opcode<'a> {
    pub name: &'a str,
    pub types: Vec<Type>,
    modifiers: Vec<&'a str>,
}

pub fn unknown() -> Fault {
    fault!(InvalidPtx, "unknown instruction; add it under tests/simulated-gpu/src/decode")
}

impl<'a> Opcode<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut parts = text.split('.');
        let name = parts.next().unwrap_or_default();
        let types = parts.clone().filter_map(Type::named).collect();
        Opcode { name, types, modifiers: parts.filter(|part| Type::named(part).is_none()).collect() }
    }

    pub fn ty(&self) -> Result<Type> {
        self.types.last().copied().ok_or_else(unknown)
    }

    pub fn take(&mut self, modifier: &str) -> bool {
        self.take_any(&[modifier]).is_some()
    }

    pub fn take_any(&mut self, choices: &[&str]) -> Option<&'a str> {
        self.take_with(|modifier| choices.contains(&modifier).then_some(modifier))
    }

    pub fn take_with<T>(&mut self, read: impl Fn(&'a str) -> Option<T>) -> Option<T> {
        let (index, value) = self.modifiers.iter().enumerate().find_map(|(index, part)| Some((index, read(part)?)))?;
        self.modifiers.remove(index);
        Some(value)
    }

    pub fn finish(self) -> Result<()> {
        if self.modifiers.is_empty() { Ok(()) } else { Err(unknown()) }
    }
}
