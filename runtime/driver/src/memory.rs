//! A device's memory.
#![allow(unsafe_code)]

use std::ptr::null_mut;

use cudarc::driver::sys::{self, CUresult};

use crate::device::{call, check};
use crate::pool::block_size;
use crate::{Device, Error, Result};

/// The driver takes a copy of this many pageable bytes at once, with no wait for the stream.
const LARGEST_QUEUED_UPLOAD: usize = 64 << 10;

/// Bytes on a device.
pub struct Memory {
    device: &'static Device,
    address: u64,
    len: usize,
    owner: Owner,
}

/// Who gets the memory back.
#[derive(Clone, Copy, PartialEq)]
enum Owner {
    Lender,
    Driver,
    Pool { block_size: usize },
}

impl Device {
    /// The bytes hold whatever their last user left. They start at a multiple of 256.
    pub fn allocate(&'static self, len: usize) -> Result<Memory> {
        let Some(pool) = &self.pool else { return self.allocate_lasting(len) };
        let (size, mut locked) = (block_size(len).ok_or(Error::OutOfMemory(len))?, pool.lock());
        let (block_size, address) = match locked.take(size) {
            Some(block) => block,
            None => {
                drop(locked);
                let address = self.within(|| self.new_block(size))?;
                pool.lock().note_use(size);
                (size, address)
            }
        };
        Ok(Memory { device: self, address, len, owner: Owner::Pool { block_size } })
    }

    /// As [`allocate`](Self::allocate), for what is seldom freed. It goes back to the driver, where others can use it.
    pub fn allocate_lasting(&'static self, len: usize) -> Result<Memory> {
        let address = self.within(|| self.new_block(len.max(1)))?;
        Ok(Memory { device: self, address, len, owner: Owner::Driver })
    }

    fn empty_pool(&self) -> Result<()> {
        let blocks = self.pool.as_ref().map(|pool| pool.lock().drain()).unwrap_or_default();
        // SAFETY: nothing holds the blocks, and the driver frees one only after the work that was queued.
        blocks.into_iter().try_for_each(|block| unsafe { call!(cuMemFree_v2(block)) })
    }

    fn new_block(&self, size: usize) -> Result<u64> {
        if self.pool.as_ref().is_some_and(|pool| pool.lock().is_bloated()) {
            self.empty_pool()?;
        }
        let mut address = 0;
        // SAFETY: the driver writes only to `address`.
        let status = unsafe {
            match sys::cuMemAlloc_v2(&mut address, size) {
                CUresult::CUDA_ERROR_OUT_OF_MEMORY => {
                    self.empty_pool()?;
                    sys::cuMemAlloc_v2(&mut address, size)
                }
                status => status,
            }
        };
        match status {
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => Err(Error::OutOfMemory(size)),
            status => check("cuMemAlloc_v2", status).map(|()| address),
        }
    }
}

impl Memory {
    /// # Safety
    /// The range must be memory of this device until the result is dropped and the work queued on it is done.
    pub unsafe fn borrowed(device: &'static Device, address: u64, len: usize) -> Memory {
        Memory { device, address, len, owner: Owner::Lender }
    }

    pub fn empty(device: &'static Device) -> Memory {
        Memory { device, address: 0, len: 0, owner: Owner::Lender }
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

    /// Runs a copy of as many of `len` bytes as this memory has, unless that is none.
    fn transfer(&self, len: usize, copy: impl FnOnce(usize) -> Result<()>) -> Result<()> {
        match len.min(self.len) {
            0 => Ok(()),
            len => self.device.within(|| copy(len)),
        }
    }

    pub fn upload(&self, bytes: &[u8]) -> Result<()> {
        self.transfer(bytes.len(), |len| {
            if len > LARGEST_QUEUED_UPLOAD {
                // SAFETY: both sides hold `len` bytes, and the host's have been read when it returns.
                return unsafe { call!(cuMemcpyHtoD_v2(self.address, bytes.as_ptr().cast(), len)) };
            }
            // A caller's bytes may be pinned, and those the driver would read later.
            let pageable = bytes.to_vec();
            // SAFETY: both sides hold `len` bytes, and pageable ones have been staged when it returns.
            unsafe { call!(cuMemcpyHtoDAsync_v2(self.address, pageable.as_ptr().cast(), len, null_mut())) }
        })
    }

    /// Waits for the work that was queued.
    pub fn download(&self, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: both sides hold `len` bytes, and the host's have been written when it returns.
        self.transfer(bytes.len(), |len| unsafe {
            call!(cuMemcpyDtoH_v2(bytes.as_mut_ptr().cast(), self.address, len))
        })
    }

    pub fn duplicate(&self) -> Result<Memory> {
        let copy = self.device.allocate(self.len)?;
        // SAFETY: both sides hold `len` bytes.
        self.transfer(self.len, |len| unsafe {
            call!(cuMemcpyDtoDAsync_v2(copy.address, self.address, len, null_mut()))
        })?;
        Ok(copy)
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        match (self.owner, &self.device.pool) {
            (Owner::Lender, _) => {}
            (Owner::Pool { block_size }, Some(pool)) => pool.lock().give_back(block_size, self.address),
            // SAFETY: the block is ours, and the driver frees it only after the work that was queued.
            _ => _ = self.device.within(|| unsafe { call!(cuMemFree_v2(self.address)) }),
        }
    }
}
