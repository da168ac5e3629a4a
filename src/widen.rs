//! Changes a model's weights to float32.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use unjit_graph::{Cell, DType, Heap, Literal, Shape, Type};
use unjit_runtime as runtime;

use crate::{Model, Result, Tensor, import};

fn is_half(dtype: DType) -> bool {
    matches!(dtype, DType::F16 | DType::BF16)
}

/// Parameters and buffers change from any float type. Other tensors change from the half types alone, since freezing
/// a model makes constants of its weights. Returns None if nothing changes.
pub(crate) fn model(model: &Model) -> Result<Option<Model>> {
    let mut program = model.program().clone();
    let (mut weights, mut packed) = (HashSet::new(), HashSet::new());
    for cell in &program.heap.cells {
        let Cell::Object { class, fields } = cell else { continue };
        for (field, value) in program.classes[class.index()].fields.iter().zip(fields) {
            match value {
                Literal::Cell(cell) if field.is_weight => _ = weights.insert(cell.index()),
                _ if matches!(field.ty, Type::Opaque(_)) => value.for_each_cell(&mut |c| _ = packed.insert(c.index())),
                _ => {}
            }
        }
    }
    let changes = |cell, dtype| match dtype {
        DType::F64 => weights.contains(&cell),
        _ => is_half(dtype) && !packed.contains(&cell),
    };
    let changed = convert(&mut program.heap, changes)?;
    if changed.is_empty() {
        return Ok(None);
    }
    program.inputs.iter_mut().flatten().for_each(|input| widen_shape(&mut input.shape, &changed));
    let core = runtime::Model::new(Arc::new(program), import::settings_for(model.threads, model.device))?;
    Ok(Some(Model { core: Arc::new(core), ..model.clone() }))
}

pub(crate) fn state(heap: &mut Heap) -> Result<()> {
    convert(heap, |_, dtype| is_half(dtype)).map(drop)
}

fn widen_shape(shape: &mut Shape, changed: &HashSet<DType>) {
    match shape {
        Shape::Tensor { dtype, .. } if changed.contains(dtype) => *dtype = DType::F32,
        Shape::Sequence(items) => items.iter_mut().for_each(|item| widen_shape(item, changed)),
        Shape::Dict(entries) => entries.iter_mut().for_each(|(_, item)| widen_shape(item, changed)),
        _ => {}
    }
}

/// Converts whole storages, so that views of one stay views. Returns the dtypes that it met.
fn convert(heap: &mut Heap, changes: impl Fn(usize, DType) -> bool) -> Result<HashSet<DType>> {
    let (mut converted, mut still_used) = (HashMap::new(), HashSet::new());
    for index in 0..heap.cells.len() {
        let Cell::Tensor(tensor) = &heap.cells[index] else { continue };
        let (storage, dtype) = (tensor.storage, tensor.dtype);
        let Some(public) = crate::DType::of(dtype).filter(|_| changes(index, dtype)) else {
            still_used.insert(storage);
            continue;
        };
        if let Entry::Vacant(entry) = converted.entry((storage, dtype)) {
            let bytes = &heap.storages[storage.index()];
            let count = bytes.len() / dtype.size();
            let wide =
                Tensor::from_bytes(&bytes[..count * dtype.size()], public, &[count])?.to_dtype(crate::DType::F32)?;
            entry.insert(heap.add_storage(wide.as_bytes()?.to_vec()));
        }
        if let Cell::Tensor(tensor) = &mut heap.cells[index] {
            (tensor.storage, tensor.dtype) = (converted[&(storage, dtype)], DType::F32);
        }
    }
    for (storage, _) in converted.keys().filter(|(storage, _)| !still_used.contains(storage)) {
        heap.storages[storage.index()] = Default::default();
    }
    Ok(converted.into_keys().map(|(_, dtype)| dtype).collect())
}
