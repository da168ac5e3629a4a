//! A small cache that threads read without a lock.

use std::sync::OnceLock;

use crate::Result;

/// A program that meets more kinds of operand than this makes the rest anew for each call.
const CAPACITY: usize = 64;

struct Entry<K, V> {
    key: K,
    value: V,
    next: Cache<K, V>,
}

/// A list that only grows.
pub struct Cache<K, V>(OnceLock<Box<Entry<K, V>>>);

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Cache(OnceLock::new())
    }
}

impl<K: Copy + Eq, V> Cache<K, V> {
    /// The value of `key`. If the cache has no room for it, it is left in `spare`.
    #[inline]
    pub fn get<'a>(&'a self, key: K, spare: &'a mut Option<Box<V>>, make: impl Fn() -> Result<V>) -> Result<&'a V> {
        let mut rest = self;
        for _ in 0..CAPACITY {
            let entry = match rest.0.get() {
                Some(entry) => entry,
                None => {
                    let value = make()?;
                    rest.0.get_or_init(|| Box::new(Entry { key, value, next: Cache::default() }))
                }
            };
            if entry.key == key {
                return Ok(&entry.value);
            }
            rest = &entry.next;
        }
        Ok(spare.insert(Box::new(make()?)))
    }
}
