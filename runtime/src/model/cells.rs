//! Sorts a program's cells into constants, which all instances share, and state, of which each has its own.
//!
//! A cell is state if a method may write to it, change it or rebind one of its fields, or if it holds a cell that is.

use std::sync::{Arc, OnceLock};

use rustc_hash::{FxHashMap, FxHashSet};
use unjit_graph::{Cell, CellId, Effect, Literal, Program};

use super::saved::{Maker, freeze, identity, instantiate, literal_with};
use super::{Method, Sites};
use crate::ir::{Field, Op};
use crate::passes::{Aliases, Fate, Lasting, inline};
use crate::{Context, Result, Value};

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
    written: FxHashSet<Lasting>,
    /// Whether any method may write to the elements of a tensor that is state.
    pub writes_state: bool,
    by_identity: FxHashMap<usize, CellId>,
    module_names: OnceLock<FxHashMap<CellId, String>>,
}

/// For each function, whether it or one that it calls has a node that passes the test.
pub(super) fn functions_with(program: &Program, test: impl Fn(&unjit_graph::Op) -> bool) -> Vec<bool> {
    let mut found: Vec<bool> = Vec::with_capacity(program.functions.len());
    for function in &program.functions {
        let mut has = false;
        function.graph.body.walk(&mut |node| {
            has |= test(&node.op) || matches!(node.op, unjit_graph::Op::Call { function } if found[function.index()]);
        });
        found.push(has);
    }
    found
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

    pub fn new(cx: &Context, program: Arc<Program>) -> Result<Cells> {
        let mut cells = Cells::all_state(program.clone());
        let (mut aliases, rebound) = cells.follow_methods(cx)?;
        cells.rebound = rebound;
        let mut is_state: Vec<bool> = Vec::with_capacity(program.heap.cells.len());
        for (index, cell) in program.heap.cells.iter().enumerate() {
            let fate = aliases.lasting_fate(Lasting::Cell(CellId::new(index))).unwrap_or_default();
            let mut changes = match cell {
                Cell::Tensor(_) => fate.written,
                Cell::List(_) | Cell::Dict(_) => fate.mutated,
                Cell::Object { class, fields } => {
                    (0..fields.len()).any(|index| cells.rebound.contains(&Field { class: *class, index }))
                }
            };
            cell.for_each_child(&mut |child| changes |= is_state[child.index()]);
            is_state.push(changes);
        }
        let lasting = (0..is_state.len())
            .map(|index| Lasting::Cell(CellId::new(index)))
            .chain(cells.rebound.iter().copied().map(Lasting::Field));
        cells.written =
            lasting.filter(|&lasting| aliases.lasting_fate(lasting).is_some_and(|fate: Fate| fate.written)).collect();
        cells.writes_state = !cells.written.is_empty();

        let values = instantiate(&program.heap, |cell| is_state[cell.index()].then_some(Value::None))?;
        let mut slots = 0..;
        for (index, value) in values.into_iter().enumerate() {
            freeze(&value);
            cells.by_identity.extend(identity(&value).map(|identity| (identity, CellId::new(index))));
            cells.kinds[index] =
                if is_state[index] { Kind::State(slots.next().unwrap_or(0)) } else { Kind::Constant(value) };
        }
        Ok(cells)
    }

    /// The aliases of everything that lasts, over every method of every object, and the fields that are really rebound.
    /// Methods are inlined first, so that what only training would write does not count.
    fn follow_methods(&self, cx: &Context) -> Result<(Aliases, FxHashSet<Field>)> {
        let (heap, mut aliases, mut rebound) = (&self.program.heap, Aliases::default(), FxHashSet::default());
        let changes = functions_with(&self.program, |op| match op {
            unjit_graph::Op::Primitive(op) => matches!(op.signature().effect, Effect::Write | Effect::Mutate),
            other => matches!(other, unjit_graph::Op::SetField { .. }),
        });
        for object in (0..heap.cells.len()).map(CellId::new) {
            let Some((class, _)) = self.program.object(object) else { continue };
            for &function in class.methods.values().filter(|function| changes[function.index()]) {
                let graph = inline(cx, self, Method { object, function }, &mut Sites::default())?;
                aliases.add(&graph);
                graph.body.walk(&mut |node| {
                    rebound.extend(if let Op::SetField(field) = node.op { Some(field) } else { None })
                });
            }
        }
        for (index, cell) in heap.cells.iter().enumerate() {
            let own = Lasting::Cell(CellId::new(index));
            match cell {
                Cell::Tensor(tensor) => aliases.join_lasting(own, Lasting::Storage(tensor.storage)),
                Cell::List(_) | Cell::Dict(_) => {
                    cell.for_each_child(&mut |child| aliases.join_lasting(own, Lasting::Cell(child)))
                }
                Cell::Object { class, fields } => {
                    for (index, value) in fields.iter().enumerate() {
                        let field = Lasting::Field(Field { class: *class, index });
                        // Only a field that is read from an object unknown until the call, or set, has a class of its own.
                        if aliases.lasting_fate(field).is_some() {
                            value.for_each_cell(&mut |child| aliases.join_lasting(field, Lasting::Cell(child)));
                        }
                    }
                }
            }
        }
        Ok((aliases, rebound))
    }

    pub fn constant(&self, cell: CellId) -> Option<&Value> {
        if let Kind::Constant(value) = self.kinds.get(cell.index())? { Some(value) } else { None }
    }

    pub fn slot(&self, cell: CellId) -> Option<usize> {
        if let Kind::State(slot) = self.kinds.get(cell.index())? { Some(*slot) } else { None }
    }

    /// The cell that a constant is.
    pub fn cell_of(&self, value: &Value) -> Option<CellId> {
        self.by_identity.get(&identity(value)?).copied()
    }

    pub fn is_written(&self, lasting: Lasting) -> bool {
        self.written.contains(&lasting)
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

    pub fn state_cells(&self) -> impl Iterator<Item = &Cell> {
        self.program
            .heap
            .cells
            .iter()
            .zip(&self.kinds)
            .filter(|(_, kind)| matches!(kind, Kind::State(_)))
            .map(|(cell, _)| cell)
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
