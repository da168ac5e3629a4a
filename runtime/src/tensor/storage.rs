//! Memory that tensors share, and the two things that change in place: elements and headers.
//!
//! Both changes go through shared references, as PyTorch's memory model demands. They are sound because of three rules:
//! - Whatever several threads can reach is frozen first, and what is frozen refuses every change.
//! - Everything else belongs to one call, or to one instance whose calls take turns.
//! - Only an op with the `Write` effect changes anything, and it holds no other borrow of what it changes. Such ops run
//!   only inside a model's call, which takes its arguments over and detaches its result.
//!
//! A storage that a GPU has used has a [`Mirror`] there. What is frozen was made on the host, so that side stays current.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};
use unjit_driver::Device;
use unjit_kernels::limits;

use super::Header;
use super::allocator::Block;
use super::history::{Slot, StorageSlots};
use super::mirror::{Mirror, Side, note_write_to_loan};
use crate::{Error, Result};

/// No real storage is this long.
const META_LEN: usize = usize::MAX >> 8;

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
    /// The host has no copy.
    Absent,
}

impl Memory {
    fn bytes(&self) -> &[u8] {
        match self {
            Memory::Owned(block) => block.bytes(),
            Memory::Saved(bytes) => bytes,
            // SAFETY: `Loan::new`'s caller keeps the range valid until the loan ends, which replaces this variant.
            Memory::Lent { start, len, .. } => unsafe { std::slice::from_raw_parts(*start, *len) },
            Memory::Absent => &[],
        }
    }
}

pub(crate) struct Storage {
    memory: UnsafeCell<Memory>,
    len: usize,
    mirror: OnceLock<Box<Mutex<Mirror>>>,
    frozen: AtomicBool,
    /// Whether a write went to a copy, because the caller's memory was not to be changed.
    was_diverted: AtomicBool,
    pub slots: StorageSlots,
}

// SAFETY: see the module's rules; a lender keeps its memory valid for every thread.
unsafe impl Send for Storage {}
// SAFETY: as above.
unsafe impl Sync for Storage {}

impl Storage {
    pub(super) fn new(memory: Memory) -> Arc<Storage> {
        let len = memory.bytes().len();
        Arc::new(Storage {
            memory: UnsafeCell::new(memory),
            len,
            mirror: OnceLock::new(),
            frozen: false.into(),
            was_diverted: false.into(),
            slots: StorageSlots::default(),
        })
    }

    fn over_mirror(mirror: Mirror, len: usize) -> Arc<Storage> {
        let mirror = Box::new(Mutex::new(mirror)).into();
        Arc::new(Storage {
            memory: UnsafeCell::new(Memory::Absent),
            len,
            mirror,
            frozen: false.into(),
            was_diverted: false.into(),
            slots: StorageSlots::default(),
        })
    }

    pub(super) fn on_device(device: &'static Device, len: usize) -> Result<Arc<Storage>> {
        Ok(Storage::over_mirror(Mirror::new(device, len)?, len))
    }

    /// The storage of a meta tensor: it has room for any header, and reading it is an error.
    pub fn without_elements() -> Arc<Storage> {
        Arc::new(Storage {
            memory: UnsafeCell::new(Memory::Absent),
            len: META_LEN,
            mirror: OnceLock::new(),
            frozen: false.into(),
            was_diverted: false.into(),
            slots: StorageSlots::default(),
        })
    }

    pub fn is_meta(&self) -> bool {
        self.len == META_LEN
    }

    /// Shares saved bytes if they are aligned for every dtype, and copies them if not.
    pub fn saved(bytes: &Bytes) -> Result<Arc<Storage>> {
        if bytes.as_ptr().addr().is_multiple_of(align_of::<u64>()) {
            return Ok(Storage::new(Memory::Saved(bytes.clone())));
        }
        Ok(Storage::new(Memory::Owned(block_of(bytes)?)))
    }

    /// The contents as they are now, with no copy if they are still the saved ones.
    pub fn to_bytes(&self) -> Result<Bytes> {
        let current = self.bytes()?;
        Ok(if let Memory::Saved(bytes) = self.memory() { bytes.clone() } else { Bytes::copy_from_slice(current) })
    }

    fn memory(&self) -> &Memory {
        // SAFETY: by the module's rules, nothing replaces the memory while this borrow lasts.
        unsafe { &*self.memory.get() }
    }

