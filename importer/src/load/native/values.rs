//! Builds the heap from the archive's pickles. The constructors that a pickle may name are those listed here.

use unjit_graph::{Cell, Float, Literal};

use super::annotations::BUILTIN_CLASSES;
use super::library::Library;
use crate::load::error::{LoadError, Result, damaged};
use crate::load::limits::check_nesting;
use crate::load::pickle::{Id, Pickle, Value};
use crate::module::Restore;

/// Which pickle an id belongs to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Tree {
    Data,
    Constants,
}

impl Tree {
    /// Where its storages are.
    pub fn folder(self) -> &'static str {
        if self == Tree::Data { "data" } else { "constants" }
    }
}

impl<'a> Library<'a> {
    pub fn pickle(&self, tree: Tree) -> &'a Pickle {
        if tree == Tree::Data { &self.archive.data } else { &self.archive.constants }
    }

    /// Pays for a literal that is a copy.
    pub fn charged(&self, literal: Literal) -> Result<Literal> {
        fn size(literal: &Literal) -> usize {
            match literal {
                Literal::Str(text) => size_of::<Literal>() + text.len(),
                Literal::Tuple(items) => size_of::<Literal>() + items.iter().map(size).sum::<usize>(),
                _ => size_of::<Literal>(),
            }
        }
        self.budget.spend(size(&literal)).map(|()| literal)
    }

    fn height<'l>(&self, items: impl IntoIterator<Item = &'l Literal>) -> usize {
        let height = |item: &Literal| match item {
            Literal::Cell(cell) => self.heights[cell.index()],
            Literal::Tuple(items) => self.height(items),
            _ => 0,
        };
        1 + items.into_iter().map(height).max().unwrap_or(0)
    }

    pub fn add_cell(&mut self, cell: Cell) -> Result<Literal> {
        let height = match &cell {
            Cell::Tensor(_) => 0,
            Cell::List(items) | Cell::Object { fields: items, .. } => self.height(items),
            Cell::Dict(entries) => self.height(entries.iter().flat_map(|(key, value)| [key, value])),
        };
        check_nesting(height)?;
        self.budget.spend(size_of::<Cell>())?;
        self.heights.push(height);
        Ok(Literal::Cell(self.heap.add(cell)))
    }

    pub fn values(&mut self, tree: Tree, ids: &[Id], depth: usize) -> Result<Vec<Literal>> {
        ids.iter().map(|id| self.value(tree, *id, depth + 1)).collect()
    }

    /// A cycle runs into the limit on nesting.
    pub fn value(&mut self, tree: Tree, id: Id, depth: usize) -> Result<Literal> {
        check_nesting(depth)?;
        self.budget.spend(size_of::<Literal>())?;
        let (pickle, id) = (self.pickle(tree), self.pickle(tree).untagged(id));
        if let Some(cell) = self.cells.get(&(tree, id)) {
            return Ok(Literal::Cell(*cell));
        }
        let literal = match &pickle[id] {
            Value::None => Literal::None,
            Value::Bool(value) => Literal::Bool(*value),
            Value::Int(value) => Literal::Int(*value),
            Value::Float(value) => Literal::Float(Float(*value)),
            Value::Str(text) => self.charged(Literal::Str(text.clone()))?,
            Value::Tuple(items) => Literal::Tuple(self.values(tree, items, depth)?),
            Value::List(items) => self.values(tree, items, depth).and_then(|items| self.add_cell(Cell::List(items)))?,
            Value::Dict(entries) => {
                let mut items = self.values(tree, entries, depth)?.into_iter();
                self.add_cell(Cell::Dict(std::iter::from_fn(|| items.next().zip(items.next())).collect()))?
            }
            Value::Call { function, arguments } => self.constructed(tree, id, *function, *arguments, depth)?,
            Value::Object { class, state: Some(state) } => match pickle.global(*class)? {
                class if class.starts_with(BUILTIN_CLASSES) => self.packed(tree, class, *state, depth)?,
                class => self.object(tree, class, *state, depth)?,
            },
            Value::Global(name) => return Err(LoadError::Unsupported(format!("the Python object {name:?}"))),
            Value::Object { state: None, .. } | Value::Persistent(_) => return Err(damaged("a value is unfinished")),
        };
        if let Literal::Cell(cell) = literal {
            self.cells.insert((tree, id), cell);
        }
        Ok(literal)
    }

    fn constructed(&mut self, tree: Tree, call: Id, function: Id, arguments: Id, depth: usize) -> Result<Literal> {
        let pickle = self.pickle(tree);
        match pickle.global(function)? {
            "torch._utils._rebuild_tensor_v2" | "torch._utils._rebuild_qtensor" => self.tensor(tree, call),
            "torch._utils._rebuild_parameter" => self.value(tree, pickle.tuple_of::<3>(arguments)?[0], depth + 1),
            "torch._utils._rebuild_sparse_tensor" => self.sparse_tensor(tree, arguments, depth),
            "torch.device" => Ok(Literal::Device),
            "builtins.complex" => {
                let [real, imaginary] = pickle.tuple_of(arguments)?;
                Ok(Literal::Complex(Float(pickle.float(real)?), Float(pickle.float(imaginary)?)))
            }
            name if self.members(name)?.next().is_some() => {
                let value = self.value(tree, arguments, depth + 1)?;
                let member = self.members(name)?.find(|(_, known)| **known == value);
                let (member, _) = member.ok_or_else(|| damaged(format!("a value is no member of {name:?}")))?;
                self.charged(Literal::enum_member(name, member, value.clone()))
            }
            name => Err(LoadError::Unsupported(format!("a call of {name:?}"))),
        }
    }

    fn sparse_tensor(&mut self, tree: Tree, arguments: Id, depth: usize) -> Result<Literal> {
        let pickle = self.pickle(tree);
        let (layout, sizes, indices, places, values) = match *pickle.items(arguments)? {
            [layout, sizes, _requires_grad, indices, values, _hooks] => (layout, sizes, indices, None, values),
            [layout, sizes, _requires_grad, starts, places, values, _hooks] => {
                (layout, sizes, starts, Some(places), values)
            }
            _ => return Err(damaged("a sparse tensor is malformed")),
        };
        let mut part = |id| self.value(tree, id, depth + 1);
        let (sizes, indices, places) = (part(sizes)?, part(indices)?, places.map(&mut part).transpose()?);
        Ok(Literal::sparse_tensor(pickle.int(layout)?, sizes, indices, places, part(values)?))
    }

    fn object(&mut self, tree: Tree, class: &str, state: Id, depth: usize) -> Result<Literal> {
        let (pickle, entry) = (self.pickle(tree), self.class(class)?);
        let attributes = entry.class.fields.len() - entry.constants.len();
        self.budget.spend(class.len() + attributes * size_of::<Literal>())?;
        let has = |method| self.function_def(&format!("{class}.{method}")).is_some();
        let (mut fields, mut restored) = (vec![None; attributes], None);
        match &pickle[pickle.untagged(state)] {
            _ if has("__getstate__") && has("__setstate__") => {
                restored = Some(self.value(tree, state, depth + 1)?);
                fields.fill(Some(Literal::None));
            }
            Value::Dict(entries) => {
                for pair in entries.chunks_exact(2) {
                    let name = pickle.str(pair[0])?;
                    self.budget.spend(size_of::<Literal>() + name.len())?;
                    let index = entry.field_indices.get(name).filter(|index| **index < attributes);
                    if let Some(index) = index {
                        fields[*index] = Some(self.value(tree, pair[1], depth + 1)?);
                    }
                }
            }
            _ => {}
        }
        let fields = fields.into_iter().collect::<Option<Vec<_>>>();
        let mut fields = fields.ok_or_else(|| damaged(format!("an object of {class:?} lacks an attribute")))?;
        for constant in &entry.constants {
            fields.push(self.charged(constant.clone())?);
        }
        let literal = self.add_cell(Cell::Object { class: entry.id, fields })?;
        if let (Literal::Cell(object), Some(state)) = (&literal, restored) {
            self.restores.push(Restore { object: *object, state });
        }
        Ok(literal)
    }
}
