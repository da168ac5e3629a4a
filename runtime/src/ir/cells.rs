//! A program's cells, which are its saved tensors, containers and objects. Each is either a constant, which all instances
//! share, or state, of which each has its own.

use std::sync::{Arc, OnceLock};

use rustc_hash::{FxHashMap, FxHashSet};
use unjit_graph::{Cell, CellId, FunctionId, Literal, Program};

use super::Field;
use crate::value::heap::{Maker, instantiate, literal_with};
use crate::{Result, Value};

/// A method of one object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Method {
    pub object: CellId,
    pub function: FunctionId,
}

/// Memory that outlives a call, and so joins the classes of different methods.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Persistent {
    Cell(CellId),
    Field(Field),
    Storage(unjit_graph::StorageId),
}

enum Kind {
    Constant(Value),
    /// With its index in an instance's state.
    State(usize),
}

pub(crate) struct Cells {
    pub program: Arc<Program>,
    kinds: Vec<Kind>,
    /// The fields that a method may set.
    rebound: FxHashSet<Field>,
    written: FxHashSet<Persistent>,
    /// Whether any method may write to the elements of a tensor that is state.
    pub writes_state: bool,
    by_identity: FxHashMap<usize, CellId>,
    module_names: OnceLock<FxHashMap<CellId, String>>,
}

impl Cells {
    /// Takes every cell for state, and every field that some code sets for one that is rebound.
    pub fn all_state(program: Arc<Program>) -> Cells {
        let mut rebound = FxHashSet::default();
        for function in &program.functions {
            function.graph.body.walk(&mut |node| {
                if let unjit_graph::Op::SetField { class, field } = node.op {
                    rebound.insert(Field { class, index: field });
                }
            });
        }
        let kinds = (0..program.heap.cells.len()).map(Kind::State).collect();
        let (written, by_identity, module_names) = Default::default();
        Cells { program, kinds, rebound, written, writes_state: true, by_identity, module_names }
    }

    /// Makes constants of the cells that are not state. `written` is the memory that a method may write to, and
    /// `shared` has the constants that another model has made already.
    pub fn new(
        program: Arc<Program>,
        is_state: &[bool],
        rebound: FxHashSet<Field>,
        written: FxHashSet<Persistent>,
        shared: &FxHashMap<CellId, Value>,
    ) -> Result<Cells> {
        let made = |cell: CellId| if is_state[cell.index()] { Some(Value::None) } else { shared.get(&cell).cloned() };
        let values = instantiate(&program.heap, made)?;
        let (mut kinds, mut by_identity, mut slots) = (Vec::new(), FxHashMap::default(), 0..);
        for (index, value) in values.into_iter().enumerate() {
            value.freeze();
            by_identity.extend(value.identity().map(|identity| (identity, CellId::new(index))));
            kinds.push(if is_state[index] { Kind::State(slots.next().unwrap_or(0)) } else { Kind::Constant(value) });
        }
        let writes_state = !written.is_empty();
        Ok(Cells { program, kinds, rebound, written, writes_state, by_identity, module_names: OnceLock::new() })
    }

    pub fn constant(&self, cell: CellId) -> Option<&Value> {
        if let Kind::Constant(value) = self.kinds.get(cell.index())? { Some(value) } else { None }
    }

    pub fn slot(&self, cell: CellId) -> Option<usize> {
        if let Kind::State(slot) = self.kinds.get(cell.index())? { Some(*slot) } else { None }
    }

    /// The cell that a constant is.
    pub fn cell_of(&self, value: &Value) -> Option<CellId> {
        self.by_identity.get(&value.identity()?).copied()
    }

    pub fn is_written(&self, persistent: Persistent) -> bool {
        self.written.contains(&persistent)
    }

    pub fn is_rebound(&self, field: Field) -> bool {
        self.rebound.contains(&field)
    }

    /// The saved value of an object's field, if no method rebinds it.
    pub fn fixed_field(&self, object: CellId, field: Field) -> Option<&Literal> {
        match &self.program.heap.cells[object.index()] {
            Cell::Object { class, fields } if *class == field.class && !self.is_rebound(field) => {
                fields.get(field.index)
            }
            _ => None,
        }
    }

    pub fn module_name(&self, module: CellId) -> &str {
        let names = self
            .module_names
            .get_or_init(|| self.program.modules().into_iter().map(|(name, cell)| (cell, name)).collect());
        names.get(&module).map_or("", String::as_str)
    }

    /// A literal's value in an instance with this state.
    pub fn value(&self, state: &[Value], literal: &Literal) -> Value {
        literal_with(literal, &|cell| self.cell(state, cell))
    }

    fn cell(&self, state: &[Value], cell: CellId) -> Value {
        self.constant(cell).or_else(|| state.get(self.slot(cell)?)).cloned().unwrap_or_default()
    }

    /// The cells that are state, each with its index in an instance's.
    pub fn slots(&self) -> impl Iterator<Item = (CellId, usize)> {
        (0..self.kinds.len()).map(CellId::new).filter_map(|cell| Some((cell, self.slot(cell)?)))
    }

    pub fn state_cells(&self) -> impl Iterator<Item = &Cell> {
        self.slots().map(|(cell, _)| &self.program.heap.cells[cell.index()])
    }

    /// Gives the chosen fields of the objects in `state` their saved values.
    pub fn reset_fields(&self, state: &[Value], is_chosen: impl Fn(Field) -> bool) -> Result<()> {
        for (cell, value) in self.state_cells().zip(state) {
            let (Cell::Object { class, fields: saved }, Value::Object(object)) = (cell, value) else { continue };
            for (index, (field, saved)) in object.fields.write()?.iter_mut().zip(saved).enumerate() {
                if is_chosen(Field { class: *class, index }) {
                    *field = self.value(state, saved);
                }
            }
        }
        Ok(())
    }

    /// The state as the file has it.
    pub fn initial_state(&self) -> Result<Vec<Value>> {
        let (mut maker, mut state) = (Maker::new(&self.program.heap), Vec::new());
        for cell in self.state_cells() {
            state.push(maker.make(cell, &|cell| self.cell(&state, cell))?);
        }
        Ok(state)
    }
}
