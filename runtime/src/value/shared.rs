//! Lists, dicts and objects: references whose contents can change.

use std::hash::{Hash, Hasher};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use hashlink::LinkedHashMap;
use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};
use unjit_graph::ClassId;

use crate::{Result, Value};

pub struct Shared<T>(Arc<Inner<T>>);

struct Inner<T> {
    contents: RwLock<T>,
    is_frozen: AtomicBool,
    /// Its TorchScript type, where a program needs to know that of an empty container.
    declared: OnceLock<Arc<[u8]>>,
}

pub type List = Shared<Vec<Value>>;
/// In the order of insertion, and any key can be removed in constant time.
pub type Dict = Shared<LinkedHashMap<Key, Value>>;

#[derive(Clone)]
pub struct Object {
    pub class: ClassId,
    pub fields: List,
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Shared(self.0.clone())
    }
}

impl<T> Shared<T> {
    pub fn new(contents: T) -> Self {
        Shared(Arc::new(Inner { contents: RwLock::new(contents), is_frozen: false.into(), declared: OnceLock::new() }))
    }

    pub fn read(&self) -> RwLockReadGuard<'_, T> {
        self.0.contents.read_recursive()
    }

    /// Fails for a constant of the model, and for a container that is being read.
    pub fn write(&self) -> Result<RwLockWriteGuard<'_, T>> {
        ensure!(!self.is_frozen(), "a constant of the model cannot be changed");
        self.0.contents.try_write().ok_or_else(|| invalid!("a container cannot be changed while it is read"))
    }

    pub(crate) fn declare(&self, type_name: &Arc<[u8]>) {
        self.0.declared.get_or_init(|| type_name.clone());
    }

    pub(crate) fn declared_type(&self) -> Option<&[u8]> {
        self.0.declared.get().map(|name| &**name)
    }

    pub(crate) fn freeze(&self) {
        self.0.is_frozen.store(true, Relaxed);
    }

    /// Whether this is a constant of a model, as is then all that it holds.
    pub fn is_frozen(&self) -> bool {
        self.0.is_frozen.load(Relaxed)
    }

    pub(crate) fn is_unshared(&self) -> bool {
        Arc::strong_count(&self.0) == 1 && !self.is_frozen()
    }

    /// A number that is equal for two names of one container, and for no others that are alive.
    pub fn identity(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }
}

impl Dict {
    /// A key that comes twice keeps its first place and its last item.
    pub fn of(entries: impl Iterator<Item = Result<(Key, Value)>>) -> Result<Dict> {
        let mut all = LinkedHashMap::new();
        for entry in entries {
            let (key, item) = entry?;
            all.replace(key, item);
        }
        Ok(Dict::new(all))
    }
}

/// A dict's key. Tensors are told apart by identity, and the rest by value.
#[derive(Clone)]
pub struct Key(Value);

impl Key {
    pub fn new(value: Value) -> Result<Key> {
        ensure!(value.is_plain() || value.as_tensor().is_some(), "{} cannot be a dict's key", value.type_name());
        Ok(Key(value))
    }

    pub(crate) fn into_value(self) -> Value {
        self.0
    }

    pub fn value(&self) -> &Value {
        &self.0
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Key) -> bool {
        match (&self.0, &other.0) {
            (Value::Float(a), Value::Float(b)) => a == b,
            (a, b) => a.is(b),
        }
    }
}

impl Eq for Key {}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match &self.0 {
            Value::Bool(value) => value.hash(state),
            Value::Int(value) => value.hash(state),
            // Adding zero makes the two zeros one.
            Value::Float(value) => (value + 0.0).to_bits().hash(state),
            Value::Str(text) => text.hash(state),
            Value::Tensor(tensor) => tensor.identity().hash(state),
            _ => {}
        }
    }
}
