//! The address spaces. Each allocation and each shared variable lies alone in a wide slot of addresses, so an access
//! that strays from one never lands in another.

mod global;
mod races;
mod shared;

pub use global::GlobalMemory;
pub use shared::{SharedMemory, shared_address};

use crate::ptx::Space;

/// What memory and registers give where a GPU would give anything. As a float of any width it is NaN.
pub const POISON: u8 = 0xff;

const SLOT_BITS: u32 = 36;

/// Where a space starts among generic addresses.
pub fn window(space: Space) -> u64 {
    match space {
        Space::Generic | Space::Global => 0,
        Space::Shared => 1 << SLOT_BITS,
        Space::Local => 2 << SLOT_BITS,
        Space::Param => 3 << SLOT_BITS,
    }
}

/// The space that a generic address lies in, and the address there.
pub fn resolve(address: u64) -> (Space, u64) {
    let in_window = |space: &Space| window(*space) >> SLOT_BITS == address >> SLOT_BITS;
    let space = [Space::Shared, Space::Local, Space::Param].into_iter().find(in_window).unwrap_or(Space::Global);
    (space, address - window(space))
}

/// Why an access was refused. It is small because it is returned on the hottest path.
#[derive(Clone, Copy)]
pub enum Violation {
    NotDeviceMemory,
    OtherDevice,
    Freed,
    OutOfBounds { offset: i64, size: usize },
    Misaligned,
    Uninitialised,
    MissingBarrier,
    Race,
    ReadOnly,
}

impl std::fmt::Display for Violation {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(match self {
            Violation::NotDeviceMemory => "not device memory",
            Violation::OtherDevice => "another device's memory",
            Violation::Freed => "freed memory",
            Violation::OutOfBounds { offset, size } => return write!(f, "out of bounds, at byte {offset} of {size}"),
            Violation::Misaligned => "misaligned",
            Violation::Uninitialised => "uninitialised memory",
            Violation::MissingBarrier => "missing barrier: another thread has used this memory since the last one",
            Violation::Race => "race: another block has used this memory, or another thread since the last barrier",
            Violation::ReadOnly => "a parameter is read-only",
        })
    }
}

/// The range of `len` bytes at `offset`, which may have wrapped below zero, in something of `size` bytes.
#[inline(always)]
pub fn bounded(offset: u64, len: usize, size: usize) -> Result<std::ops::Range<usize>, Violation> {
    match (offset as usize).checked_add(len) {
        Some(end) if end <= size => Ok(offset as usize..end),
        _ => Err(Violation::OutOfBounds { offset: offset as i64, size }),
    }
}

#[inline(always)]
pub fn read_value(bytes: &[u8]) -> u64 {
    let mut value = [0; 8];
    value[..bytes.len()].copy_from_slice(bytes);
    u64::from_le_bytes(value)
}

#[inline(always)]
pub fn write_value(bytes: &mut [u8], value: u64) {
    bytes.copy_from_slice(&value.to_le_bytes()[..bytes.len()]);
}

/// The value of `N` bytes that each hold 1.
#[inline(always)]
const fn ones<const N: usize>() -> u64 {
    0x0101_0101_0101_0101 >> (64 - 8 * N)
}
