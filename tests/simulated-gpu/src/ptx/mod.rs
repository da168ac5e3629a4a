//! PTX as it is written.

mod parser;
mod tokens;

pub use parser::parse;

#[derive(Default)]
pub struct Module {
    pub variables: Vec<Variable>,
    pub functions: Vec<Function>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Space {
    Generic,
    Global,
    Shared,
    Local,
    Param,
}

impl Space {
    pub fn named(name: &str) -> Option<Space> {
        Some(match name {
            "global" | "const" => Space::Global,
            "shared" => Space::Shared,
            "local" => Space::Local,
            "param" => Space::Param,
            _ => return None,
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Unsigned,
    Signed,
    Float,
    BrainFloat,
    Predicate,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Type {
    pub kind: Kind,
    pub bits: u32,
}

impl Type {
    pub fn named(name: &str) -> Option<Type> {
        let (kind, bits) = match name.split_at_checked(1)? {
            ("p", "red") => return Some(Type { kind: Kind::Predicate, bits: 1 }),
            ("b", "f16") => (Kind::BrainFloat, "16"),
            ("b" | "u", bits) => (Kind::Unsigned, bits),
            ("s", bits) => (Kind::Signed, bits),
            ("f", bits) => (Kind::Float, bits),
            _ => return None,
        };
        Some(Type { kind, bits: bits.parse().ok().filter(|bits| [8, 16, 32, 64].contains(bits))? })
    }

    pub fn size(self) -> usize {
        self.bits as usize / 8
    }

    pub fn is_float(self) -> bool {
        matches!(self.kind, Kind::Float | Kind::BrainFloat)
    }
}

pub struct Variable {
    pub name: String,
    pub space: Space,
    pub align: usize,
    /// None for shared memory whose size the launch gives.
    pub size: Option<usize>,
    pub initial: Vec<u8>,
}

pub struct Function {
    pub name: String,
    pub is_entry: bool,
    pub results: Vec<Variable>,
    pub parameters: Vec<Variable>,
    pub max_threads: Option<usize>,
    pub body: Vec<Statement>,
}

pub enum Statement {
    Open,
    Close,
    Registers(Vec<String>),
    Variable(Variable),
    Label(String),
    Instruction(Instruction),
}

pub struct Instruction {
    pub line: usize,
    pub guard: Option<Operand>,
    pub opcode: String,
    pub operands: Vec<Operand>,
}

pub enum Operand {
    Name(String),
    /// `!p`
    Not(String),
    /// `value|p`
    Pair(String, String),
    /// An integer, or the bits of a float.
    Immediate(u64),
    /// `[base+offset]`
    Address(Box<Operand>, u64),
    /// `{a, b}` or `(a, b)`
    List(Vec<Operand>),
}
