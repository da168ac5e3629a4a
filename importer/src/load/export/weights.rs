//! Reads a program's tensors. A pickle among them may name nothing but plain tensors.

use bytes::Bytes;
use rustc_hash::FxHashMap;
use serde::Deserialize;
use unjit_graph::{Heap, MAX_RANK, StorageId, StoredTensor};

use super::json::from_json;
use super::layout::Tensors;
use super::saved::{Size, TensorMeta};
use crate::load::archive::Records;
use crate::load::error::{LoadError, Result, damaged};
use crate::load::limits::Budget;
use crate::load::pickle::{Id, Pickle, Value};
use crate::load::view::{View, lies_within};

#[derive(Deserialize)]
struct List {
    config: FxHashMap<String, Listed>,
}

#[derive(Deserialize)]
struct Listed {
    path_name: String,
    /// If so, the record is what `torch.save` made of the tensor, and not its storage.
    use_pickle: bool,
    tensor_meta: Option<TensorMeta>,
}

/// What `torch.save` wrote to one record.
struct Checkpoint {
    record: String,
    records: Records,
    pickle: Pickle,
}

/// Where a tensor is.
enum Source {
    Raw { record: String, meta: TensorMeta },
    Pickled { checkpoint: usize, id: Id },
}

pub struct Weights<'a> {
    records: &'a Records,
    budget: &'a Budget,
    checkpoints: Vec<Checkpoint>,
    /// By the tensors' dotted names.
    sources: FxHashMap<String, Source>,
    storages: Storages,
}

/// By the names of their records, so that tensors which shared a storage still do.
#[derive(Default)]
struct Storages(FxHashMap<String, StorageId>);

impl Storages {
    fn add(&mut self, record: String, bytes: &Bytes, heap: &mut Heap) -> StorageId {
        *self.0.entry(record).or_insert_with(|| heap.add_storage(bytes.clone()))
    }
}

impl<'a> Weights<'a> {
    pub fn open(records: &'a Records, sets: &[Tensors], budget: &'a Budget) -> Result<Self> {
        let (checkpoints, sources, storages) = Default::default();
        let mut weights = Weights { records, budget, checkpoints, sources, storages };
        for set in sets {
            match set {
                Tensors::Pickled(record) => weights.add_pickled(record)?,
                Tensors::Listed { list, folder } => weights.add_listed(list, folder)?,
            }
        }
        Ok(weights)
    }

    /// Returns its index. No two names may share one, or a small file could unpack it without end.
    fn open_checkpoint(&mut self, record: &str) -> Result<usize> {
        if self.checkpoints.iter().any(|opened| opened.record == record) {
            return Err(damaged(format!("{record:?} is listed twice")));
        }
        let records = self.records.nested(record)?;
        records.check_byte_order()?;
        let pickle = Pickle::parse(records.require("data.pkl")?)?;
        self.checkpoints.push(Checkpoint { record: record.into(), records, pickle });
        Ok(self.checkpoints.len() - 1)
    }

    fn add_pickled(&mut self, record: &str) -> Result<()> {
        let checkpoint = self.open_checkpoint(record)?;
        let pickle = &self.checkpoints[checkpoint].pickle;
        let Value::Dict(entries) = &pickle[pickle.root] else {
            return Err(damaged(format!("{record:?} holds no dict")));
        };
        for &[name, id] in entries.as_chunks().0 {
            let name = pickle.str(name)?;
            self.budget.spend(size_of::<Source>() + name.len())?;
            self.sources.insert(name.into(), Source::Pickled { checkpoint, id });
        }
        Ok(())
    }

    fn add_listed(&mut self, list: &str, folder: &str) -> Result<()> {
        let json = self.records.require(list)?;
        self.budget.spend(json.len())?;
        for (name, listed) in from_json::<List>(json, "its list of tensors")?.config {
            let record = format!("{folder}{}", listed.path_name);
            let source = match listed.tensor_meta {
                // An object that is no tensor. A program that uses one has been refused.
                None => continue,
                Some(meta) if !listed.use_pickle => Source::Raw { record, meta },
                Some(_) => {
                    let checkpoint = self.open_checkpoint(&record)?;
                    Source::Pickled { checkpoint, id: self.checkpoints[checkpoint].pickle.root }
                }
            };
            self.sources.insert(name, source);
        }
        Ok(())
    }

