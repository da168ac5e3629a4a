//! Memory that is kept between calls. No thread owns it, so any thread can give it all back.
#![allow(unsafe_code)]

use std::time::Duration;

use parking_lot::Mutex;

/// Its lock is held for moments, unless a thread had it during a `fork`. That child goes without.
const LONGEST_WAIT: Duration = Duration::from_millis(1);

pub struct Idle<T>(Mutex<Vec<T>>);

impl<T> Idle<T> {
    #[expect(clippy::new_without_default, reason = "it is only ever a static")]
    pub const fn new() -> Self {
        Idle(Mutex::new(Vec::new()))
    }

    pub fn with<R>(&self, work: impl FnOnce(&mut Vec<T>) -> R) -> Option<R> {
        self.0.try_lock_for(LONGEST_WAIT).map(|mut items| work(&mut items))
    }

    pub fn clear(&self) {
        drop(self.with(std::mem::take));
    }
}

/// Frees what the kernels keep between calls, and has the allocator hand its free pages to the system.
pub fn release() {
    crate::scratch::release();
    crate::fft::release_plans();
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it may be called at any time, and changes no memory that is in use.
    unsafe {
        libc::malloc_trim(0)
    };
}
