//! A hint that memory will be needed soon.
#![allow(unsafe_code)]

/// Starts to fetch a line into the cache of this level, 1 or 2. The address need not be valid.
#[inline(always)]
pub fn prefetch<const LEVEL: u8>(address: *const f32) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has this instruction, and it never faults.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _MM_HINT_T1, _mm_prefetch};
        if LEVEL == 1 {
            _mm_prefetch::<_MM_HINT_T0>(address.cast())
        } else {
            _mm_prefetch::<_MM_HINT_T1>(address.cast())
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
