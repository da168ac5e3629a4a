//! Changes the dtype of a model's weights.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};

use unjit_graph::{Cell, CellId, Class, DType, Heap, Literal, Shape, Type};

use crate::{Instance, Result, Tensor};

/// Which float tensors change, besides parameters and buffers.
#[derive(Clone, Copy)]
pub(crate) enum Others {
    None,
    /// Those of a half type, wherever they are.
    Half,
    /// All that have dimensions. Freezing a model makes such constants of its weights.
    All,
}

impl Instance {
    /// An instance that goes on from this one's state with float32 weights, as after PyTorch's `Module.float`.
    pub fn to_float32(&self) -> Result<Instance> {
        self.to_dtype(crate::DType::F32)
    }

    /// An instance that goes on from this one's state with its float parameters and buffers in another float dtype, as
    /// after PyTorch's `Module.to`. A frozen model has none, and its constant tensors change in their place.
    pub fn to_dtype(&self, dtype: crate::DType) -> Result<Instance> {
        let others = match dtype {
            crate::DType::F32 => Others::Half,
            _ if self.model().weights("").is_empty() => Others::All,
            _ => Others::None,
        };
        retype(self, "", dtype, others)?.map_or_else(|| self.try_clone(), Ok)
    }
}

/// Changes the weights of a module and of its submodules. Returns None if nothing changes.
pub(crate) fn retype(instance: &Instance, module: &str, to: crate::DType, others: Others) -> Result<Option<Instance>> {
    let model = instance.model();
    ensure!(to.internal().is_float(), "a model's weights change to float16, bfloat16, float32 or float64, not to {to}");
    let top = model.module_cell(module).ok_or_else(|| invalid!("the model has no submodule {module:?}"))?;
    let (mut program, mut state) = (model.program().clone(), model.core.save_state(&instance.state)?);
    let classes = &model.program().classes;

    let chosen = choose(&program.heap, classes, Some(top), others);
    let changed = convert(&mut program.heap, &chosen, to)?;
    let chosen = choose(&state.heap, classes, model.core.cell_in(&state, top), others);
    if convert(&mut state.heap, &chosen, to)?.is_empty() && changed.is_empty() {
        return Ok(None);
    }
    if module.is_empty() {
        program.inputs.iter_mut().flatten().for_each(|input| retype_shape(&mut input.shape, &changed, to.internal()));
    }
    let model = model.with_program(program)?;
    Ok(Some(Instance { state: model.core.load_state(&state)?, model }))
}

/// The cells that change, if they are float tensors. Quantized layers keep the weights that they have packed.
fn choose(heap: &Heap, classes: &[Class], top: Option<CellId>, others: Others) -> HashSet<CellId> {
    let fields_of = |cell: CellId| match &heap.cells[cell.index()] {
        Cell::Object { class, fields } => classes[class.index()].fields.iter().zip(&fields[..]),
        _ => [].iter().zip(&[][..]),
    };
    let all = || (0..heap.cells.len()).map(CellId::new);
    let is_other = |cell: &CellId| match (&heap.cells[cell.index()], others) {
        (Cell::Tensor(tensor), Others::Half) => matches!(tensor.dtype, DType::F16 | DType::BF16),
        (Cell::Tensor(tensor), Others::All) => !tensor.sizes.is_empty(),
        _ => false,
    };
    let mut chosen: HashSet<_> = all().filter(is_other).collect();
    for (_, packed) in all().flat_map(fields_of).filter(|(field, _)| matches!(field.ty, Type::Opaque(_))) {
        packed.for_each_cell(&mut |cell| _ = chosen.remove(&cell));
    }
    let (mut pending, mut seen) = (Vec::from_iter(top), HashSet::new());
    while let Some(object) = pending.pop() {
        for (field, value) in fields_of(object) {
            match *value {
                Literal::Cell(cell) if field.is_weight => _ = chosen.insert(cell),
                Literal::Cell(cell) if seen.insert(cell) => pending.push(cell),
                _ => {}
            }
        }
    }
    chosen
}

fn retype_shape(shape: &mut Shape, changed: &HashSet<DType>, to: DType) {
    match shape {
        Shape::Tensor { dtype, .. } if changed.contains(dtype) => *dtype = to,
        Shape::Sequence(items) => items.iter_mut().for_each(|item| retype_shape(item, changed, to)),
        Shape::Dict(entries) => entries.iter_mut().for_each(|(_, item)| retype_shape(item, changed, to)),
        _ => {}
    }
}

/// Converts whole storages, so that views of one stay views. Returns the dtypes that it met.
fn convert(heap: &mut Heap, chosen: &HashSet<CellId>, to: crate::DType) -> Result<HashSet<DType>> {
    let (mut converted, mut still_used) = (HashMap::new(), HashSet::new());
    for index in 0..heap.cells.len() {
        let Cell::Tensor(tensor) = &heap.cells[index] else { continue };
        let (storage, dtype) = (tensor.storage, tensor.dtype);
        let changes = dtype.is_float() && dtype != to.internal() && chosen.contains(&CellId::new(index));
        let Some(from) = crate::DType::of(dtype).filter(|_| changes) else {
            still_used.insert(storage);
            continue;
        };
        if let Entry::Vacant(entry) = converted.entry((storage, dtype)) {
            let bytes = &heap.storages[storage.index()];
            let count = bytes.len() / dtype.size();
            let elements = Tensor::from_bytes(&bytes[..count * dtype.size()], from, &[count])?.to_dtype(to)?;
            entry.insert(heap.add_storage(elements.as_bytes()?.to_vec()));
        }
        if let Cell::Tensor(tensor) = &mut heap.cells[index] {
            (tensor.storage, tensor.dtype) = (converted[&(storage, dtype)], to.internal());
        }
    }
    for (storage, _) in converted.keys().filter(|(storage, _)| !still_used.contains(storage)) {
        heap.storages[storage.index()] = Default::default();
    }
    Ok(converted.into_keys().map(|(_, dtype)| dtype).collect())
}
