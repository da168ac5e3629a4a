//! Prepared weights, shared by all the plans of a model.

use std::any::{Any, TypeId};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use unjit_graph::DType;

use crate::{Dims, Result, Tensor};

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    kind: TypeId,
    details: Vec<u64>,
    /// Each tensor's first byte, dtype, sizes and strides, and the address of its quantization.
    tensors: Vec<(usize, DType, Dims, Dims, usize)>,
}

#[derive(Clone)]
struct Entry {
    /// They are kept alive, so that no other can take their addresses.
    tensors: Vec<Tensor>,
    slot: Arc<dyn Any + Send + Sync>,
    /// Whether it came from the model before a change, and no plan has asked for it since.
    is_inherited: bool,
}

#[derive(Default)]
pub(crate) struct WeightCache(Mutex<FxHashMap<Key, Entry>>);

impl WeightCache {
    /// The place for the `T` that is made from these constant tensors, and from whatever else `details` stands for.
    pub fn slot<T: Any + Send + Sync>(&self, tensors: &[&Tensor], details: &[u64]) -> Arc<OnceLock<T>> {
        let describe = |tensor: &&Tensor| {
            let start =
                tensor.storage().addresses().start.wrapping_add(tensor.offset().wrapping_mul(tensor.dtype().size()));
            let quantization = tensor.quantization().map_or(0, |quantization| Arc::as_ptr(quantization).addr());
            (start, tensor.dtype(), tensor.sizes().into(), tensor.strides().into(), quantization)
        };
        let key =
            Key { kind: TypeId::of::<T>(), details: details.to_vec(), tensors: tensors.iter().map(describe).collect() };
        let mut entries = self.0.lock();
        if !entries.contains_key(&key) {
            // What an earlier model made of the same tensors, with other details, is out of date.
            entries.retain(|old, entry| !(entry.is_inherited && old.kind == key.kind && old.tensors == key.tensors));
        }
        let entry = entries.entry(key).or_insert_with(|| Entry {
            tensors: tensors.iter().copied().cloned().collect(),
            slot: Arc::new(OnceLock::<T>::new()),
            is_inherited: false,
        });
        entry.is_inherited = false;
        entry.slot.clone().downcast().expect("the key holds the type")
    }

    /// A cache for a changed model, which shares what was made from the tensors that it keeps.
    pub fn inherit(&self, is_kept: impl Fn(&Tensor) -> bool) -> WeightCache {
        let mut entries = self.0.lock().clone();
        entries.retain(|_, entry| entry.tensors.iter().all(&is_kept));
        entries.values_mut().for_each(|entry| entry.is_inherited = true);
        WeightCache(Mutex::new(entries))
    }

    /// What [`slot`](Self::slot) holds, made now if it is empty.
    pub fn get<T: Any + Send + Sync>(
        &self,
        tensors: &[&Tensor],
        details: &[u64],
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        let slot = self.slot::<Arc<T>>(tensors, details);
        if let Some(made) = slot.get() {
            return Ok(made.clone());
        }
        let made = Arc::new(make()?);
        Ok(slot.get_or_init(|| made).clone())
    }
}
