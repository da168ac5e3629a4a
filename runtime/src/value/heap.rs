//! Between live values and heaps.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use unjit_graph::{Cell, CellId, Float, Heap, Literal, MAX_NESTING, StorageId, StoredTensor};

use crate::{Dict, Key, List, Object, Result, Storage, Tensor, Value};

/// Values as plain data, with their sharing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Saved {
    pub heap: Heap,
    pub items: Vec<Literal>,
}

impl Saved {
    pub fn of(values: &[Value]) -> Result<Saved> {
        Saver::new(&|_| None).save(values)
    }

    pub fn values(&self) -> Result<Vec<Value>> {
        let cells = instantiate(&self.heap, |_| None)?;
        Ok(self.items.iter().map(|item| value_of(item, &cells)).collect())
    }
}

/// A cell that `cells` lacks gives None.
pub(crate) fn value_of(literal: &Literal, cells: &[Value]) -> Value {
    literal_with(literal, &|cell| cells.get(cell.index()).cloned().unwrap_or_default())
}

pub(crate) fn literal_with(literal: &Literal, cell: &dyn Fn(CellId) -> Value) -> Value {
    match literal {
        Literal::None => Value::None,
        Literal::Bool(value) => Value::Bool(*value),
        Literal::Int(value) => Value::Int(*value),
        Literal::Float(value) => Value::Float(value.0),
        Literal::Complex(re, im) => num_complex::Complex64::new(re.0, im.0).into(),
        Literal::Str(text) => text.as_str().into(),
        Literal::Device => Value::Device,
        Literal::Tuple(items) => Value::tuple(items.iter().map(|item| literal_with(item, cell))),
        Literal::Cell(id) => cell(*id),
    }
}

/// Makes the values of a heap's cells. Their storages share the heap's bytes until they are written.
pub(crate) struct Maker<'a> {
    heap: &'a Heap,
    storages: FxHashMap<StorageId, Arc<Storage>>,
}

impl<'a> Maker<'a> {
    pub fn new(heap: &'a Heap) -> Self {
        Maker { heap, storages: FxHashMap::default() }
    }

    /// `earlier` gives the values of the cells that this one holds.
    pub fn make(&mut self, cell: &Cell, earlier: &dyn Fn(CellId) -> Value) -> Result<Value> {
        let all = |items: &[Literal]| List::new(items.iter().map(|item| literal_with(item, earlier)).collect());
        Ok(match cell {
            Cell::Tensor(tensor) => self.tensor(tensor)?.into(),
            Cell::List(items) => Value::List(all(items)),
            Cell::Object { class, fields } => Value::Object(Object { class: *class, fields: all(fields) }),
            Cell::Dict(entries) => {
                let entry =
                    |(key, value): &(_, _)| Ok((Key::new(literal_with(key, earlier))?, literal_with(value, earlier)));
                Value::Dict(Dict::new(entries.iter().map(entry).collect::<Result<_>>()?))
            }
        })
    }

    fn tensor(
        &mut self,
        StoredTensor { storage, dtype, sizes, strides, offset, quantization, is_meta, requires_grad }: &StoredTensor,
    ) -> Result<Tensor> {
        if !self.storages.contains_key(storage) {
            let bytes = self.heap.storages.get(storage.index()).ok_or_else(|| invalid!("{storage} is missing"))?;
            self.storages.insert(*storage, if *is_meta { Storage::without_elements() } else { Storage::saved(bytes)? });
        }
        let plain = Tensor::over(
            self.storages[storage].clone(),
            dtype.stored(),
            sizes[..].into(),
            strides[..].into(),
            *offset,
        )?;
        let plain = if *requires_grad { plain.as_trainable()? } else { plain };
        if dtype.is_quantized() { plain.retyped(*dtype, quantization.clone().map(Arc::new)) } else { Ok(plain) }
    }
}

/// The value of each cell, or what `substitute` gives in its place.
pub(crate) fn instantiate(heap: &Heap, substitute: impl Fn(CellId) -> Option<Value>) -> Result<Vec<Value>> {
    let (mut maker, mut values) = (Maker::new(heap), Vec::<Value>::with_capacity(heap.cells.len()));
    for (index, cell) in heap.cells.iter().enumerate() {
        let earlier = |cell: CellId| values.get(cell.index()).cloned().unwrap_or_default();
        values.push(substitute(CellId::new(index)).map_or_else(|| maker.make(cell, &earlier), Ok)?);
    }
    Ok(values)
}

