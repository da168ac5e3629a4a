//! Parses the pickles that libtorch and `torch.save` write. A call in one is only recorded: nothing is looked up or run.

use rustc_hash::FxHashMap;

use super::error::{LoadError, Result, damaged};
use super::limits::MAX_PICKLED_VALUES;

/// A value's place in its pickle. Two mentions of one value have the same id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Id(u32);

#[derive(Debug, PartialEq)]
pub enum Value {
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    Str(String),
    Tuple(Vec<Id>),
    List(Vec<Id>),
    /// Keys and values in turn.
    Dict(Vec<Id>),
    /// A dotted name.
    Global(String),
    Call {
        function: Id,
        arguments: Id,
    },
    Object {
        class: Id,
        state: Option<Id>,
    },
    Persistent(Id),
}

/// Its values may form cycles.
pub struct Pickle {
    values: Vec<Value>,
    pub root: Id,
}

impl std::ops::Index<Id> for Pickle {
    type Output = Value;

    fn index(&self, id: Id) -> &Value {
        &self.values[id.0 as usize]
    }
}

fn misplaced(expected: &str) -> LoadError {
    damaged(format!("a pickle has something else in place of {expected}"))
}

impl Pickle {
    pub fn parse(bytes: &[u8]) -> Result<Pickle> {
        let mut machine = Machine { rest: bytes, ..Machine::default() };
        loop {
            match machine.step() {
                Some(Some(root)) => return Ok(Pickle { values: machine.values, root }),
                None => {
                    return Err(damaged(format!("a pickle breaks off at byte {}", bytes.len() - machine.rest.len())));
                }
                _ if machine.values.len().max(machine.marks.len()).max(machine.memo.len()) > MAX_PICKLED_VALUES => {
                    return Err(LoadError::OverLimit(format!("a pickle has more than {MAX_PICKLED_VALUES} values")));
                }
                Some(None) => {}
            }
        }
    }

    pub fn persistent_ids(&self) -> impl Iterator<Item = Id> {
        self.values.iter().filter_map(|value| if let Value::Persistent(id) = value { Some(*id) } else { None })
    }

    /// The items of a tuple or a list, which may be wrapped in the call that gives a list its type.
    pub fn items(&self, id: Id) -> Result<&[Id]> {
        match &self[self.untagged(id)] {
            Value::Tuple(items) | Value::List(items) => Ok(items),
            _ => Err(misplaced("a sequence")),
        }
    }

    /// The container inside a call that only restores its static type; any other value as it is.
    pub fn untagged(&self, id: Id) -> Id {
        const TAGS: [&str; 5] =
            ["restore_type_tag", "build_intlist", "build_doublelist", "build_boollist", "build_tensorlist"];
        if let Value::Call { function, arguments } = &self[id]
            && let (Value::Global(name), Value::Tuple(arguments)) = (&self[*function], &self[*arguments])
            && name.strip_prefix("torch.jit._pickle.").is_some_and(|name| TAGS.contains(&name))
        {
            return arguments.first().copied().unwrap_or(id);
        }
        id
    }

    pub fn tuple_of<const N: usize>(&self, id: Id) -> Result<[Id; N]> {
        self.items(id)?.try_into().map_err(|_| misplaced(&format!("{N} items")))
    }

    pub fn str(&self, id: Id) -> Result<&str> {
        if let Value::Str(text) = &self[id] { Ok(text) } else { Err(misplaced("a string")) }
    }

    pub fn global(&self, id: Id) -> Result<&str> {
        if let Value::Global(name) = &self[id] { Ok(name) } else { Err(misplaced("a name")) }
    }

    pub fn int(&self, id: Id) -> Result<i64> {
        if let Value::Int(int) = self[id] { Ok(int) } else { Err(misplaced("an int")) }
    }

    pub fn float(&self, id: Id) -> Result<f64> {
        if let Value::Float(float) = self[id] { Ok(float) } else { Err(misplaced("a float")) }
    }

