//! Evaluates the constants that saved code spells out: defaults, `Final` attributes, enum members and `CONSTANTS`.

use unjit_graph::{Cell, Literal, Type};

use super::library::Library;
use super::syntax::{Expression, Form};
use super::values::Tree;
use super::{Code, types};
use crate::load::error::Result;
use crate::load::limits::check_nesting;
use crate::load::pickle::Value;

impl<'a> Library<'a> {
    /// The constant that a dotted name stands for, if it stands for one.
    pub fn named_constant(&mut self, path: &str) -> Result<Option<(Literal, Type)>> {
        if let Some(index) = path.strip_prefix("CONSTANTS.c").and_then(|index| index.parse::<usize>().ok()) {
            let table = &self.archive.constants;
            let Some(id) = table.items(table.root)?.get(index) else { return Ok(None) };
            let literal = self.value(Tree::Constants, *id, 0)?;
            // Packed weights and members of enums are tuples here, so only the pickle knows their types.
            let named = match table[*id] {
                Value::Object { class: name, .. } | Value::Call { function: name, .. } => {
                    self.named_type(table.global(name)?, 0)?
                }
                _ => None,
            };
            let ty = named.map_or_else(|| self.type_of(&literal, 0), Ok)?;
            return Ok(Some((literal, ty)));
        }
        let Some((owner, wanted)) = path.rsplit_once('.') else { return Ok(None) };
        let Some((name, value)) = self.members(owner)?.find(|(name, _)| *name == wanted) else { return Ok(None) };
        Ok(Some((self.charged(Literal::enum_member(owner, name, value.clone()))?, Type::Enum(owner.into()))))
    }

    pub fn type_of(&self, literal: &Literal, depth: usize) -> Result<Type> {
        check_nesting(depth)?;
        self.budget.spend(size_of::<Type>())?;
        let all = |items: &mut dyn Iterator<Item = &Literal>| -> Result<Vec<_>> {
            items.map(|item| self.type_of(item, depth + 1)).collect()
        };
        let common = |items: &mut dyn Iterator<Item = &Literal>| all(items).map(types::common).map(Box::new);
        Ok(match literal {
            Literal::None => Type::None,
            Literal::Bool(_) => Type::Bool,
            Literal::Int(_) => Type::Int,
            Literal::Float(_) => Type::Float,
            Literal::Complex(..) => Type::Complex,
            Literal::Str(_) => Type::Str,
            Literal::Device => Type::Device,
            _ if literal.is_sparse_tensor() => Type::Tensor,
            Literal::Tuple(items) => Type::Tuple(all(&mut items.iter())?),
            Literal::Cell(cell) => match &self.heap.cells[cell.index()] {
                Cell::Tensor(_) => Type::Tensor,
                Cell::List(items) => Type::List(common(&mut items.iter())?),
                Cell::Dict(entries) => {
                    Type::Dict(common(&mut entries.iter().map(|e| &e.0))?, common(&mut entries.iter().map(|e| &e.1))?)
                }
                Cell::Object { class, .. } => {
                    Type::Class(self.classes.get_index(class.index()).map(|(name, _)| name.clone()).unwrap_or_default())
                }
            },
        })
    }

    pub fn literal(&mut self, code: Code<'a>, expression: &Expression<'a>) -> Result<Literal> {
        let not_constant = || code.error(expression.offset, "expected a constant");
        let mut all = |items: &mut dyn Iterator<Item = &Expression<'a>>| -> Result<Vec<_>> {
            items.map(|item| self.literal(code, item)).collect()
        };
        match &expression.form {
            Form::Literal(literal) => Ok(literal.clone()),
            Form::Tuple(items) => all(&mut items.iter()).map(Literal::Tuple),
            Form::List(items) => all(&mut items.iter()).and_then(|items| self.add_cell(Cell::List(items))),
            Form::Dict(entries) => {
                let (keys, values) = (all(&mut entries.iter().map(|e| &e.0))?, all(&mut entries.iter().map(|e| &e.1))?);
                self.add_cell(Cell::Dict(keys.into_iter().zip(values).collect()))
            }
            Form::Call(callee, arguments) => match (&*callee.dotted_name().ok_or_else(not_constant)?.1, &arguments[..])
            {
                ("annotate", [_, annotated]) => self.literal(code, &annotated.value),
                ("torch.device", _) => Ok(Literal::Device),
                // The constructor of a named tuple.
                (name, _) if name.starts_with("__torch__.") => {
                    all(&mut arguments.iter().map(|argument| &argument.value)).map(Literal::Tuple)
                }
                _ => Err(not_constant()),
            },
            _ => {
                let (_, path) = expression.dotted_name().ok_or_else(not_constant)?;
                Ok(self.named_constant(&path)?.ok_or_else(not_constant)?.0)
            }
        }
    }
}
