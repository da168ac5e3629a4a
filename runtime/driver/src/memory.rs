//! A device's memory.
#![allow(unsafe_code)]

use crate::api::OUT_OF_MEMORY;
use crate::pool::{Block, block_size};
use crate::{Device, Error, Result};

/// The driver takes a copy of this many pageable bytes at once, with no wait for the stream.
const LARGEST_QUEUED_UPLOAD: usize = 64 << 10;
/// A scope that has taken this many bytes for uploads submits its launches, so that their blocks come free.
const MOST_UPLOADED_AHEAD: usize = 64 << 20;

/// Bytes on a device.
pub struct Memory {
    device: &'static Device,
    address: u64,
    len: usize,
    owner: Owner,
    /// Whether no launch that is held back can use these bytes, so that the first upload may go ahead of them all.
    is_untouched: bool,
}

/// Who gets the memory back.
#[derive(Clone, Copy, PartialEq)]
enum Owner {
    Lender,
    Driver,
    Pool(Block),
}

impl Device {
    /// The bytes hold whatever their last user left. They start at a multiple of 256.
    pub fn allocate(&'static self, len: usize) -> Result<Memory> {
        let (size, stream) = (block_size(len).ok_or(Error::OutOfMemory(len))?, self.stream());
        match self.with_pending(|pending| pending.leftovers.blocks.take(stream, size)).flatten() {
            Some(block) => Ok(self.memory_of(block, len)),
            None => self.allocate_from_pool(len),
        }
    }

    /// As [`allocate`](Self::allocate), for what is [uploaded](Memory::upload) before any other use.
    pub fn allocate_for_upload(&'static self, len: usize) -> Result<Memory> {
        if self.with_pending(|pending| pending.leftovers.uploaded > MOST_UPLOADED_AHEAD) == Some(true) {
            self.flush()?;
        }
        self.with_pending(|pending| pending.leftovers.uploaded += len);
        let mut memory = self.allocate_from_pool(len)?;
        memory.is_untouched = true;
        Ok(memory)
    }

    /// As [`allocate_for_upload`](Self::allocate_for_upload), for what is seldom freed. It goes back to the driver.
    pub fn allocate_lasting(&'static self, len: usize) -> Result<Memory> {
        let address = self.new_block(len.max(1))?;
        Ok(Memory { device: self, address, len, owner: Owner::Driver, is_untouched: true })
    }

    fn allocate_from_pool(&'static self, len: usize) -> Result<Memory> {
        let Some(pool) = &self.pool else {
            let address = self.new_block(len.max(1))?;
            return Ok(Memory { device: self, address, len, owner: Owner::Driver, is_untouched: false });
        };
        let (size, stream) = (block_size(len).ok_or(Error::OutOfMemory(len))?, self.stream());
        if let Some(block) = pool.lock().take(stream, size) {
            return Ok(self.memory_of(block, len));
        }
        let address = self.new_block(size)?;
        pool.lock().note_use(size);
        Ok(self.memory_of(Block { stream, size, address }, len))
    }

    fn memory_of(&'static self, block: Block, len: usize) -> Memory {
        Memory { device: self, address: block.address, len, owner: Owner::Pool(block), is_untouched: false }
    }

    /// Gives the driver back the blocks that no tensor uses, and the graphs.
    pub fn empty_cache(&self) -> Result<()> {
        self.flush()?;
        self.within(|| {
            self.order.lock().graphs.clear();
            Ok(())
        })?;
        self.free(self.pool.as_ref().map(|pool| pool.lock().drain()).unwrap_or_default())
    }

    /// The last use of each address must have been submitted.
    pub(crate) fn free(&self, addresses: Vec<u64>) -> Result<()> {
        // SAFETY: nothing holds the blocks, and the driver frees one only after the work that was submitted.
        let free = |address| self.within(|| unsafe { call!(self.api, cuMemFree_v2(address)) });
        addresses.into_iter().try_for_each(free)
    }

