//! Host memory for tensors. Each thread keeps the blocks that it frees, so a steady call faults in no pages.

use std::cell::{Cell, RefCell};

use bytemuck::{Pod, Zeroable};

use crate::{Error, ErrorKind, Result};

const ALIGNMENT: usize = 64;
/// Larger blocks go straight back to the system.
const LARGEST_KEPT: usize = 64 << 20;
const MOST_KEPT: usize = 256 << 20;
/// There are four size classes to each doubling, so a block is at most a quarter too large.
const STEPS: usize = 4;

thread_local! {
    static KEPT: RefCell<Kept> = const { RefCell::new(Kept { classes: Vec::new(), bytes: 0 }) };
    /// How many more bytes the current call may hold.
    static ALLOWANCE: Cell<usize> = const { Cell::new(usize::MAX) };
}

struct Kept {
    classes: Vec<Vec<Vec<u128>>>,
    bytes: usize,
}

/// The index and the size of the smallest class that holds `bytes`.
fn class_of(bytes: usize) -> (usize, usize) {
    let last = bytes.max(STEPS * ALIGNMENT + 1) - 1;
    let shift = last.ilog2() - STEPS.ilog2();
    let steps = (last >> shift) + 1;
    ((shift - ALIGNMENT.ilog2()) as usize * STEPS + steps - STEPS - 1, steps << shift)
}

/// Bytes at a 64-byte boundary. They hold whatever their last user left.
pub(super) struct Block {
    words: Vec<u128>,
    start: usize,
    len: usize,
    class: usize,
}

impl Block {
    pub fn new(len: usize) -> Result<Block> {
        let refuse = |why: &str| Error::new(ErrorKind::OutOfMemory, format_args!("a tensor of {len} bytes {why}"));
        let Some(allowance) = ALLOWANCE.get().checked_sub(len) else {
            return Err(refuse("passes the call's memory limit; raise it, or use smaller inputs"));
        };
        let (class, size) = if len <= LARGEST_KEPT { class_of(len) } else { (usize::MAX, len) };
        let (class, words) = match Self::reuse(class) {
            Some(found) => found,
            None => {
                let count = size.div_ceil(size_of::<u128>()) + ALIGNMENT / size_of::<u128>();
                let words = bytemuck::allocation::try_zeroed_vec(count);
                (class, words.map_err(|()| refuse("does not fit in memory; use smaller inputs"))?)
            }
        };
        ALLOWANCE.set(allowance);
        Ok(Block { start: words.as_ptr().addr().wrapping_neg() % ALIGNMENT, words, len, class })
    }

    fn reuse(class: usize) -> Option<(usize, Vec<u128>)> {
        let take = |kept: &RefCell<Kept>| {
            let Kept { classes, bytes } = &mut *kept.borrow_mut();
            let mut fitting = classes.iter_mut().enumerate().skip(class).take(STEPS + 1);
            let (class, words) = fitting.find_map(|(class, blocks)| Some((class, blocks.pop()?)))?;
            *bytes -= size_of_val(&words[..]);
            Some((class, words))
        };
        KEPT.try_with(take).ok()?
    }

    pub fn bytes(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.words)[self.start..][..self.len]
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut bytemuck::cast_slice_mut(&mut self.words)[self.start..][..self.len]
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        ALLOWANCE.set(ALLOWANCE.get().saturating_add(self.len));
        if self.class == usize::MAX {
            return;
        }
        // A thread that is ending has no pool any more, and the block is freed.
        let _ = KEPT.try_with(|kept| {
            let Kept { classes, bytes } = &mut *kept.borrow_mut();
            if *bytes > MOST_KEPT {
                (*classes, *bytes) = (Vec::new(), 0);
            }
            classes.resize_with(classes.len().max(self.class + 1), Vec::new);
            *bytes += size_of_val(&self.words[..]);
            classes[self.class].push(std::mem::take(&mut self.words));
        });
    }
}

/// Memory on a GPU, counted against the call's limit.
pub(super) struct Charge(usize);

impl Charge {
    pub fn new(len: usize) -> Result<Charge> {
        let why = "passes the call's memory limit; raise it, or use smaller inputs";
        let refuse = || Error::new(ErrorKind::OutOfMemory, format_args!("a tensor of {len} bytes {why}"));
        ALLOWANCE.set(ALLOWANCE.get().checked_sub(len).ok_or_else(refuse)?);
        Ok(Charge(len))
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        ALLOWANCE.set(ALLOWANCE.get().saturating_add(self.0));
    }
}

/// Frees the blocks that this thread keeps.
pub(crate) fn release_kept_memory() {
    KEPT.set(Kept { classes: Vec::new(), bytes: 0 });
}

/// Runs `work` with a limit on the tensor memory that it may add on this thread.
pub(crate) fn with_memory_limit<R>(limit: Option<usize>, work: impl FnOnce() -> R) -> R {
    let outer = ALLOWANCE.replace(limit.unwrap_or(usize::MAX));
    let result = work();
    ALLOWANCE.set(outer);
    result
}

/// Elements that a kernel fills before they become a [`Tensor`](super::Tensor), or uses as scratch.
pub struct Buffer<T> {
    pub(super) block: Block,
    element: std::marker::PhantomData<T>,
}

impl<T: Pod> Buffer<T> {
    /// Room for a tensor of these sizes. The contents are arbitrary: the caller writes every element.
    pub fn new(sizes: &[usize]) -> Result<Self> {
        let mut block = Block::new(super::checked_numel(sizes)? * size_of::<T>())?;
        if cfg!(debug_assertions) {
            // NaN, so that tests notice an element that was never written.
            block.bytes_mut().fill(0xFF);
        }
        Ok(Buffer { block, element: std::marker::PhantomData })
    }

    pub fn filled(sizes: &[usize], value: T) -> Result<Self> {
        let mut buffer = Self::new(sizes)?;
        buffer.fill(value);
        Ok(buffer)
    }

    pub fn zeros(sizes: &[usize]) -> Result<Self> {
        Self::filled(sizes, Zeroable::zeroed())
    }
}

impl<T: Pod> std::ops::Deref for Buffer<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(self.block.bytes())
    }
}

impl<T: Pod> std::ops::DerefMut for Buffer<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(self.block.bytes_mut())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn classes_grow_with_size_and_hold_it() {
        let mut last = class_of(0);
        for bytes in 0..100_000 {
            let (class, size) = class_of(bytes);
            assert!(size >= bytes && ((class, size) == last || (class == last.0 + 1 && size > last.1)));
            last = (class, size);
        }
    }

    #[test]
    fn the_limit_counts_live_memory() {
        with_memory_limit(Some(1000), || {
            let first = Block::new(600).unwrap();
            assert_eq!(Block::new(600).err().unwrap().kind(), ErrorKind::OutOfMemory);
            drop(first);
            assert_eq!(Block::new(600).unwrap().bytes().as_ptr().addr() % ALIGNMENT, 0);
        });
    }
}
