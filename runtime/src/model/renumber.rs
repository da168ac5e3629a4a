//! Gives the cells of a program new numbers.

use unjit_graph::{Block, Cell, CellId, Literal, Op, Program};

use crate::Result;

/// For each cell, its new number. One that nothing reaches may have none.
pub(super) type NewIds = Vec<Option<CellId>>;

/// Keeps the cells that the program reaches, and puts each after those that it holds.
pub(super) fn renumber(program: &mut Program) -> Result<NewIds> {
    let old = std::mem::take(&mut program.heap.cells);
    let (mut ids, mut is_open): (NewIds, _) = (vec![None; old.len()], vec![false; old.len()]);
    let mut pending = Vec::new();
    for_each_named_cell(program, &mut |cell| pending.push(*cell));
    while let Some(&cell) = pending.last() {
        let mut waiting = Vec::new();
        old[cell.index()].for_each_child(&mut |child| waiting.extend(ids[child.index()].is_none().then_some(child)));
        if !waiting.is_empty() {
            ensure!(!std::mem::replace(&mut is_open[cell.index()], true), "a value of the model holds itself");
            pending.extend(waiting.into_iter().rev());
            continue;
        }
        pending.pop();
        if ids[cell.index()].is_none() {
            let mut contents = old[cell.index()].clone();
            for_each_literal(&mut contents, |literal| for_each_cell(literal, &mut |child| rename(child, &ids)));
            ids[cell.index()] = Some(program.heap.add(contents));
        }
    }
    for_each_named_cell(program, &mut |cell| rename(cell, &ids));
    Ok(ids)
}

fn rename(cell: &mut CellId, ids: &NewIds) {
    *cell = ids[cell.index()].unwrap_or(*cell);
}

fn for_each_literal(cell: &mut Cell, visit: impl FnMut(&mut Literal)) {
    match cell {
        Cell::Tensor(_) => {}
        Cell::List(items) | Cell::Object { fields: items, .. } => items.iter_mut().for_each(visit),
        Cell::Dict(entries) => entries.iter_mut().flat_map(|(key, item)| [key, item]).for_each(visit),
    }
}

fn for_each_cell(literal: &mut Literal, visit: &mut dyn FnMut(&mut CellId)) {
    match literal {
        Literal::Cell(cell) => visit(cell),
        Literal::Tuple(items) => items.iter_mut().for_each(|item| for_each_cell(item, visit)),
        _ => {}
    }
}

/// Visits the top module, and each cell that the code names.
pub(super) fn for_each_named_cell(program: &mut Program, visit: &mut dyn FnMut(&mut CellId)) {
    fn in_block(block: &mut Block, visit: &mut dyn FnMut(&mut CellId)) {
        for node in &mut block.nodes {
            if let Op::Constant(literal) = &mut node.op {
                for_each_cell(literal, visit);
            }
            node.blocks.iter_mut().for_each(|nested| in_block(nested, visit));
        }
    }
    visit(&mut program.root);
    for function in &mut program.functions {
        let defaults = function.parameters.iter_mut().filter_map(|parameter| parameter.default.as_mut());
        defaults.for_each(|default| for_each_cell(default, visit));
        in_block(&mut function.graph.body, visit);
    }
}
