//! Checks a call's arguments against what the export assumed: ranks, sizes, ranges, guards and constants.

use rustc_hash::FxHashMap;
use unjit_graph::{Literal, Type};

use super::argument::Argument;
use super::expression::Expression;
use super::numbers;
use super::saved::{Program, Range, Size};
use super::tree::{Leaf, describe, miscounted};
use super::writer::{Value, Writer};
use crate::load::error::Result;

/// An export assumes that a free size is at least this, but PyTorch then takes 0 and 1 too.
const ASSUMED_MINIMUM: i64 = 2;

/// A size of an argument, or an int that is an argument, and what the program says of it.
struct Measure<'a> {
    value: Value,
    /// As "dimension 0 of input `x`".
    name: String,
    expected: Expression<'a>,
}

struct Checker<'a, 'w, 'b> {
    w: &'w mut Writer<'b>,
    leaves: &'a [Leaf],
    by_path: FxHashMap<&'a [Literal], Value>,
    /// Each symbol's value, and the name of the measure that gave it.
    symbols: FxHashMap<&'a str, (Value, &'a str)>,
    /// The name of the first measure of each form.
    names: FxHashMap<Linear<'a>, &'a str>,
}

/// `inputs` are those of the graph for which the `leaves` stand.
pub fn check(w: &mut Writer, program: &Program, inputs: &[&Argument], leaves: &[Leaf]) -> Result<()> {
    let mut measures = Vec::new();
    for (input, leaf) in inputs.iter().zip(leaves) {
        measures.extend(measure(w, program, input, leaf)?);
    }
    let by_path = leaves.iter().map(|leaf| (&leaf.path[..], leaf.value)).collect();
    let names =
        measures.iter().rev().filter_map(|measure| Some((linear(&measure.expected)?, &*measure.name))).collect();
    let mut checker = Checker { w, leaves, by_path, symbols: FxHashMap::default(), names };
    checker.check_measures(&measures)?;
    // `2*s0` is a size that the caller can see, so its range is checked before that of `s0`.
    let (derived, alone): (Vec<_>, Vec<_>) =
        program.range_constraints.iter().partition(|(key, _)| key.contains(['*', '+']));
    derived.into_iter().chain(alone).try_for_each(|(key, range)| checker.check_range(key, range))?;
    program.guards_code.iter().try_for_each(|guard| checker.check_guard(guard))
}

/// Requires that `comparison(value, bound)` holds, as in "{name} must be {relation}{bound}".
fn compare(w: &mut Writer, name: &str, value: Value, (comparison, relation): (&str, &str), bound: Value) -> Result<()> {
    let (holds, name) = (w.call(comparison, &[value, bound])?, w.constant(Literal::Str(name.into()))?);
    let message = format!("{{}} must be {relation}{{}} in this exported program, not {{}}");
    w.require(holds, &message, &[name, bound, value])
}

const EQUAL: (&str, &str) = ("aten::eq", "");
const AT_LEAST: (&str, &str) = ("aten::ge", "at least ");
const AT_MOST: (&str, &str) = ("aten::le", "at most ");

/// Checks a tensor's rank or a constant's value, and returns what is left to check.
fn measure<'a>(w: &mut Writer, program: &'a Program, input: &Argument, leaf: &Leaf) -> Result<Vec<Measure<'a>>> {
    let (graph, name) = (&program.graph_module.graph, format!("input `{}`", describe(&leaf.path)));
    let mut sizes = Vec::new();
    match input {
        Argument::Constant(Literal::Float(value)) if value.0.is_nan() => {
            let is_nan = w.call("aten::isnan.float", &[leaf.value])?;
            let name = w.constant(Literal::Str(name))?;
            w.require(is_nan, "{} must be nan in this exported program", &[name])?;
        }
        Argument::Constant(literal) => {
            let constant = w.constant(literal.clone())?;
            compare(w, &name, leaf.value, EQUAL, constant)?;
        }
        Argument::Name(int) if let Some(size) = graph.sym_int_values.get(int) => sizes.push((leaf.value, name, size)),
        Argument::Name(tensor) if let Some(meta) = graph.tensor_values.get(tensor) => {
            let (rank, expected) = (w.call("aten::dim", &[leaf.value])?, w.int(meta.sizes.len() as i64)?);
            compare(w, &format!("the number of dimensions of {name}"), rank, EQUAL, expected)?;
            for (index, size) in (0..).zip(&meta.sizes) {
                let dim = w.int(index)?;
                w.charge(&name)?;
                sizes.push((
                    w.call("aten::size.int", &[leaf.value, dim])?,
                    format!("dimension {index} of {name}"),
                    size,
                ));
            }
        }
        _ => return Err(miscounted()),
    }
    let mut measures = Vec::new();
    for (value, name, size) in sizes {
        let expected = match size {
            Size::Fixed(size) => Some(Expression::Constant(Literal::Int(*size))),
            Size::Symbolic { expr_str } => parse(w, expr_str, "size")?,
        };
        measures.extend(expected.map(|expected| Measure { value, name, expected }));
    }
    Ok(measures)
}

