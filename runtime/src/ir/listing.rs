//! A graph as text for people and for snapshot tests: constants stand where they are used, and values are numbered in order.

use std::fmt::{Display, Formatter, Result};

use unjit_graph::ValueId;

use super::{Block, Graph, Op};

pub(crate) struct Listing<'g>(pub &'g Graph);

struct Writer<'w, 'f> {
    out: &'w mut Formatter<'f>,
    /// The text of each value that has been defined.
    names: Vec<String>,
    defined: usize,
}

impl Display for Listing<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        Writer { out, names: vec![String::new(); self.0.value_count], defined: 0 }.block(&self.0.body, 0)
    }
}

impl Writer<'_, '_> {
    fn define(&mut self, values: &[ValueId]) -> String {
        for value in values {
            self.names[value.index()] = format!("%{}", self.defined);
            self.defined += 1;
        }
        self.list(values)
    }

    fn list(&self, values: &[ValueId]) -> String {
        values.iter().map(|value| self.names[value.index()].as_str()).collect::<Vec<_>>().join(", ")
    }

    fn block(&mut self, block: &Block, depth: usize) -> Result {
        let (outer, inner) = ("  ".repeat(depth), "  ".repeat(depth + 1));
        let parameters = self.define(&block.parameters);
        if !parameters.is_empty() {
            write!(self.out, "({parameters}) ")?;
        }
        writeln!(self.out, "{{")?;
        for node in &block.nodes {
            if let Op::Constant(value) = &node.op {
                self.names[node.outputs[0].index()] = format!("{value:?}");
                continue;
            }
            let (inputs, outputs) = (self.list(&node.inputs), self.define(&node.outputs));
            write!(self.out, "{inner}{outputs}{}{}({inputs})", if outputs.is_empty() { "" } else { " = " }, node.op)?;
            for nested in &node.blocks {
                self.out.write_str(" ")?;
                self.block(nested, depth + 1)?;
            }
            writeln!(self.out)?;
        }
        if !block.results.is_empty() {
            writeln!(self.out, "{inner}yield {}", self.list(&block.results))?;
        }
        write!(self.out, "{outer}}}")
    }
}