pub(crate) struct Saver<'a> {
    heap: Heap,
    cells: FxHashMap<usize, CellId>,
    storages: FxHashMap<usize, StorageId>,
    /// Gives the cell that stands for a value that is not to be saved.
    stand_in: &'a dyn Fn(&Value) -> Option<Cell>,
}

impl<'a> Saver<'a> {
    pub fn new(stand_in: &'a dyn Fn(&Value) -> Option<Cell>) -> Self {
        Saver { heap: Heap::default(), cells: FxHashMap::default(), storages: FxHashMap::default(), stand_in }
    }

    /// Adds to a heap. `cells` has those of the values that are in it already, by their identities.
    pub fn onto(heap: Heap, cells: FxHashMap<usize, CellId>) -> Self {
        Saver { heap, cells, ..Saver::new(&|_| None) }
    }

    pub fn into_heap(self) -> Heap {
        self.heap
    }

    pub fn save(mut self, values: &[Value]) -> Result<Saved> {
        let items = self.all(values, MAX_NESTING)?;
        Ok(Saved { heap: self.heap, items })
    }

    fn all(&mut self, values: &[Value], depth: usize) -> Result<Vec<Literal>> {
        ensure!(depth > 0, "a value holds itself, or nests more than {MAX_NESTING} deep");
        values.iter().map(|value| self.literal(value, depth - 1)).collect()
    }

    pub fn item(&mut self, value: &Value) -> Result<Literal> {
        self.literal(value, MAX_NESTING)
    }

    /// The cell for a tensor, a container or an object, which is not added itself.
    pub fn contents(&mut self, value: &Value) -> Result<Cell> {
        self.cell(value, MAX_NESTING)
    }

    fn literal(&mut self, value: &Value, depth: usize) -> Result<Literal> {
        if let Some(cell) = value.identity().and_then(|identity| self.cells.get(&identity)) {
            return Ok(Literal::Cell(*cell));
        }
        let cell = match (value, (self.stand_in)(value)) {
            (_, Some(cell)) => cell,
            (Value::None, _) => return Ok(Literal::None),
            (Value::Bool(value), _) => return Ok(Literal::Bool(*value)),
            (Value::Int(value), _) => return Ok(Literal::Int(*value)),
            (Value::Float(value), _) => return Ok(Literal::Float(Float(*value))),
            (Value::Complex(value), _) => return Ok(Literal::Complex(Float(value.re), Float(value.im))),
            (Value::Device, _) => return Ok(Literal::Device),
            (Value::Str(_), _) => return value.get::<&str>().map(|text| Literal::Str(text.into())),
            (Value::Tuple(items), _) => return self.all(items, depth).map(Literal::Tuple),
            _ => self.cell(value, depth)?,
        };
        let id = self.heap.add(cell);
        self.cells.extend(value.identity().map(|identity| (identity, id)));
        Ok(Literal::Cell(id))
    }

    fn cell(&mut self, value: &Value, depth: usize) -> Result<Cell> {
        Ok(match value {
            Value::Tensor(tensor) => Cell::Tensor(self.tensor(tensor)?),
            Value::List(list) => Cell::List(self.all(&list.read(), depth)?),
            Value::Object(object) => {
                Cell::Object { class: object.class, fields: self.all(&object.fields.read(), depth)? }
            }
            Value::Dict(dict) => {
                let (keys, values): (Vec<_>, Vec<_>) =
                    dict.read().iter().map(|(k, v)| (k.value().clone(), v.clone())).unzip();
                Cell::Dict(self.all(&keys, depth)?.into_iter().zip(self.all(&values, depth)?).collect())
            }
            other => return Err(other.is_not("a tensor, a container or an object")),
        })
    }

    fn tensor(&mut self, tensor: &Tensor) -> Result<StoredTensor> {
        if tensor.is_conjugate() {
            unsupported!("saving a state that holds a view made by `conj`; store `conj_physical` instead");
        }
        let storage = match self.storages.entry(Arc::as_ptr(tensor.storage()).addr()) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => *new.insert(self.heap.add_storage(tensor.storage().to_bytes()?)),
        };
        Ok(StoredTensor {
            storage,
            dtype: tensor.dtype(),
            sizes: tensor.sizes().to_vec(),
            strides: tensor.strides().to_vec(),
            offset: tensor.offset(),
            quantization: tensor.quantization().map(|quantization| (**quantization).clone()),
            is_meta: tensor.storage().is_meta(),
            requires_grad: tensor.is_trainable(),
        })
    }
}