    fn mirror(&self) -> Option<MutexGuard<'_, Mirror>> {
        self.mirror.get().map(|mirror| mirror.lock())
    }

    /// In bytes.
    pub fn len(&self) -> usize {
        self.len
    }

    /// The host waits here if a GPU has newer ones.
    #[inline]
    pub fn bytes(&self) -> Result<&[u8]> {
        if let Some(mirror) = self.mirror.get() {
            self.fetch(mirror)?;
        }
        Ok(self.memory().bytes())
    }

    #[cold]
    fn fetch(&self, mirror: &Mutex<Mirror>) -> Result<()> {
        let mut mirror = mirror.lock();
        if mirror.is_current(Side::Host, mirror.memory.is_borrowed()) {
            return Ok(());
        }
        super::faults::check()?;
        if !matches!(self.memory(), Memory::Owned(_)) {
            self.replace(Memory::Owned(Block::new(self.len)?));
        }
        // SAFETY: the host's side is out of date since a write, so by the module's rules no borrow of it is live.
        mirror.download(unsafe { self.bytes_mut() })
    }

    /// Where its bytes are: on a GPU if that side is a caller's or the only one, and otherwise on the host.
    pub fn addresses(&self) -> Range<usize> {
        let is_home =
            |mirror: &MutexGuard<Mirror>| mirror.memory.is_borrowed() || matches!(self.memory(), Memory::Absent);
        let start = match self.mirror().filter(is_home) {
            Some(mirror) => mirror.memory.address() as usize,
            None => self.memory().bytes().as_ptr().addr(),
        };
        start..start.saturating_add(self.len)
    }

    pub fn freeze(&self) {
        self.frozen.store(true, Relaxed);
    }

    pub fn is_frozen(&self) -> bool {
        self.frozen.load(Relaxed)
    }

    pub fn is_owned(&self) -> bool {
        matches!(self.memory(), Memory::Owned(_) | Memory::Absent)
            && self.mirror().is_none_or(|mirror| !mirror.memory.is_borrowed())
    }

    pub(super) fn is_lent(&self) -> bool {
        matches!(self.memory(), Memory::Lent { .. }) || self.mirror().is_some_and(|mirror| mirror.memory.is_borrowed())
    }

    pub(super) fn is_on_host(&self) -> bool {
        self.mirror().is_none_or(|mirror| mirror.is_current(Side::Host, mirror.memory.is_borrowed()))
    }

    pub(super) fn is_written_on_host(&self) -> bool {
        matches!(self.memory(), Memory::Lent { writable: true, .. })
    }

    fn replace(&self, memory: Memory) {
        // SAFETY: all callers change an unfrozen storage of which no borrow is live.
        unsafe { *self.memory.get() = memory }
    }

    /// # Safety
    /// This must be the only access, and lent memory must be writable.
    #[expect(clippy::mut_from_ref, reason = "see the module's rules")]
    unsafe fn bytes_mut(&self) -> &mut [u8] {
        // SAFETY: the caller vouches for both.
        unsafe {
            match &mut *self.memory.get() {
                Memory::Owned(block) => block.bytes_mut(),
                Memory::Lent { start, len, .. } => std::slice::from_raw_parts_mut(*start, *len),
                Memory::Saved(_) | Memory::Absent => &mut [],
            }
        }
    }

    /// Memory that is not ours to change is copied first.
    pub(super) fn modify<R>(&self, change: impl FnOnce(&mut [u8]) -> Result<R>) -> Result<R> {
        self.begin_host_write()?;
        // SAFETY: it is not frozen, so by the module's rules this is the only access, and it is ours or writable.
        let bytes = unsafe { self.bytes_mut() };
        // A write that stops half way has still changed the bytes.
        let result = limits::catch(|| change(bytes)).map_err(|why| Error::abandoned("a kernel's working memory", why));
        self.end_host_write().and(result)?
    }

    fn begin_write(&self) -> Result<()> {
        ensure!(!self.is_frozen(), "a constant of the model cannot be written");
        if self.is_lent() && !self.is_written_on_host() && self.mirror().is_none_or(|mirror| !mirror.writes_through) {
            self.was_diverted.store(true, Relaxed);
        }
        Ok(())
    }

    fn begin_host_write(&self) -> Result<()> {
        self.begin_write()?;
        let bytes = self.bytes()?;
        if matches!(self.memory(), Memory::Saved(_) | Memory::Lent { writable: false, .. }) {
            self.replace(Memory::Owned(block_of(bytes)?));
        }
        self.mirror().filter(|mirror| !mirror.writes_through).map_or(Ok(()), |mut mirror| mirror.make_own())
    }

    fn end_host_write(&self) -> Result<()> {
        if self.is_written_on_host() {
            note_write_to_loan();
        }
        match self.mirror() {
            Some(mut mirror) if mirror.writes_through => {
                note_write_to_loan();
                return mirror.upload(self.memory().bytes());
            }
            Some(mut mirror) => mirror.note_write(Side::Host),
            None => {}
        }
        Ok(())
    }

    fn current_mirror(&self, device: &'static Device) -> Result<MutexGuard<'_, Mirror>> {
        let mut mirror = match self.mirror() {
            Some(mirror) => mirror,
            None => {
                let new = Mirror::of_host(device, self.len, self.is_frozen())?;
                self.mirror.get_or_init(|| Box::new(Mutex::new(new))).lock()
            }
        };
        let own = mirror.memory.device();
        ensure!(own == device, "a tensor is on {own:?}, and the model on {device:?}; move one of them");
        if !mirror.is_current(Side::Device, matches!(self.memory(), Memory::Lent { .. })) {
            ensure!(!matches!(self.memory(), Memory::Absent), "a tensor's memory is gone");
            mirror.upload(self.memory().bytes())?;
        }
        Ok(mirror)
    }

    pub(super) fn device_address(&self, device: &'static Device) -> Result<u64> {
        Ok(self.current_mirror(device)?.memory.address())
    }

    pub(super) fn device_address_to_write(&self, device: &'static Device) -> Result<u64> {
        self.begin_write()?;
        ensure!(!self.is_written_on_host(), "a kernel cannot write to an argument in the host's memory");
        let mut mirror = self.current_mirror(device)?;
        if mirror.writes_through {
            note_write_to_loan();
        } else {
            mirror.make_own()?;
        }
        if matches!(self.memory(), Memory::Saved(_) | Memory::Lent { .. }) {
            self.replace(Memory::Absent);
        }
        mirror.note_write(Side::Device);
        Ok(mirror.memory.address())
    }

    /// Takes a copy of what is lent. With no memory for one the storage is emptied, so that reading it is an error.
    fn outlive_loan(&self) {
        if let Memory::Lent { .. } = self.memory() {
            self.replace(block_of(self.memory().bytes()).map_or(Memory::Absent, Memory::Owned));
            if let Some(mut mirror) = self.mirror().filter(|mirror| !mirror.is_current(Side::Device, true)) {
                mirror.note_write(Side::Host);
            }
        } else if let Some(mut mirror) = self.mirror()
            && mirror.make_own().is_err()
        {
            self.replace(Memory::Absent);
            mirror.abandon();
        }
    }
}

