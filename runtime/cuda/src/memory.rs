//! A device's memory, and the pool that it comes from.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ptr::null_mut;

use cudarc::driver::sys::{self, CUresult};
use parking_lot::Mutex;

use crate::device::{call, check};
use crate::{Device, Error, Result};

const SMALLEST_BLOCK: usize = 512;
/// The driver takes a copy of this many pageable bytes at once, with no wait for the stream.
const LARGEST_QUEUED_UPLOAD: usize = 64 << 10;

/// Free blocks by size. They go back to the driver only when it has no more.
pub(crate) struct Pool {
    /// None with `UNJIT_CUDA_POOL=off`, which lets a memory checker see each tensor's own bounds and lifetime.
    free: Option<Mutex<BTreeMap<usize, Vec<u64>>>>,
}

/// There are eight sizes to each doubling, so a block is at most an eighth too large.
fn block_size(len: usize) -> Option<usize> {
    len.max(1).checked_next_multiple_of(SMALLEST_BLOCK.max(1 << len.max(8).ilog2() >> 3))
}

impl Pool {
    pub fn new() -> Pool {
        Pool { free: std::env::var_os("UNJIT_CUDA_POOL").is_none_or(|pool| pool != "off").then(Mutex::default) }
    }

    /// The size and the address of a free block that is at most twice as large as needed.
    fn take(&self, size: usize) -> Option<(usize, u64)> {
        let mut free = self.free.as_ref()?.lock();
        free.range_mut(size..=size.saturating_mul(2)).find_map(|(size, blocks)| Some((*size, blocks.pop()?)))
    }

    fn drain(&self) -> impl Iterator<Item = u64> {
        self.free.iter().flat_map(|free| std::mem::take(&mut *free.lock()).into_values().flatten())
    }
}

/// Bytes on a device.
pub struct Memory {
    device: &'static Device,
    address: u64,
    len: usize,
    /// None if the memory is someone else's.
    block_size: Option<usize>,
}

impl Device {
    /// The bytes hold whatever their last user left. They start at a multiple of 256.
    pub fn allocate(&'static self, len: usize) -> Result<Memory> {
        let size = if self.pool.free.is_some() { block_size(len).ok_or(Error::OutOfMemory(len))? } else { len.max(1) };
        let (size, address) = match self.pool.take(size) {
            Some(block) => block,
            None => (size, self.within(|| self.new_block(size))?),
        };
        Ok(Memory { device: self, address, len, block_size: Some(size) })
    }

    fn new_block(&self, size: usize) -> Result<u64> {
        let mut address = 0;
        // SAFETY: nothing holds the pool's blocks, and the driver frees one only after the work that was queued.
        let status = unsafe {
            match sys::cuMemAlloc_v2(&mut address, size) {
                CUresult::CUDA_ERROR_OUT_OF_MEMORY => {
                    self.pool.drain().try_for_each(|block| call!(cuMemFree_v2(block)))?;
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
        Memory { device, address, len, block_size: None }
    }

    pub fn empty(device: &'static Device) -> Memory {
        Memory { device, address: 0, len: 0, block_size: None }
    }

    pub fn device(&self) -> &'static Device {
        self.device
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    pub fn is_borrowed(&self) -> bool {
        self.block_size.is_none()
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
        match (self.block_size, &self.device.pool.free) {
            (None, _) => {}
            (Some(size), Some(free)) => free.lock().entry(size).or_default().push(self.address),
            // SAFETY: the block is ours, and the driver frees it only after the work that was queued.
            (Some(_), None) => _ = self.device.within(|| unsafe { call!(cuMemFree_v2(self.address)) }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_holds_its_bytes_with_little_to_spare() {
        for len in (0..40).flat_map(|shift| [(1 << shift) - 1, 1 << shift, (1 << shift) + 1, 3 << shift]) {
            let size = block_size(len).unwrap();
            assert!(size >= len.max(1) && size <= len + SMALLEST_BLOCK.max(len / 8), "{len} takes {size}");
        }
        assert_eq!(block_size(usize::MAX), None);
    }

    #[test]
    fn the_pool_gives_the_smallest_block_that_is_not_too_large() {
        let pool =
            Pool { free: Some(Mutex::new([(512, vec![1]), (1536, vec![2]), (2048, vec![3]), (4096, vec![4])].into())) };
        assert_eq!([(); 3].map(|()| pool.take(1024)), [Some((1536, 2)), Some((2048, 3)), None]);
        assert_eq!(pool.drain().collect::<Vec<_>>(), [1, 4]);
    }
}