    fn new_block(&self, size: usize) -> Result<u64> {
        if self.pool.as_ref().is_some_and(|pool| pool.lock().is_bloated()) {
            self.empty_cache()?;
        }
        let allocate = || {
            let mut address = 0;
            // SAFETY: the driver writes only to `address`.
            match unsafe { (self.api.cuMemAlloc_v2)(&mut address, size) } {
                0 => Ok(address),
                OUT_OF_MEMORY => Err(Error::OutOfMemory(size)),
                status => Err(self.api.failure("cuMemAlloc_v2", status)),
            }
        };
        match self.within(allocate) {
            Err(Error::OutOfMemory(_)) => self.empty_cache().and_then(|()| self.within(allocate)),
            outcome => outcome,
        }
    }
}

impl Memory {
    /// # Safety
    /// The range must be memory of this device until the result is dropped and the work queued on it is done.
    pub unsafe fn borrowed(device: &'static Device, address: u64, len: usize) -> Memory {
        Memory { device, address, len, owner: Owner::Lender, is_untouched: false }
    }

    pub fn empty(device: &'static Device) -> Memory {
        Memory { device, address: 0, len: 0, owner: Owner::Lender, is_untouched: false }
    }

    pub fn device(&self) -> &'static Device {
        self.device
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    pub fn is_borrowed(&self) -> bool {
        self.owner == Owner::Lender
    }

    /// Copies as many of the bytes as this memory has.
    pub fn upload(&mut self, bytes: &[u8]) -> Result<()> {
        let (device, bytes) = (self.device, &bytes[..bytes.len().min(self.len)]);
        if bytes.is_empty() {
            return Ok(());
        }
        if !std::mem::take(&mut self.is_untouched) {
            device.flush()?;
        }
        // SAFETY: both sides hold the bytes. Pageable ones have been staged when it returns, and others are waited for.
        let copy = |bytes: &[u8], stream| unsafe {
            call!(device.api, cuMemcpyHtoDAsync_v2(self.address, bytes.as_ptr(), bytes.len(), stream))
        };
        // A caller's bytes may be pinned, and those the driver would read later.
        if bytes.len() <= LARGEST_QUEUED_UPLOAD {
            let pageable = bytes.to_vec();
            return device.submit(|stream| copy(&pageable, stream));
        }
        device.submit(|stream| copy(bytes, stream))?;
        // SAFETY: the stream is alive.
        device.within(|| unsafe { call!(device.api, cuStreamSynchronize(device.stream())) })
    }

    /// Waits for the work that was queued.
    pub fn download(&self, bytes: &mut [u8]) -> Result<()> {
        match bytes.len().min(self.len) {
            0 => Ok(()),
            // SAFETY: both sides hold `len` bytes, and the host's have been written when the wait ends.
            len => self.device.wait_after(|stream| unsafe {
                call!(self.device.api, cuMemcpyDtoHAsync_v2(bytes.as_mut_ptr(), self.address, len, stream))
            }),
        }
    }

    pub fn duplicate(&self) -> Result<Memory> {
        let (device, copy) = (self.device, self.device.allocate(self.len)?);
        if self.len > 0 {
            device.flush()?;
            // SAFETY: both sides hold `len` bytes.
            device.submit(|stream| unsafe {
                call!(device.api, cuMemcpyDtoDAsync_v2(copy.address, self.address, self.len, stream))
            })?;
        }
        Ok(copy)
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        let device = self.device;
        match (self.owner, &device.pool) {
            (Owner::Lender, _) => {}
            (Owner::Pool(block), Some(pool)) => device
                .with_pending(|pending| pending.leftovers.blocks.insert(block))
                .unwrap_or_else(|| pool.lock().give_back([block])),
            _ => device
                .with_pending(|pending| pending.leftovers.unpooled.push(self.address))
                .unwrap_or_else(|| _ = device.free(vec![self.address])),
        }
    }
}
