//! Finds which of a program's cells are state.
//!
//! A cell is state if a method may write to it, change it or rebind one of its fields, or if it holds a cell that is.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use unjit_graph::{Cell, CellId, DType, Effect, Program};

use super::with_host;
use crate::ir::{Cells, Field, Method, Op, Persistent, Sites};
use crate::passes::{Aliases, inline};
use crate::{Context, Result, Value, with_default_dtype};

/// `shared` has the constants that another model has made already.
pub(super) fn sort_cells(
    program: Arc<Program>,
    default_dtype: DType,
    shared: &FxHashMap<CellId, Value>,
) -> Result<Cells> {
    let all_state = Cells::all_state(program.clone());
    let (mut aliases, rebound) = with_default_dtype(default_dtype, || with_host(|cx| follow_methods(cx, &all_state)))?;
    let mut is_state: Vec<bool> = Vec::with_capacity(program.heap.cells.len());
    for (index, cell) in program.heap.cells.iter().enumerate() {
        let usage = aliases.persistent_usage(Persistent::Cell(CellId::new(index))).unwrap_or_default();
        let mut changes = match cell {
            Cell::Tensor(_) => usage.written,
            Cell::List(_) | Cell::Dict(_) => usage.mutated,
            Cell::Object { class, fields } => {
                (0..fields.len()).any(|index| rebound.contains(&Field { class: *class, index }))
            }
        };
        cell.for_each_child(&mut |child| changes |= is_state[child.index()]);
        is_state.push(changes);
    }
    let cells = (0..is_state.len()).map(|index| Persistent::Cell(CellId::new(index)));
    let all = cells.chain(rebound.iter().copied().map(Persistent::Field));
    let written = all.filter(|&memory| aliases.persistent_usage(memory).is_some_and(|usage| usage.written)).collect();
    Cells::new(program, &is_state, rebound, written, shared)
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

/// The aliases of all that outlives a call, over every method of every object, and the fields that are really rebound.
/// Methods are inlined first, so that what only training would write does not count.
fn follow_methods(cx: &Context, cells: &Cells) -> Result<(Aliases, FxHashSet<Field>)> {
    let (heap, mut aliases, mut rebound) = (&cells.program.heap, Aliases::default(), FxHashSet::default());
    let changes = functions_with(&cells.program, |op| match op {
        unjit_graph::Op::Primitive(op) => matches!(op.signature().effect, Effect::Write | Effect::Mutate),
        other => matches!(other, unjit_graph::Op::SetField { .. }),
    });
    for object in (0..heap.cells.len()).map(CellId::new) {
        let Some((class, _)) = cells.program.object(object) else { continue };
        for &function in class.methods.values().filter(|function| changes[function.index()]) {
            let graph = inline(cx, cells, Method { object, function }, &mut Sites::default())?;
            aliases.add(&graph);
            graph
                .body
                .walk(&mut |node| rebound.extend(if let Op::SetField(field) = node.op { Some(field) } else { None }));
        }
    }
    for (index, cell) in heap.cells.iter().enumerate() {
        let own = Persistent::Cell(CellId::new(index));
        match cell {
            Cell::Tensor(tensor) => aliases.join_persistent(own, Persistent::Storage(tensor.storage)),
            Cell::List(_) | Cell::Dict(_) => {
                cell.for_each_child(&mut |child| aliases.join_persistent(own, Persistent::Cell(child)))
            }
            Cell::Object { class, fields } => {
                for (index, value) in fields.iter().enumerate() {
                    let field = Persistent::Field(Field { class: *class, index });
                    // Only a field that is read from an object unknown until the call, or set, has a class of its own.
                    if aliases.persistent_usage(field).is_some() {
                        value.for_each_cell(&mut |child| aliases.join_persistent(field, Persistent::Cell(child)));
                    }
                }
            }
        }
    }
    Ok((aliases, rebound))
}