/// What cannot be read cannot be checked, so it is refused.
fn parse<'a>(w: &mut Writer, text: &'a str, what: &str) -> Result<Option<Expression<'a>>> {
    w.budget.spend(text.len().saturating_mul(size_of::<Expression>()))?;
    let parsed = Expression::parse(text);
    if parsed.is_none() {
        w.refuse_one(&format!("the {what} `{text:.200}`"))?;
    }
    Ok(parsed)
}

/// The symbol, the factor and the offset of `factor * symbol + offset`, which is all that `Dim`s can derive.
type Linear<'a> = (&'a str, i64, i64);

fn linear<'a>(expression: &Expression<'a>) -> Option<Linear<'a>> {
    let Expression::Call(function, operands) = expression else {
        return if let Expression::Name(symbol) = expression { Some((symbol, 1, 0)) } else { None };
    };
    let ([Expression::Constant(Literal::Int(number)), rest] | [rest, Expression::Constant(Literal::Int(number))]) =
        &operands[..]
    else {
        return None;
    };
    let (symbol, factor, offset) = linear(rest)?;
    match *function {
        "Add" | "add" => Some((symbol, factor, offset.checked_add(*number)?)),
        "Mul" | "mul" => Some((symbol, factor.checked_mul(*number)?, offset.checked_mul(*number)?)),
        _ => None,
    }
}

impl<'a> Checker<'a, '_, '_> {
    fn is_known(&self, expression: &Expression) -> bool {
        !expression.any_name(&|symbol| !self.symbols.contains_key(symbol))
    }

