//! Brings memory into the cache while the butterflies run. They leave it idle, and the transposes around them would wait.

use std::ops::Range;

use crate::simd::prefetch;

const LINE_FLOATS: usize = 16;

/// The memory that is needed next, in order. It is never read or written through this.
#[derive(Clone)]
pub struct Ahead([Range<*const f32>; 2]);

impl Ahead {
    /// Where this tile's results go, and what the next tile reads.
    pub fn new(output: &[f32], input: &[f32]) -> Self {
        Self([output.as_ptr_range(), input.as_ptr_range()])
    }

    /// Starts to fetch about this many more floats.
    #[inline(always)]
    pub fn fetch(&mut self, floats: usize) {
        let [first, second] = &mut self.0;
        if first.is_empty() {
            if second.is_empty() {
                return;
            }
            std::mem::swap(first, second);
        }
        for _ in 0..floats.div_ceil(LINE_FLOATS) {
            prefetch::<2>(first.start);
            first.start = first.start.wrapping_add(LINE_FLOATS);
        }
    }
}
