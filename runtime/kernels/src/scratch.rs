//! Per-thread buffers for a kernel's own use, which start on a cache line.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Range};

use bytemuck::Pod;
use bytemuck::allocation::try_zeroed_vec;

use crate::aligned::CACHE_LINE;
use crate::idle::Idle;
use crate::limits::{self, Abandoned, abandon};

/// A larger buffer goes back to the allocator, so that one huge call does not hold its memory for good.
const MAX_KEPT_BYTES: usize = 64 << 20;

/// From this size on, a buffer counts against the call's allowance, and is no one thread's to keep.
const LARGE: usize = 4 << 20;

static LARGE_SPARE: Idle<Vec<u8>> = Idle::new();

thread_local! {
    static SPARE: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

/// A buffer on loan from this thread's stack of spare ones, so a steady call allocates nothing.
pub struct Scratch<T> {
    bytes: Vec<u8>,
    span: Range<usize>,
    element: PhantomData<T>,
}

impl<T: Pod> Scratch<T> {
    /// It holds whatever its last user left there.
    pub fn new(len: usize) -> Self {
        let size = len.saturating_mul(size_of::<T>());
        let needed = size.saturating_add(CACHE_LINE);
        let spare = if size < LARGE {
            SPARE.with_borrow_mut(Vec::pop)
        } else {
            limits::charge(size).unwrap_or_else(|why| abandon(why));
            LARGE_SPARE.with(Vec::pop).flatten()
        };
        let new = || try_zeroed_vec(needed).unwrap_or_else(|()| abandon(Abandoned::NoMemory(size)));
        let bytes = spare.filter(|bytes| bytes.len() >= needed).unwrap_or_else(new);
        let start = bytes.as_ptr().addr().wrapping_neg() % CACHE_LINE;
        Self { bytes, span: start..start + size, element: PhantomData }
    }

    pub fn zeroed(len: usize) -> Self {
        let mut scratch = Self::new(len);
        scratch.fill(T::zeroed());
        scratch
    }
}

impl<T> Drop for Scratch<T> {
    fn drop(&mut self) {
        let bytes = std::mem::take(&mut self.bytes);
        if self.span.len() < LARGE {
            // This fails only while the thread ends, and then the buffer is freed.
            SPARE.try_with(|spare| spare.borrow_mut().push(bytes)).ok();
            return;
        }
        limits::refund(self.span.len());
        if bytes.len() <= MAX_KEPT_BYTES {
            LARGE_SPARE.with(|spare| spare.push(bytes));
        }
    }
}

impl<T: Pod> Deref for Scratch<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.bytes[self.span.clone()])
    }
}

impl<T: Pod> DerefMut for Scratch<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.bytes[self.span.clone()])
    }
}

pub(crate) fn release() {
    LARGE_SPARE.clear();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scratch_is_aligned_and_reused() {
        let mut first = Scratch::<f32>::new(100);
        first.fill(1.0);
        let address = first.as_ptr().addr();
        assert_eq!(address % CACHE_LINE, 0);
        drop(first);
        let second = Scratch::<i16>::zeroed(7);
        assert_eq!((second.as_ptr().addr(), &second[..]), (address, &[0; 7][..]));
    }
}