    /// The first measure of each symbol gives its value, and a symbol alone comes before one that must be solved for.
    fn check_measures(&mut self, measures: &'a [Measure<'a>]) -> Result<()> {
        let (alone, derived): (Vec<_>, Vec<_>) =
            measures.iter().partition(|m| matches!(m.expected, Expression::Name(_)));
        let mut to_compare = Vec::new();
        for measure in alone.into_iter().chain(derived) {
            match linear(&measure.expected).filter(|(symbol, ..)| !self.symbols.contains_key(symbol)) {
                Some((symbol, factor, offset)) => {
                    let value = self.solve(measure, factor, offset)?;
                    self.symbols.insert(symbol, (value, &measure.name));
                }
                None => to_compare.push(measure),
            }
        }
        for Measure { value, name, expected } in to_compare {
            // A symbol that no argument gives is one that the graph computes, and asserts, itself.
            if self.is_known(expected) {
                let source = linear(expected).and_then(|(symbol, ..)| self.symbols.get(symbol));
                let name = source.map_or_else(|| name.clone(), |(_, source)| format!("given {source}, {name}"));
                let expected = self.evaluate(expected)?;
                compare(self.w, &name, *value, EQUAL, expected)?;
            }
        }
        Ok(())
    }

    fn solve(&mut self, Measure { value, name, .. }: &Measure, factor: i64, offset: i64) -> Result<Value> {
        if (factor, offset) == (1, 0) {
            return Ok(*value);
        }
        let w = &mut *self.w;
        let form = if offset == 0 {
            format!("a multiple of {factor}")
        } else {
            format!("a multiple of {factor} plus {offset}")
        };
        let (factor, offset, zero) = (w.int(factor)?, w.int(offset)?, w.int(0)?);
        let multiple = w.call("aten::sub.int", &[*value, offset])?;
        let left_over = w.call("aten::remainder.int", &[multiple, factor])?;
        let (divides, name) = (w.call("aten::eq", &[left_over, zero])?, w.constant(Literal::Str(name.clone()))?);
        w.require(divides, &format!("{{}} must be {form} in this exported program, not {{}}"), &[name, *value])?;
        w.call("aten::floordiv.int", &[multiple, factor])
    }

    fn check_range(&mut self, key: &'a str, range: &Range) -> Result<()> {
        // The range of a size that depends on data is asserted in the graph.
        let Some(expression) = parse(self.w, key, "size")?.filter(|expression| self.is_known(expression)) else {
            return Ok(());
        };
        let value = self.evaluate(&expression)?;
        let name = &linear(&expression)
            .and_then(|form| self.names.get(&form))
            .map_or_else(|| format!("the size {key}"), |name| (*name).into());
        let bounds = [(AT_LEAST, range.min_val.filter(|least| *least > ASSUMED_MINIMUM)), (AT_MOST, range.max_val)];
        for (relation, bound) in bounds {
            if let Some(bound) = bound {
                let bound = self.w.int(bound)?;
                compare(self.w, name, value, relation, bound)?;
            }
        }
        Ok(())
    }

    fn check_guard(&mut self, guard: &'a str) -> Result<()> {
        let Some(expression) = parse(self.w, guard, "guard")? else { return Ok(()) };
        let (holds, guard) = (self.evaluate(&expression)?, self.w.constant(Literal::Str(guard.into()))?);
        self.w.require(holds, "this exported program needs {}, where L holds the inputs", &[guard])
    }

    /// The argument that a guard names, as `L['batch']['rows']`.
    fn argument(&self, mut expression: &Expression) -> Option<Value> {
        let mut path = Vec::new();
        while *expression != Expression::Name("L") {
            let (object, step) = match expression {
                Expression::Attribute(object, field) => (object, Literal::Str((*field).into())),
                Expression::Index(object, key) if let Expression::Constant(key) = &**key => (object, key.clone()),
                _ => return None,
            };
            path.insert(0, step);
            expression = object;
        }
        let find = |path: &[Literal]| self.by_path.get(path).copied();
        find(&path).or_else(|| match &path[..] {
            [Literal::Str(all), Literal::Int(index)] if all == "flat_args" => {
                Some(self.leaves.get(usize::try_from(*index).ok()?)?.value)
            }
            // The items of `*args` and of `**kwargs` have become parameters.
            [Literal::Str(args), Literal::Int(index), rest @ ..] => {
                find(&[&[Literal::Str(format!("{args}_{index}"))], rest].concat())
            }
            [_kwargs, rest @ ..] => find(rest),
            [] => None,
        })
    }

    fn evaluate(&mut self, expression: &Expression) -> Result<Value> {
        match expression {
            Expression::Constant(literal) => self.w.constant(literal.clone()),
            Expression::Name("inf") => self.w.constant(Literal::Float(unjit_graph::Float(f64::INFINITY))),
            Expression::Name(symbol) if let Some((value, _)) = self.symbols.get(symbol) => Ok(*value),
            _ if let Some(value) = self.argument(expression) => Ok(value),
            Expression::Index(list, index) => {
                let operands = [self.evaluate(list)?, self.evaluate(index)?];
                self.w.call_as("aten::__getitem__.t", &operands, Type::Int)
            }
            Expression::Call(function, operands) => {
                let operands = operands.iter().map(|operand| self.evaluate(operand)).collect::<Result<Vec<_>>>()?;
                match *function {
                    "size" | "stride" | "storage_offset" => self.w.call(&format!("aten::{function}"), &operands),
                    _ => numbers::call(self.w, function, &operands),
                }
            }
            Expression::Name(name) | Expression::Attribute(_, name) => {
                self.w.refuse_one(&format!("a guard on `{name}`"))
            }
        }
    }
}
