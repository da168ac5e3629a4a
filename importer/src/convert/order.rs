//! Puts functions in the order that a program needs: each after those that it calls.

use unjit_graph::{Block, Function, FunctionId, Op};

use super::ConvertError;

fn renumber(block: &mut Block, new_ids: &[FunctionId]) {
    for node in &mut block.nodes {
        if let Op::Call { function } = &mut node.op {
            *function = new_ids[function.index()];
        }
        node.blocks.iter_mut().for_each(|nested| renumber(nested, new_ids));
    }
}

/// Sorts the functions, and returns the new id of each.
pub(super) fn callees_first(functions: &mut Vec<Function>) -> Result<Vec<FunctionId>, ConvertError> {
    let (mut callers, mut waiting) = (vec![Vec::new(); functions.len()], vec![0usize; functions.len()]);
    for (caller, function) in functions.iter().enumerate() {
        function.graph.body.walk(&mut |node| {
            if let Op::Call { function } = node.op {
                callers[function.index()].push(caller);
                waiting[caller] += 1;
            }
        });
    }
    let mut order: Vec<usize> = (0..functions.len()).filter(|&index| waiting[index] == 0).collect();
    let mut new_ids = vec![FunctionId(0); functions.len()];
    for position in 0..functions.len() {
        let &next =
            order.get(position).ok_or_else(|| ConvertError::Malformed("its functions call one another".into()))?;
        new_ids[next] = FunctionId::new(position);
        for &caller in &callers[next] {
            waiting[caller] -= 1;
            order.extend((waiting[caller] == 0).then_some(caller));
        }
    }
    let mut numbered: Vec<_> = new_ids.iter().zip(std::mem::take(functions)).collect();
    numbered.sort_unstable_by_key(|(id, _)| **id);
    functions.extend(numbered.into_iter().map(|(_, function)| function));
    functions.iter_mut().for_each(|function| renumber(&mut function.graph.body, &new_ids));
    Ok(new_ids)
}
