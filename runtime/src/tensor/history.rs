//! What a tensor holds for the tape of gradients. Only `grad/` knows what is in these slots.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::{Header, Tensor};
use crate::Result;

/// A place for one value of any type. Most stay empty, which is quick to see.
#[derive(Default)]
pub(crate) struct Slot {
    is_filled: AtomicBool,
    value: Mutex<Option<Arc<dyn Any + Send + Sync>>>,
}

impl Slot {
    #[inline]
    pub fn is_filled(&self) -> bool {
        self.is_filled.load(Relaxed)
    }

    #[inline]
    pub fn get<T: Any + Send + Sync>(&self) -> Option<Arc<T>> {
        if self.is_filled() { self.value.lock().clone()?.downcast().ok() } else { None }
    }

    pub fn set<T: Any + Send + Sync>(&self, value: Arc<T>) {
        let _old = self.value.lock().replace(value);
        self.is_filled.store(true, Relaxed);
    }

    pub fn clear(&self) {
        self.is_filled.store(false, Relaxed);
        let _old = self.value.lock().take();
    }
}

/// The slots of a storage.
#[derive(Default)]
pub(crate) struct StorageSlots {
    /// The last tracked write, for the tensors that were never detached.
    last_write: Slot,
    /// The tape's references to these elements, which must be copied before a write.
    pub readers: Slot,
}

/// Which tensors share their history with this one. Its views inherit it.
#[derive(Clone, Default)]
pub(super) enum Kin {
    /// All that share its storage.
    #[default]
    Storage,
    /// The same, for a weight that was saved with `requires_grad`.
    Trainable,
    /// Only the views of one detached tensor. The slot holds their last tracked write.
    Detached(Arc<Slot>),
}

impl Tensor {
    /// How it was computed, under all its names.
    #[inline]
    pub(crate) fn history(&self) -> &Slot {
        &self.0.history
    }

    /// The last tracked write to it or to a view of the same base.
    #[inline]
    pub(crate) fn last_write(&self) -> &Slot {
        if let Kin::Detached(slot) = &self.header().kin { slot } else { &self.storage().slots.last_write }
    }

    #[inline]
    pub(crate) fn is_tracked(&self) -> bool {
        self.history().is_filled() || self.last_write().is_filled()
    }

    /// A view with no history, which later writes to this tensor give none either.
    pub(crate) fn detached(&self) -> Result<Tensor> {
        Tensor::from_header(Header { kin: Kin::Detached(Arc::default()), ..self.header().clone() })
    }

    /// A view with no history of its own, and no slot made for one.
    pub(crate) fn bare(&self) -> Result<Tensor> {
        Tensor::from_header(Header { kin: Kin::Storage, ..self.header().clone() })
    }

    pub(crate) fn is_trainable(&self) -> bool {
        matches!(self.header().kin, Kin::Trainable)
    }

    pub(crate) fn as_trainable(&self) -> Result<Tensor> {
        Tensor::from_header(Header { kin: Kin::Trainable, ..self.header().clone() })
    }
}
