//! A tensor as a pickle describes it: a view of one of the archive's storages.

use unjit_graph::MAX_RANK;

use super::archive::{Records, Storage};
use super::error::{Result, damaged};
use super::limits::Budget;
use super::pickle::{Id, Pickle, Value};

/// It lies within its storage.
pub struct View<'a> {
    pub storage: Storage<'a>,
    pub offset: usize,
    pub sizes: Vec<usize>,
    pub strides: Vec<usize>,
    /// The constructor's arguments after the strides.
    pub rest: &'a [Id],
}

impl<'a> View<'a> {
    /// `call` is that of the tensor's constructor, and `folder` holds the pickle's storages.
    pub fn read(records: &'a Records, folder: &str, pickle: &'a Pickle, call: Id, budget: &Budget) -> Result<Self> {
        let malformed = || damaged("a tensor is malformed");
        let Value::Call { arguments, .. } = pickle[call] else { return Err(malformed()) };
        let [storage, offset, sizes, strides, rest @ ..] = pickle.items(arguments)? else { return Err(malformed()) };
        let Value::Persistent(storage) = pickle[*storage] else { return Err(malformed()) };
        let storage = records.storage(folder, pickle, storage)?;
        let (sizes, strides, offset) = (pickle.items(*sizes)?, pickle.items(*strides)?, pickle.size(*offset)?);
        if sizes.len() != strides.len() || sizes.len() > MAX_RANK {
            return Err(malformed());
        }
        budget.spend(storage.record.len() + 2 * size_of::<usize>() * sizes.len())?;
        let numbers = |ids: &[Id]| ids.iter().map(|id| pickle.size(*id)).collect::<Result<Vec<_>>>();
        let (sizes, strides) = (numbers(sizes)?, numbers(strides)?);
        let length = storage.bytes.len() / storage.dtype.size() * storage.values_per_element;
        if !storage.is_meta && !lies_within(length, offset, &sizes, &strides) {
            return Err(damaged(format!("a tensor reaches outside the storage {:?}", storage.record)));
        }
        Ok(View { storage, offset, sizes, strides, rest })
    }

    pub fn requires_grad(&self, pickle: &Pickle) -> bool {
        self.rest.first().is_some_and(|flag| pickle[*flag] == Value::Bool(true))
    }

    /// A conjugate or a negative view is saved as its base and the flag `conj` or `neg`.
    pub fn has_flag(&self, pickle: &Pickle, flag: &str) -> bool {
        let flags = self.rest.get(2).filter(|_| !self.storage.dtype.is_quantized());
        let Some(Value::Dict(entries)) = flags.map(|flags| &pickle[pickle.untagged(*flags)]) else { return false };
        entries.iter().take(4).any(|key| pickle.str(*key).is_ok_and(|key| key == flag))
    }
}

/// Whether a storage of `length` elements holds every element of a view.
pub fn lies_within(length: usize, offset: usize, sizes: &[usize], strides: &[usize]) -> bool {
    let mut reaches = sizes.iter().zip(strides).map(|(size, stride)| size.saturating_sub(1).saturating_mul(*stride));
    sizes.contains(&0) || reaches.try_fold(offset, usize::checked_add).is_some_and(|last| last < length)
}
