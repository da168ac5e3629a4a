//! Buffers that start on a cache line: lasting ones for packed weights, and per-thread ones for a kernel's use.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;

const CACHE_LINE: usize = 64;
/// A larger buffer goes back to the allocator, so that one huge call does not hold its memory for good.
const MAX_KEPT_BYTES: usize = 64 << 20;

/// A boxed slice that starts on a cache line.
pub struct Aligned<T> {
    bytes: Vec<u8>,
    len: usize,
    element: PhantomData<T>,
}

impl<T: Pod> Aligned<T> {
    pub fn zeroed(len: usize) -> Self {
        Self::within(vec![0; Self::bytes_for(len)], len)
    }

    pub fn from_slice(values: &[T]) -> Self {
        let mut copy = Self::zeroed(values.len());
        copy.copy_from_slice(values);
        copy
    }

    fn within(bytes: Vec<u8>, len: usize) -> Self {
        Self { bytes, len, element: PhantomData }
    }

    fn bytes_for(len: usize) -> usize {
        len.saturating_mul(size_of::<T>()).saturating_add(CACHE_LINE)
    }

    #[inline]
    fn span(&self) -> std::ops::Range<usize> {
        let start = self.bytes.as_ptr().addr().wrapping_neg() % CACHE_LINE;
        start..start + self.len * size_of::<T>()
    }
}

impl<T: Pod> Deref for Aligned<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.bytes[self.span()])
    }
}

impl<T: Pod> DerefMut for Aligned<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        let span = self.span();
        bytemuck::cast_slice_mut(&mut self.bytes[span])
    }
}

thread_local! {
    static SPARE: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

/// A buffer on loan from this thread's stack of spare ones, so a steady call allocates nothing.
pub struct Scratch<T>(Aligned<T>);

impl<T: Pod> Scratch<T> {
    /// It holds whatever its last user left there.
    pub fn new(len: usize) -> Self {
        let needed = Aligned::<T>::bytes_for(len);
        let spare = SPARE.with_borrow_mut(Vec::pop).filter(|bytes| bytes.len() >= needed);
        Self(Aligned::within(spare.unwrap_or_else(|| vec![0; needed]), len))
    }

    pub fn zeroed(len: usize) -> Self {
        let mut scratch = Self::new(len);
        scratch.fill(T::zeroed());
        scratch
    }
}

impl<T> Drop for Scratch<T> {
    fn drop(&mut self) {
        let bytes = std::mem::take(&mut self.0.bytes);
        if bytes.len() <= MAX_KEPT_BYTES {
            // This fails only while the thread ends, and then the buffer is freed.
            SPARE.try_with(|spare| spare.borrow_mut().push(bytes)).ok();
        }
    }
}

impl<T: Pod> Deref for Scratch<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T: Pod> DerefMut for Scratch<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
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
