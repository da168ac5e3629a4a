//! The text form, for people and for snapshot tests. Nothing parses it.

use std::fmt::{Display, Formatter, Result};

use crate::{Block, Graph, Literal, Op, Program};

fn commas(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

impl Display for Literal {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Literal::None => f.write_str("None"),
            Literal::Bool(value) => f.write_str(if *value { "True" } else { "False" }),
            Literal::Int(value) => write!(f, "{value}"),
            Literal::Float(value) => write!(f, "{:?}", value.0),
            Literal::Complex(re, im) => write!(f, "({:?}{:+?}j)", re.0, im.0),
            Literal::Str(text) => write!(f, "{text:?}"),
            Literal::Device => f.write_str("cpu"),
            Literal::Tuple(items) => write!(f, "({})", commas(items)),
            Literal::Cell(cell) => write!(f, "{cell}"),
        }
    }
}

impl Display for Op {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Op::Constant(literal) => write!(f, "constant[{literal}]"),
            Op::If => f.write_str("if"),
            Op::Loop => f.write_str("loop"),
            Op::Call { function } => write!(f, "call[{function}]"),
            Op::NewObject { class } => write!(f, "new_object[{class}]"),
            Op::GetField { class, field } => write!(f, "get_field[{class}.{field}]"),
            Op::SetField { class, field } => write!(f, "set_field[{class}.{field}]"),
            Op::IsInstance { types } => write!(f, "is_instance[{}]", commas(types).escape_debug()),
            Op::MakeTuple => f.write_str("make_tuple"),
            Op::MakeList => f.write_str("make_list"),
            Op::MakeDict => f.write_str("make_dict"),
            Op::Unpack => f.write_str("unpack"),
            Op::Unsupported { what } => write!(f, "unsupported[{what:?}]"),
            Op::Primitive(op) => f.write_str(op.signature().name),
        }
    }
}

fn write_block<O: Display>(f: &mut Formatter<'_>, block: &Block<O>, indent: usize) -> Result {
    let (outer, inner) = (" ".repeat(indent), " ".repeat(indent + 2));
    if !block.parameters.is_empty() {
        write!(f, "({}) ", commas(&block.parameters))?;
    }
    writeln!(f, "{{")?;
    for node in &block.nodes {
        let assign = if node.outputs.is_empty() { "" } else { " = " };
        write!(f, "{inner}{}{assign}{}({})", commas(&node.outputs), node.op, commas(&node.inputs))?;
        for nested in &node.blocks {
            f.write_str(" ")?;
            write_block(f, nested, indent + 2)?;
        }
        writeln!(f)?;
    }
    if !block.results.is_empty() {
        writeln!(f, "{inner}yield {}", commas(&block.results))?;
    }
    write!(f, "{outer}}}")
}

impl<O: Display> Display for Graph<O> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write_block(f, &self.body, 0)
    }
}

impl Display for Program {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        for (index, function) in self.functions.iter().enumerate() {
            writeln!(f, "function{index} {} {}", function.name.escape_debug(), function.graph)?;
        }
        Ok(())
    }
}