fn block_of(bytes: &[u8]) -> Result<Block> {
    let mut block = Block::new(bytes.len())?;
    block.bytes_mut().copy_from_slice(bytes);
    Ok(block)
}

/// A caller's memory, lent for one call. When the loan is dropped, tensors that still use the memory get a copy.
pub struct Loan(pub(super) Arc<Storage>, Option<&'static Device>);

impl Loan {
    /// # Safety
    /// The range must stay valid, and untouched by others, until the loan is dropped, and no call that uses it may
    /// still be running then. No borrow of a tensor over it may be live during such a call, or when the loan is dropped.
    /// If `writable` is false, a model that writes to it writes to a copy.
    pub unsafe fn new(start: *mut u8, len: usize, writable: bool) -> Loan {
        let start = if len == 0 { std::ptr::dangling_mut::<u128>().cast() } else { start };
        Loan(Storage::new(Memory::Lent { start, len, writable }), None)
    }

    /// # Safety
    /// As for [`new`](Self::new). The range is on `device`, and is ready for work on the stream of this thread's
    /// scope. Within a scope, the range must stay valid until that scope's work is done.
    pub unsafe fn on_device(device: &'static Device, address: u64, len: usize, writable: bool) -> Loan {
        // SAFETY: the caller keeps the range valid until the work on it is done, for which a loan outside a scope waits.
        let memory = unsafe { unjit_driver::Memory::borrowed(device, address, len) };
        Loan(Storage::over_mirror(Mirror::lent(memory, writable), len), Some(device))
    }

    /// Whether the model wrote to it and, as it is not writable, changed only a copy.
    pub fn missed_a_write(&self) -> bool {
        self.0.was_diverted.load(Relaxed)
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        if Arc::strong_count(&self.0) > 1 {
            self.0.outlive_loan();
        }
        // Kernels may still be using the memory. If one has failed, the next use of the device says so.
        _ = self.1.map(Device::settle);
    }
}

/// The header that all the names of one tensor share.
pub(super) struct SharedHeader {
    header: UnsafeCell<Header>,
    pub history: Slot,
}

// SAFETY: see the module's rules; a header over a frozen storage is never replaced.
unsafe impl Sync for SharedHeader {}

impl SharedHeader {
    pub fn new(header: Header) -> Self {
        SharedHeader { header: UnsafeCell::new(header), history: Slot::default() }
    }

    pub fn get(&self) -> &Header {
        // SAFETY: by the module's rules, nothing replaces the header while this borrow lasts.
        unsafe { &*self.header.get() }
    }

    pub fn set(&self, header: Header) -> Result<()> {
        ensure!(!self.get().storage.is_frozen(), "a constant of the model cannot be reshaped in place");
        // SAFETY: it is not frozen, so by the module's rules this is the only access.
        unsafe { *self.header.get() = header };
        Ok(())
    }
}
