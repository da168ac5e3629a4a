//! Makes the model that follows a change. It shares the old one's packed weights, and takes over a state.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use unjit_graph::{Cell, CellId, Heap, Literal, Program};

use super::draft::{Draft, Part};
use super::renumber::NewIds;
use super::{Model, Options, State, mutation};
use crate::ir::Cells;
use crate::value::heap::{Saver, instantiate, value_of};
use crate::{Result, Tensor, Value};

impl Model {
    /// The same model with other options, on the same device, and a copy of the state for it.
    pub fn with_options(&self, state: &State, options: Options) -> Result<(Model, State)> {
        self.finish(Draft::of(&self.cells), state, options)
    }

    pub(super) fn finish(&self, mut draft: Draft, state: &State, options: Options) -> Result<(Model, State)> {
        let (values, mut parts) = (state.lock()?, Part::all(&self.cells));
        // What stops being state, as a batch norm's statistics do in eval mode, becomes a constant with the value that
        // it has now. That may end further branches, and so further state.
        let (cells, ids) = loop {
            let (program, ids) = draft.finished()?;
            let shared = self.unchanged_tensors(&program, &ids);
            let cells = mutation::sort_cells(Arc::new(program), options.default_dtype, &shared)?;
            let ended: Vec<_> = parts.extract_if(.., |part| has_ended(*part, &cells, &ids)).collect();
            if ended.is_empty() {
                break (cells, ids);
            }
            draft.keep(&values, &ended)?;
        };
        let carried = carry(&self.cells, &values, &cells, &ids)?;
        let storage_of = |tensor: &Tensor| Arc::as_ptr(tensor.storage()).addr();
        let constants = (0..cells.program.heap.cells.len()).filter_map(|cell| cells.constant(CellId::new(cell)));
        let storages: FxHashSet<_> = constants.filter_map(Value::as_tensor).map(storage_of).collect();
        let mut model = Model::with_cells(cells, options);
        model.plans.weights = self.plans.weights.inherit(|tensor| storages.contains(&storage_of(tensor)));
        let state = state.with_values(model.cells.clone(), carried);
        Ok((model, state))
    }

    /// The constant tensors that `program` has too, by their numbers there. Packed weights, and copies on a GPU, go by
    /// the identity of a tensor's memory.
    fn unchanged_tensors(&self, program: &Program, ids: &NewIds) -> FxHashMap<CellId, Value> {
        let (old, new) = (&self.program().heap, &program.heap);
        let unchanged = |(index, cell): (usize, &Cell)| {
            let (Cell::Tensor(tensor), Some(id)) = (cell, ids[index]) else { return None };
            let bytes = |heap: &Heap| heap.storages[tensor.storage.index()].as_ptr_range();
            let value = self.cells.constant(CellId::new(index))?;
            (new.cells[id.index()] == *cell && bytes(old) == bytes(new)).then(|| (id, value.clone()))
        };
        old.cells.iter().enumerate().filter_map(unchanged).collect()
    }
}

/// Whether a part of the old state is in the new model, and is not state there.
fn has_ended(part: Part, new: &Cells, ids: &NewIds) -> bool {
    match part {
        Part::Contents(cell) => ids[cell.index()].is_some_and(|cell| new.slot(cell).is_none()),
        Part::Binding(attribute) => ids[attribute.object.index()].is_some() && !new.is_rebound(attribute.field),
    }
}

/// The new model's state: a copy of what is state in both models, and for the rest what the new one was saved with.
fn carry(old: &Cells, values: &[Value], new: &Cells, ids: &NewIds) -> Result<Vec<Value>> {
    let mut state = new.initial_state()?;
    let (mut slots, mut copied) = (Vec::new(), Vec::new());
    // The cells that are not copied. In the copy's heap an empty list stands for each.
    let (mut known, mut replacements) = (FxHashMap::default(), Vec::new());
    for (index, id) in ids.iter().enumerate().take(old.program.heap.cells.len()) {
        let value = old.value(values, &Literal::Cell(CellId::new(index)));
        let replacement = match (old.slot(CellId::new(index)), *id) {
            (Some(_), Some(id)) if let Some(slot) = new.slot(id) => {
                slots.push(slot);
                copied.push(value);
                continue;
            }
            (_, Some(id)) => new.value(&state, &Literal::Cell(id)),
            (_, None) => continue,
        };
        known.extend(value.identity().map(|identity| (identity, CellId::new(replacements.len()))));
        replacements.push(replacement);
    }
    let stand_ins = Heap { cells: vec![Cell::List(Vec::new()); replacements.len()], storages: Vec::new() };
    let saved = Saver::onto(stand_ins, known).save(&copied)?;
    let copies = instantiate(&saved.heap, |cell| replacements.get(cell.index()).cloned())?;
    for (slot, item) in slots.into_iter().zip(&saved.items) {
        state[slot] = value_of(item, &copies);
    }
    new.reset_fields(&state, |field| !old.is_rebound(field) || !new.is_rebound(field))?;
    Ok(state)
}
