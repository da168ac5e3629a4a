//! TorchScript's `hash`, as libtorch computes it on Linux. Models use it to put words in buckets.

use crate::{Result, Value};

impl Value {
    pub(crate) fn script_hash(&self) -> Result<u64> {
        Ok(match self {
            Value::None | Value::Float(0.0) => 0,
            Value::Bool(value) => (*value).into(),
            Value::Int(value) => value.cast_unsigned(),
            Value::Float(value) => murmur(&value.to_le_bytes()),
            Value::Str(text) => murmur(text),
            Value::Tuple(items) if self.as_enum_member().is_none() => {
                items.iter().try_fold(0, |seed, item| item.script_hash().map(|hash| combined(seed, hash)))?
            }
            Value::List(_) | Value::Dict(_) | Value::Object(_) => bail!("{} has no hash", self.type_name()),
            _ => unsupported!("the hash of {}", self.type_name()),
        })
    }
}

/// Boost's `hash_combine`.
fn combined(seed: u64, hash: u64) -> u64 {
    seed ^ hash.wrapping_add(0x9e37_79b9).wrapping_add(seed << 6).wrapping_add(seed >> 2)
}

/// MurmurHash64A, with the seed of libstdc++'s `std::hash`.
fn murmur(bytes: &[u8]) -> u64 {
    const SEED: u64 = 0xc70f_6907;
    let scaled = |x: u64| x.wrapping_mul(0xc6a4_a793_5bd1_e995);
    let mixed = |x: u64| x ^ (x >> 47);
    let (words, tail) = bytes.as_chunks();
    let mut hash = SEED ^ scaled(bytes.len() as u64);
    for word in words {
        hash = scaled(hash ^ scaled(mixed(scaled(u64::from_le_bytes(*word)))));
    }
    if !tail.is_empty() {
        hash = scaled(hash ^ tail.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)));
    }
    mixed(scaled(mixed(hash)))
}
