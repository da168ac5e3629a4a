//! Prepared weights, shared by all the plans of a model.

use std::any::{Any, TypeId};
use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use unjit_graph::DType;

use crate::{Dims, Result, Tensor};

#[derive(PartialEq, Eq, Hash)]
struct Key {
    kind: TypeId,
    details: Vec<u64>,
    /// Each tensor's first byte, dtype, sizes and strides, and the address of its quantization.
    tensors: Vec<(usize, DType, Dims, Dims, usize)>,
}

/// Its tensors are kept alive, so that no other can take their addresses.
type Entry = (Vec<Tensor>, Arc<dyn Any + Send + Sync>);

#[derive(Default)]
pub(crate) struct Packed(Mutex<FxHashMap<Key, Entry>>);

impl Packed {
    /// The `T` that was made from these constant tensors, and from whatever else `details` stands for.
    pub fn get<T: Any + Send + Sync>(
        &self,
        tensors: &[&Tensor],
        details: &[u64],
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        let describe = |tensor: &&Tensor| {
            let start =
                tensor.storage().addresses().start.wrapping_add(tensor.offset().wrapping_mul(tensor.dtype().size()));
            let quantization = tensor.quantization().map_or(0, |quantization| Arc::as_ptr(quantization).addr());
            (start, tensor.dtype(), tensor.sizes().into(), tensor.strides().into(), quantization)
        };
        let key =
            Key { kind: TypeId::of::<T>(), details: details.to_vec(), tensors: tensors.iter().map(describe).collect() };
        if let Some(made) = self.0.lock().get(&key).and_then(|(_, made)| made.clone().downcast().ok()) {
            return Ok(made);
        }
        let made = Arc::new(make()?);
        self.0.lock().insert(key, (tensors.iter().copied().cloned().collect(), made.clone()));
        Ok(made)
    }
}
