//! Memory that tensors share, and the two things that change in place: elements and headers.
//!
//! Both changes go through shared references, as PyTorch's memory model demands. They are sound because of three rules:
//! - Whatever several threads can reach is frozen first, and what is frozen refuses every change.
//! - Everything else belongs to one call, or to one instance whose calls take turns.
//! - Only an op with the `Write` effect changes anything, and it holds no other borrow of what it changes.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytes::Bytes;

use super::Header;
use super::allocator::Block;
use crate::Result;

pub(super) enum Memory {
    Owned(Block),
    /// Part of the model's file.
    Saved(Bytes),
    /// The caller's, until the loan ends.
    Lent {
        start: *mut u8,
        len: usize,
        writable: bool,
    },
}

pub(crate) struct Storage {
    memory: UnsafeCell<Memory>,
    frozen: AtomicBool,
}

// SAFETY: see the module's rules; a lender keeps its memory valid for every thread.
unsafe impl Send for Storage {}
// SAFETY: as above.
unsafe impl Sync for Storage {}

impl Storage {
    pub(super) fn new(memory: Memory) -> Arc<Storage> {
        Arc::new(Storage { memory: UnsafeCell::new(memory), frozen: AtomicBool::new(false) })
    }

    /// Shares saved bytes if they are aligned for every dtype, and copies them if not.
    pub fn saved(bytes: &Bytes) -> Result<Arc<Storage>> {
        if bytes.as_ptr().addr().is_multiple_of(align_of::<u64>()) {
            return Ok(Storage::new(Memory::Saved(bytes.clone())));
        }
        Ok(Storage::new(Memory::Owned(block_of(bytes)?)))
    }

    /// The contents as they are now, with no copy if they are still the saved ones.
    pub fn to_bytes(&self) -> Bytes {
        if let Memory::Saved(bytes) = self.memory() { bytes.clone() } else { Bytes::copy_from_slice(self.bytes()) }
    }

    fn memory(&self) -> &Memory {
        // SAFETY: by the module's rules, nothing replaces the memory while this borrow lasts.
        unsafe { &*self.memory.get() }
    }

    pub fn bytes(&self) -> &[u8] {
        match self.memory() {
            Memory::Owned(block) => block.bytes(),
            Memory::Saved(bytes) => bytes,
            // SAFETY: `Loan::new`'s caller keeps the range valid until the loan ends, which replaces this variant.
            Memory::Lent { start, len, .. } => unsafe { std::slice::from_raw_parts(*start, *len) },
        }
    }

    pub fn freeze(&self) {
        self.frozen.store(true, Relaxed);
    }

    pub fn is_frozen(&self) -> bool {
        self.frozen.load(Relaxed)
    }

    pub fn is_owned(&self) -> bool {
        matches!(self.memory(), Memory::Owned(_))
    }

    fn replace(&self, block: Block) {
        // SAFETY: both callers change an unfrozen storage of which no borrow is live.
        unsafe { *self.memory.get() = Memory::Owned(block) }
    }

    /// Memory that is not ours to change is copied first.
    pub(super) fn modify<R>(&self, change: impl FnOnce(&mut [u8]) -> Result<R>) -> Result<R> {
        ensure!(!self.is_frozen(), "a constant of the model cannot be written");
        if matches!(self.memory(), Memory::Saved(_) | Memory::Lent { writable: false, .. }) {
            self.replace(block_of(self.bytes())?);
        }
        // SAFETY: it is not frozen, so by the module's rules this is the only access.
        change(match unsafe { &mut *self.memory.get() } {
            Memory::Owned(block) => block.bytes_mut(),
            // SAFETY: `Loan::new`'s caller said that the range is writable.
            Memory::Lent { start, len, .. } => unsafe { std::slice::from_raw_parts_mut(*start, *len) },
            Memory::Saved(_) => &mut [],
        })
    }
}

fn block_of(bytes: &[u8]) -> Result<Block> {
    let mut block = Block::new(bytes.len())?;
    block.bytes_mut().copy_from_slice(bytes);
    Ok(block)
}

/// A caller's memory, lent for one call. When the loan is dropped, tensors that still use the memory get a copy.
pub struct Loan(pub(super) Arc<Storage>);

impl Loan {
    /// # Safety
    /// The range must stay valid, and untouched by others, until the loan is dropped, and no call that uses it may
    /// still be running then. If `writable` is false, a model that writes to it writes to a copy.
    pub unsafe fn new(start: *mut u8, len: usize, writable: bool) -> Loan {
        let start = if len == 0 { std::ptr::dangling_mut::<u128>().cast() } else { start };
        Loan(Storage::new(Memory::Lent { start, len, writable }))
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        if Arc::strong_count(&self.0) == 1 || self.0.is_owned() {
            return;
        }
        match block_of(self.0.bytes()) {
            Ok(block) => self.0.replace(block),
            // With no memory for a copy the storage is emptied, so that reading it is an error.
            // SAFETY: no call is running, so no borrow is live.
            Err(_) => unsafe { *self.0.memory.get() = Memory::Saved(Bytes::new()) },
        }
    }
}

/// The header that all the names of one tensor share.
pub(super) struct SharedHeader(UnsafeCell<Header>);

// SAFETY: see the module's rules; a header over a frozen storage is never replaced.
unsafe impl Sync for SharedHeader {}

impl SharedHeader {
    pub fn new(header: Header) -> Self {
        SharedHeader(UnsafeCell::new(header))
    }

    pub fn get(&self) -> &Header {
        // SAFETY: by the module's rules, nothing replaces the header while this borrow lasts.
        unsafe { &*self.0.get() }
    }

    pub fn set(&self, header: Header) -> Result<()> {
        ensure!(!self.get().storage.is_frozen(), "a constant of the model cannot be reshaped in place");
        // SAFETY: it is not frozen, so by the module's rules this is the only access.
        unsafe { *self.0.get() = header };
        Ok(())
    }
}
