//! A copy of a model's program whose heap is being changed.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};
use unjit_graph::{Cell, CellId, Literal, Program};

use super::renumber::{NewIds, renumber};
use crate::ir::{Cells, Field};
use crate::value::heap::{Maker, Saver};
use crate::{Context, Result, Tensor, Value};

/// One field of one object.
#[derive(Clone, Copy)]
pub(super) struct Attribute {
    pub object: CellId,
    pub field: Field,
}

/// A piece of a model's state.
#[derive(Clone, Copy)]
pub(super) enum Part {
    /// What a tensor, a list or a dict holds.
    Contents(CellId),
    /// An attribute that a method rebinds.
    Binding(Attribute),
}

impl Part {
    pub fn all(cells: &Cells) -> Vec<Part> {
        let mut parts = Vec::new();
        for (cell, _) in cells.slots() {
            match &cells.program.heap.cells[cell.index()] {
                Cell::Object { class, fields } => {
                    let fields = (0..fields.len()).map(|index| Field { class: *class, index });
                    let rebound = fields.filter(|&field| cells.is_rebound(field));
                    parts.extend(rebound.map(|field| Part::Binding(Attribute { object: cell, field })));
                }
                _ => parts.push(Part::Contents(cell)),
            }
        }
        parts
    }
}

/// The model's cells keep their numbers here, and new ones follow them. So a cell may refer to a later one.
pub(super) struct Draft<'m> {
    cells: &'m Cells,
    program: Program,
    /// Whether a cell was added, or may have lost its last holder.
    needs_renumbering: bool,
}

impl<'m> Draft<'m> {
    pub fn of(cells: &'m Cells) -> Self {
        Draft { cells, program: (*cells.program).clone(), needs_renumbering: false }
    }

    /// `value` shares nothing with the model.
    pub fn assign(&mut self, attribute: Attribute, value: &Value) -> Result<()> {
        let literal = self.save(FxHashMap::default(), |saver| saver.item(value))?;
        self.bind(attribute, literal);
        Ok(())
    }

    fn bind(&mut self, Attribute { object, field }: Attribute, literal: Literal) {
        if let Cell::Object { fields, .. } = &mut self.program.heap.cells[object.index()] {
            let old = std::mem::replace(&mut fields[field.index], literal);
            if old != fields[field.index] {
                old.for_each_cell(&mut |_| self.needs_renumbering = true);
            }
        }
    }

    /// Writes to constant tensors. The other views of their storages see the writes.
    pub fn write(&mut self, cx: &Context, writes: &[(CellId, Tensor)]) -> Result<()> {
        let heap = &mut self.program.heap;
        let (mut maker, mut written) = (Maker::new(heap), FxHashMap::default());
        for (cell, elements) in writes {
            let cell = &heap.cells[cell.index()];
            if let (Cell::Tensor(stored), Value::Tensor(target)) = (cell, maker.make(cell, &|_| Value::None)?) {
                cx.write(&target, elements)?;
                written.insert(stored.storage, target);
            }
        }
        drop(maker);
        for (storage, tensor) in written {
            heap.storages[storage.index()] = tensor.storage().to_bytes()?;
        }
        Ok(())
    }

    /// Makes the values that these parts have in `state` their saved ones.
    pub fn keep(&mut self, state: &[Value], parts: &[Part]) -> Result<()> {
        let cells = self.cells;
        let value_of = |cell| cells.value(state, &Literal::Cell(cell));
        let all = (0..cells.program.heap.cells.len()).map(CellId::new);
        let known = all.filter_map(|cell| Some((value_of(cell).identity()?, cell))).collect();
        let (mut contents, mut bindings) = (Vec::new(), Vec::new());
        self.save(known, |saver| {
            for &part in parts {
                match part {
                    Part::Contents(cell) => contents.push((cell, saver.contents(&value_of(cell))?)),
                    Part::Binding(attribute) => {
                        bindings.push((attribute, saver.item(&attribute.value(cells, state)?)?))
                    }
                }
            }
            Ok(())
        })?;
        for (cell, contents) in contents {
            self.needs_renumbering |= !matches!(contents, Cell::Tensor(_));
            self.program.heap.cells[cell.index()] = contents;
        }
        for (attribute, literal) in bindings {
            literal.for_each_cell(&mut |_| self.needs_renumbering = true);
            self.bind(attribute, literal);
        }
        Ok(())
    }

    /// Adds values to the heap. `known` has the cells, by identity, of those that are there already.
    fn save<R>(&mut self, known: FxHashMap<usize, CellId>, work: impl FnOnce(&mut Saver) -> Result<R>) -> Result<R> {
        let count = self.program.heap.cells.len();
        let mut saver = Saver::onto(std::mem::take(&mut self.program.heap), known);
        let result = work(&mut saver);
        self.program.heap = saver.into_heap();
        self.needs_renumbering |= self.program.heap.cells.len() > count;
        result
    }

    /// A verified program, without the cells and the bytes that are no longer used.
    pub fn finished(&self) -> Result<(Program, NewIds)> {
        let mut program = self.program.clone();
        let unchanged: NewIds = (0..program.heap.cells.len()).map(|index| Some(CellId::new(index))).collect();
        let ids = if self.needs_renumbering { renumber(&mut program)? } else { unchanged.clone() };
        if ids != unchanged {
            program.cell_numbering = FxBuildHasher.hash_one((program.cell_numbering, &ids));
        }
        let mut is_used = vec![false; program.heap.storages.len()];
        for cell in &program.heap.cells {
            if let Cell::Tensor(tensor) = cell {
                is_used[tensor.storage.index()] = true;
            }
        }
        for (bytes, _) in program.heap.storages.iter_mut().zip(is_used).filter(|(_, is_used)| !is_used) {
            *bytes = Default::default();
        }
        program.verify_heap(&program.heap).map_err(|fault| invalid!("a model cannot hold these values: {fault}"))?;
        Ok((program, ids))
    }
}

impl Attribute {
    /// The fields of its object, in an instance with this state.
    pub fn fields(self, cells: &Cells, state: &[Value]) -> Result<crate::List> {
        match cells.value(state, &Literal::Cell(self.object)) {
            Value::Object(object) => Ok(object.fields),
            other => Err(other.is_not("an object")),
        }
    }

    pub fn value(self, cells: &Cells, state: &[Value]) -> Result<Value> {
        Ok(self.fields(cells, state)?.read()[self.field.index].clone())
    }
}