    pub fn size(&self, id: Id) -> Result<usize> {
        self.int(id)?.try_into().map_err(|_| misplaced("a size"))
    }
}

#[derive(Default)]
struct Machine<'a> {
    rest: &'a [u8],
    values: Vec<Value>,
    stack: Vec<Id>,
    marks: Vec<usize>,
    memo: FxHashMap<u64, Id>,
}

impl<'a> Machine<'a> {
    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.rest.split_off(..count)
    }

    /// A little-endian number of up to 8 bytes.
    fn unsigned(&mut self, width: usize) -> Option<u64> {
        Some(self.take(width)?.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte)))
    }

    fn signed(&mut self, width: usize) -> Option<Value> {
        let unused = 8 * 8usize.checked_sub(width)? as u32;
        Some(Value::Int((self.unsigned(width)? as i64).wrapping_shl(unused).wrapping_shr(unused)))
    }

    fn string(&mut self, width: usize) -> Option<Value> {
        let length = self.unsigned(width)?.try_into().ok()?;
        Some(Value::Str(String::from_utf8_lossy(self.take(length)?).into_owned()))
    }

    fn line(&mut self) -> Option<&'a str> {
        let length = self.rest.iter().position(|byte| *byte == b'\n')?;
        std::str::from_utf8(&self.take(length + 1)?[..length]).ok()
    }

    fn pop_many(&mut self, count: usize) -> Option<Vec<Id>> {
        Some(self.stack.split_off(self.stack.len().checked_sub(count)?))
    }

    fn pop_to_mark(&mut self) -> Option<Vec<Id>> {
        let mark = self.marks.pop()?;
        self.pop_many(self.stack.len().checked_sub(mark)?)
    }

    fn top(&mut self) -> Option<&mut Value> {
        Some(&mut self.values[self.stack.last()?.0 as usize])
    }

    fn global_from_stack(&mut self) -> Option<Value> {
        let [module, name] = self.pop_many(2)?.try_into().ok()?;
        // A long text could be named many times over.
        let text = |id: Id| match &self.values[id.0 as usize] {
            Value::Str(text) if text.len() <= 128 => Some(text),
            _ => None,
        };
        Some(Value::Global(format!("{}.{}", text(module)?, text(name)?)))
    }

    /// An `OrderedDict` is made empty and then filled, as a dict is.
    fn call(&mut self) -> Option<Value> {
        let (arguments, function) = (self.stack.pop()?, self.stack.pop()?);
        Some(match [function, arguments].map(|id| &self.values[id.0 as usize]) {
            [Value::Global(name), Value::Tuple(items)] if name == "collections.OrderedDict" && items.is_empty() => {
                Value::Dict(Vec::new())
            }
            _ => Value::Call { function, arguments },
        })
    }

    /// Runs one opcode. Gives the root at the end, and fails on anything that PyTorch does not write.
    fn step(&mut self) -> Option<Option<Id>> {
        let opcode = self.take(1)?[0];
        let value = match opcode {
            b'N' => Value::None,
            0x88 | 0x89 => Value::Bool(opcode == 0x88),
            b'K' => Value::Int(self.unsigned(1)? as i64),
            b'M' => Value::Int(self.unsigned(2)? as i64),
            b'J' => self.signed(4)?,
            0x8a => self.unsigned(1).and_then(|width| self.signed(width as usize))?,
            b'G' => Value::Float(f64::from_bits(self.unsigned(8)?.swap_bytes())),
            b'X' => self.string(4)?,
            0x8c => self.string(1)?,
            0x8d => self.string(8)?,
            b')' => Value::Tuple(Vec::new()),
            0x85..=0x87 => Value::Tuple(self.pop_many(usize::from(opcode - 0x84))?),
            b't' => Value::Tuple(self.pop_to_mark()?),
            b']' => Value::List(Vec::new()),
            b'}' => Value::Dict(Vec::new()),
            b'c' => Value::Global(format!("{}.{}", self.line()?, self.line()?)),
            b'Q' => Value::Persistent(self.stack.pop()?),
            0x93 => self.global_from_stack()?,
            b'R' => self.call()?,
            0x81 => Value::Object { class: self.pop_many(2)?[0], state: None },
            b'.' => return self.stack.pop().map(Some),
            _ => return self.rearrange(opcode).map(|()| None),
        };
        self.stack.push(Id(self.values.len() as u32));
        self.values.push(value);
        Some(None)
    }

    /// The opcodes that make no new value.
    fn rearrange(&mut self, opcode: u8) -> Option<()> {
        match opcode {
            0x80 => drop(self.take(1)?),
            0x95 => drop(self.take(8)?),
            0x94 => drop(self.memo.insert(self.memo.len() as u64, *self.stack.last()?)),
            b'(' => self.marks.push(self.stack.len()),
            b'q' | b'r' => {
                let key = self.unsigned(if opcode == b'q' { 1 } else { 4 })?;
                self.memo.insert(key, *self.stack.last()?);
            }
            b'h' | b'j' => {
                let key = self.unsigned(if opcode == b'h' { 1 } else { 4 })?;
                self.stack.push(*self.memo.get(&key)?);
            }
            b'a' | b'e' => {
                let added = if opcode == b'a' { self.pop_many(1) } else { self.pop_to_mark() }?;
                let Value::List(items) = self.top()? else { return None };
                items.extend(added);
            }
            b's' | b'u' => {
                let added = if opcode == b's' { self.pop_many(2) } else { self.pop_to_mark() };
                let Value::Dict(entries) = self.top()? else { return None };
                entries.extend(added.filter(|added| added.len() % 2 == 0)?);
            }
            b'b' => {
                let saved = self.stack.pop()?;
                match self.top()? {
                    Value::Object { state: state @ None, .. } => *state = Some(saved),
                    // The `_metadata` of a state dict, which only numbers its modules' versions.
                    Value::Dict(_) => {}
                    _ => return None,
                }
            }
            _ => return None,
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn root_of(bytes: &[u8]) -> Value {
        let mut pickle = Pickle::parse(bytes).unwrap();
        pickle.values.swap_remove(pickle.root.0 as usize)
    }

    #[test]
    fn numbers_keep_their_sign_and_width() {
        assert_eq!(root_of(b"\x80\x02K\xff."), Value::Int(255));
        assert_eq!(root_of(b"M\xff\xff."), Value::Int(65535));
        assert_eq!(root_of(b"J\xfe\xff\xff\xff."), Value::Int(-2));
        assert_eq!(root_of(b"\x8a\x00."), Value::Int(0));
        assert_eq!(root_of(b"\x8a\x08\x00\x00\x00\x00\x00\x00\x00\x80."), Value::Int(i64::MIN));
        assert_eq!(root_of(b"G\xbf\xf8\x00\x00\x00\x00\x00\x00."), Value::Float(-1.5));
        assert!(Pickle::parse(b"\x8a\x09\x00\x00\x00\x00\x00\x00\x00\x00\x01.").is_err());
    }

    #[test]
    fn a_memoized_value_keeps_its_identity() {
        let pickle = Pickle::parse(b"]q\x00h\x00]\x87.").unwrap();
        let [first, second, third] = pickle.tuple_of(pickle.root).unwrap();
        assert!(first == second && first != third);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_run_of_opcodes_is_refused_or_has_a_root(
            opcodes in prop::collection::vec(prop::sample::select(&b"NKJ\x8aX)\x85\x87t]}QR\x81(qhaesub.\x00\x01"[..]), 0..24),
        ) {
            if let Ok(pickle) = Pickle::parse(&opcodes) {
                prop_assert!((pickle.root.0 as usize) < pickle.values.len());
            }
        }
    }
}
