//! Tables that follow from sizes alone, such as an FFT's roots of unity. Each is made and uploaded once.

use std::sync::LazyLock;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::Cuda;
use crate::tensor::with_memory_limit;
use crate::{Result, Tensor};

/// Past either of these, the tables are dropped and made again as they are needed.
const MOST_BYTES: usize = 1 << 27;
const MOST_TABLES: usize = 1024;

/// By the device's ordinal, the name and the key.
type Tables = FxHashMap<(usize, &'static str, Vec<usize>), Tensor>;
static TABLES: LazyLock<Mutex<Tables>> = LazyLock::new(Mutex::default);

pub(super) fn drop_tables() {
    TABLES.lock().clear();
}

impl Cuda {
    /// `name` and `key` must settle all that `make` puts in its tensor, which is on the host.
    pub(super) fn table(
        &self,
        name: &'static str,
        key: &[usize],
        make: impl FnOnce() -> Result<Tensor>,
    ) -> Result<Tensor> {
        let table = self.find_or_make_table(name, key, make)?;
        // Another thread may drop the tables before this one's launches have gone to the driver.
        self.device.hold(table.clone());
        Ok(table)
    }

    fn find_or_make_table(
        &self,
        name: &'static str,
        key: &[usize],
        make: impl FnOnce() -> Result<Tensor>,
    ) -> Result<Tensor> {
        let key = (self.device.ordinal(), name, key.to_vec());
        if let Some(table) = TABLES.lock().get(&key) {
            return Ok(table.clone());
        }
        // A table outlives the call, so it is no part of the call's memory.
        with_memory_limit(None, || {
            let (table, mut tables) = (make()?, TABLES.lock());
            table.storage().freeze();
            let bytes: usize = tables.values().map(|table| table.storage().len()).sum();
            if bytes > MOST_BYTES || tables.len() >= MOST_TABLES {
                tables.clear();
            }
            Ok(tables.entry(key).or_insert(table).clone())
        })
    }

    /// A table of int64 that is its own key.
    pub(super) fn table_of(&self, words: &[usize]) -> Result<Tensor> {
        self.table("words", words, || Tensor::from_slice::<i64>(bytemuck::cast_slice(words), &[words.len()]))
    }
}