    /// The tensor of this name. Its storage goes into the heap.
    pub fn take(&mut self, name: &str, heap: &mut Heap) -> Result<StoredTensor> {
        match self.sources.remove(name).ok_or_else(|| damaged(format!("the tensor {name:?} is missing")))? {
            Source::Raw { record, meta } => self.raw(name, record, &meta, heap),
            Source::Pickled { checkpoint, id } => self.pickled(name, checkpoint, id, heap),
        }
    }

    fn raw(&mut self, name: &str, record: String, meta: &TensorMeta, heap: &mut Heap) -> Result<StoredTensor> {
        let malformed = || damaged(format!("the tensor {name:?} is malformed"));
        let number = |size: &Size| match size {
            Size::Fixed(size) => usize::try_from(*size).map_err(|_| malformed()),
            Size::Symbolic { .. } => Err(malformed()),
        };
        let numbers = |sizes: &[Size]| sizes.iter().map(number).collect::<Result<Vec<_>>>();
        let (sizes, strides, offset) = (numbers(&meta.sizes)?, numbers(&meta.strides)?, number(&meta.storage_offset)?);
        if sizes.len() != strides.len() || sizes.len() > MAX_RANK {
            return Err(malformed());
        }
        let dtype = meta.dtype.dtype().map_err(|what| LoadError::Unsupported(format!("{what} in {name:?}")))?;
        let bytes = self.records.require(&record)?;
        if !lies_within(bytes.len() / dtype.size(), offset, &sizes, &strides) {
            let outside = || damaged(format!("the tensor {name:?} reaches outside the storage {record:?}"));
            return Err(if bytes.is_empty() { without_elements(name) } else { outside() });
        }
        let storage = self.storages.add(record, bytes, heap);
        Ok(StoredTensor {
            storage,
            dtype,
            sizes,
            strides,
            offset,
            quantization: None,
            is_meta: false,
            requires_grad: meta.requires_grad,
        })
    }

    fn pickled(&mut self, name: &str, checkpoint: usize, id: Id, heap: &mut Heap) -> Result<StoredTensor> {
        let Checkpoint { record, records, pickle } = &self.checkpoints[checkpoint];
        let constructor = |id: Id| match pickle[id] {
            Value::Call { function, arguments } => Ok((pickle.global(function)?, pickle.items(arguments)?)),
            _ => Err(LoadError::Unsupported(format!("a Python object in {name:?}"))),
        };
        let (call, is_trained) = match constructor(id)? {
            ("torch._utils._rebuild_parameter" | "torch._utils._rebuild_parameter_with_state", &[data, flag, ..]) => {
                (data, pickle[flag] == Value::Bool(true))
            }
            _ => (id, false),
        };
        let view = match constructor(call)? {
            ("torch._utils._rebuild_tensor_v2", _) => View::read(records, "data", pickle, call, self.budget)?,
            ("torch._tensor._rebuild_from_type_v2", &[_, class, ..]) => {
                let class = pickle.global(class)?;
                return Err(LoadError::Unsupported(format!("an object of the custom class {class:?} in {name:?}")));
            }
            (function, _) => return Err(LoadError::Unsupported(format!("a call of {function:?} in {name:?}"))),
        };
        if view.storage.is_meta {
            return Err(without_elements(name));
        }
        if view.storage.dtype.is_quantized() || view.has_flag(pickle, "conj") || view.has_flag(pickle, "neg") {
            return Err(LoadError::Unsupported(format!("a quantized, conjugate or negative view in {name:?}")));
        }
        let requires_grad = is_trained || view.requires_grad(pickle);
        let View { storage, sizes, strides, offset, .. } = view;
        let id = self.storages.add(format!("{record}/{}", storage.record), storage.bytes, heap);
        Ok(StoredTensor {
            storage: id,
            dtype: storage.dtype,
            sizes,
            strides,
            offset,
            quantization: None,
            is_meta: false,
            requires_grad,
        })
    }
}

fn without_elements(name: &str) -> LoadError {
    LoadError::Unsupported(format!("a fake or meta tensor, with no elements, in {name:?}"))
}
