//! Finishes loading: runs the `__setstate__` methods that a loader left, and keeps the objects that they make.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use unjit_graph::{Block, CellId, Class, FunctionId, Literal, Program};
use unjit_kernels::Threads;

use super::renumber::for_each_named_cell;
use super::{Model, Options};
use crate::ir::{Cells, Method};
use crate::{Limits, Result, Saved};

const TIME_LIMIT: Duration = Duration::from_secs(60);

/// Each of `restores` is an object and its saved state. Afterwards the program has no `__setstate__` methods.
pub fn restore(program: &mut Program, restores: &[(CellId, Literal)]) -> Result<()> {
    let restored = if restores.is_empty() { None } else { Some(run_all(program, restores)?) };
    remove_methods(program, "__setstate__", |_| true);
    remove_weight_setters(program);
    let Some((old, Saved { heap, items })) = restored else { return Ok(()) };
    let new: FxHashMap<_, _> = old.into_iter().zip(items).collect();
    for_each_named_cell(program, &mut |cell| {
        if let Some(Literal::Cell(renamed)) = new.get(cell) {
            *cell = *renamed;
        }
    });
    program.heap = heap;
    program.verify().map_err(|fault| invalid!("__setstate__ made values that cannot be saved: {fault}"))
}

fn remove_methods(program: &mut Program, name: &str, of: impl Fn(&Class) -> bool) {
    for class in program.classes.iter_mut().filter(|class| of(class)) {
        if let Some(function) = class.methods.shift_remove(name) {
            // The body goes too, or the fields that it sets would count as rebound.
            let graph = &mut program.functions[function.index()].graph;
            let parameters: Vec<_> = (0..graph.body.parameters.len()).map(unjit_graph::ValueId::new).collect();
            graph.value_count = parameters.len();
            graph.body = Block { results: parameters[..1].to_vec(), parameters, nodes: Vec::new() };
        }
    }
}

/// PyTorch's quantized layers export the method that `__setstate__` packs their weights with. It would make all those
/// weights state, so it goes unless the model's own code calls it.
fn remove_weight_setters(program: &mut Program) {
    const SETTER: &str = "set_weight_bias";
    fn calls(block: &Block, callees: &[FunctionId]) -> bool {
        block.nodes.iter().any(|node| {
            matches!(node.op, unjit_graph::Op::Call { function } if callees.contains(&function))
                || node.blocks.iter().any(|nested| calls(nested, callees))
        })
    }
    let is_layer = |class: &Class| class.name.starts_with("__torch__.torch.") && class.name.contains(".quantized.");
    let layers = program.classes.iter().filter(|class| is_layer(class));
    let setters: Vec<_> = layers.filter_map(|class| class.methods.get(SETTER).copied()).collect();
    let is_caller = |(index, function): (usize, &unjit_graph::Function)| {
        calls(&function.graph.body, &setters) && !setters.contains(&FunctionId::new(index))
    };
    if !program.functions.iter().enumerate().any(is_caller) {
        remove_methods(program, SETTER, is_layer);
    }
}

/// Returns the cells that the program names, and their values afterwards.
fn run_all(program: &mut Program, restores: &[(CellId, Literal)]) -> Result<(Vec<CellId>, Saved)> {
    let cells = Cells::all_state(Arc::new(program.clone()));
    let model = Model::with_cells(cells, Options::plain(Threads::ONE, None));
    let (state, limits) =
        (model.new_state()?, Limits { deadline: Some(Instant::now() + TIME_LIMIT), ..Limits::default() });
    let values = state.lock()?;
    for (object, saved) in restores {
        let function = program.object(*object).and_then(|(class, _)| class.methods.get("__setstate__"));
        let function = *function.ok_or_else(|| invalid!("an object has saved state and no __setstate__"))?;
        // The saved state is part of the model, which must keep its sharing, so no caller hands it over.
        let arguments = vec![model.cells.value(&values, saved)];
        model.run(
            &state,
            &values,
            Method { object: *object, function },
            arguments,
            limits,
            super::Observer::Profile(None),
        )?;
    }
    let mut named = Vec::new();
    for_each_named_cell(program, &mut |cell| named.push(*cell));
    let values: Vec<_> = named.iter().map(|&cell| model.cells.value(&values, &Literal::Cell(cell))).collect();
    Ok((named, Saved::of(&values)?))
}
