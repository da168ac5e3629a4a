//! A lock that a child of `fork` does not wait for in vain.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use unjit_kernels::fork;

/// Long enough for a thread that has just got the lock to say so.
const PATIENCE: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(super) struct Turns<T> {
    value: Mutex<T>,
    /// The process in which the lock was last taken.
    generation: AtomicU32,
}

impl<T> Turns<T> {
    pub fn new(value: T) -> Self {
        Turns { value: Mutex::new(value), generation: 0.into() }
    }

    /// None if a thread of the parent process had it during the `fork`. That thread does not exist here.
    pub fn lock(&self) -> Option<MutexGuard<'_, T>> {
        loop {
            if let Some(guard) = self.value.try_lock_for(PATIENCE) {
                self.generation.store(fork::generation(), Relaxed);
                return Some(guard);
            }
            if self.generation.load(Relaxed) != fork::generation() {
                return None;
            }
        }
    }
}
