//! Notices `fork`, whose child has its parent's memory and none of its other threads.
#![allow(unsafe_code)]

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

static GENERATION: AtomicU32 = AtomicU32::new(0);

/// A number that is higher in a child than it ever was in its parent.
#[inline]
pub fn generation() -> u32 {
    #[cfg(unix)]
    static IS_WATCHING: std::sync::atomic::AtomicBool = std::sync::atomic::AtomicBool::new(false);
    #[cfg(unix)]
    if !IS_WATCHING.load(Relaxed) && !IS_WATCHING.swap(true, Relaxed) {
        extern "C" fn in_child() {
            GENERATION.fetch_add(1, Relaxed);
            crate::pool::forget_workers();
        }
        // SAFETY: the handler only stores to atomics, which a child of `fork` may do.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    }
    GENERATION.load(Relaxed)
}
