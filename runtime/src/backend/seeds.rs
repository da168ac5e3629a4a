//! The seeds of an instance's random ops.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use unjit_kernels::fork;

/// In place of a generation, for a stream that somebody seeded.
const SEEDED: u32 = u32::MAX;

pub(crate) struct Seeds {
    position: AtomicU64,
    /// The process that the stream belongs to. Unless it was seeded, a child of `fork` starts one of its own.
    generation: AtomicU32,
}

/// A child of `fork` has its parent's `RandomState`, but not its id.
fn unpredictable() -> u64 {
    RandomState::new().hash_one((std::process::id(), std::time::SystemTime::now()))
}

impl Seeds {
    pub fn unseeded() -> Seeds {
        Seeds::at(unpredictable(), false)
    }

    pub fn at(position: u64, is_seeded: bool) -> Seeds {
        Seeds { position: position.into(), generation: if is_seeded { SEEDED } else { fork::generation() }.into() }
    }

    /// One that goes on from here if this one was seeded, and otherwise draws numbers of its own.
    pub fn copy(&self) -> Seeds {
        if self.is_seeded() { Seeds::at(self.position(), true) } else { Seeds::unseeded() }
    }

    pub fn seed(&self, seed: u64) {
        self.position.store(seed, Relaxed);
        self.generation.store(SEEDED, Relaxed);
    }

    pub fn is_seeded(&self) -> bool {
        self.generation.load(Relaxed) == SEEDED
    }

    pub fn position(&self) -> u64 {
        self.position.load(Relaxed)
    }

    pub fn next(&self) -> u64 {
        const GOLDEN_RATIO: u64 = 0x9E37_79B9_7F4A_7C15;
        if !self.is_seeded() && self.generation.swap(fork::generation(), Relaxed) != fork::generation() {
            self.position.store(unpredictable(), Relaxed);
        }
        self.position.fetch_add(GOLDEN_RATIO, Relaxed)
    }
}
