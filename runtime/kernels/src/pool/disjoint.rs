//! A slice that parallel tasks write different parts of.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::Range;

pub struct Disjoint<'a, T> {
    start: *mut T,
    len: usize,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: it hands each element to one thread at a time, as sending parts of a `&mut [T]` would.
unsafe impl<T: Send> Sync for Disjoint<'_, T> {}

impl<'a, T> Disjoint<'a, T> {
    pub fn new(slice: &'a mut [T]) -> Self {
        Self { start: slice.as_mut_ptr(), len: slice.len(), borrow: PhantomData }
    }

    /// Panics if `range` is out of bounds.
    ///
    /// # Safety
    /// Nothing else may use these elements while the result lives.
    #[inline(always)]
    pub unsafe fn slice(&self, range: Range<usize>) -> &'a mut [T] {
        assert!(range.start <= range.end && range.end <= self.len);
        // SAFETY: the range is in bounds, and the caller promises that it is not shared.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(range.start), range.len()) }
    }

    /// The first element, for kernels that check their own bounds.
    #[inline(always)]
    pub fn as_ptr(&self) -> *mut T {
        self.start
    }
}

impl super::Threads {
    /// Shares out a dense array of sizes `[_, len, inner]` in strips: the same few columns of a slab's `len` rows.
    ///
    /// Calls `task(start, rows)`, where `start` is the place of the strip's first element. `grain` counts elements.
    pub fn for_strips<T: Send>(
        self,
        data: &mut [T],
        [len, inner]: [usize; 2],
        widest: usize,
        grain: usize,
        task: impl Fn(usize, &mut [&mut [T]]) + Sync,
    ) {
        if data.is_empty() {
            return;
        }
        let (slabs, across) = (data.len() / (len * inner), inner.div_ceil(widest));
        let data = Disjoint::new(data);
        self.for_ranges(slabs * across, grain / (len * widest.min(inner)), |strips| {
            let mut rows = Vec::with_capacity(len);
            for strip in strips {
                let column = strip % across * widest;
                let (start, width) = (strip / across * len * inner + column, widest.min(inner - column));
                rows.clear();
                // SAFETY: each strip comes once, and no two rows of any strips overlap.
                rows.extend((0..len).map(|row| start + row * inner).map(|at| unsafe { data.slice(at..at + width) }));
                task(start, &mut rows);
            }
        });
    }

    /// Calls `task(index, chunk)` for each chunk of `chunk_len` elements. The last may be shorter.
    pub fn for_chunks<T: Send>(self, data: &mut [T], chunk_len: usize, task: impl Fn(usize, &mut [T]) + Sync) {
        let (len, chunk_len) = (data.len(), chunk_len.max(1));
        let data = Disjoint::new(data);
        self.for_each(len.div_ceil(chunk_len), |index| {
            let start = index * chunk_len;
            // SAFETY: each index comes once, and chunks do not overlap.
            task(index, unsafe { data.slice(start..start + chunk_len.min(len - start)) });
        });
    }
}
