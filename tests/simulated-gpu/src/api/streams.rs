//! The calls that queue work, and those that wait for it.

use std::sync::Arc;

use super::{Out, call, items, query};
use crate::driver::refused;
use crate::fault::{Result, fault};
use crate::launch::Launch;
use crate::streams::Kind;
use crate::work::Work;

#[unsafe(no_mangle)]
extern "C" fn cuStreamCreate(stream: Out<usize>, flags: u32) -> u32 {
    query(stream, |driver| {
        let device = driver.memory()?.device;
        Ok(driver.streams.create(device, if flags & 1 == 0 { Kind::Blocking } else { Kind::NonBlocking }))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamSynchronize(stream: usize) -> u32 {
    call(|driver| {
        driver.counts.waits += 1;
        driver.finish_stream(stream)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSynchronize() -> u32 {
    call(|driver| {
        driver.counts.waits += 1;
        driver.finish_all()
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventCreate(event: Out<usize>, _flags: u32) -> u32 {
    query(event, |driver| Ok(driver.streams.create_event()))
}

#[unsafe(no_mangle)]
extern "C" fn cuEventRecord(event: usize, stream: usize) -> u32 {
    call(|driver| {
        let stream = driver.stream(stream)?;
        driver.streams.push(stream, None, None)?;
        *driver.streams.event(event)? = Some(driver.streams.end(stream));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamWaitEvent(stream: usize, event: usize, _flags: u32) -> u32 {
    call(|driver| {
        let (stream, mark) = (driver.stream(stream)?, *driver.streams.event(event)?);
        driver.streams.push(stream, None, mark)
    })
}

/// The bytes are taken at once, as pageable ones are.
#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpyHtoDAsync_v2(target: u64, source: *const u8, len: usize, stream: usize) -> u32 {
    // SAFETY: the caller gives `len` readable bytes.
    let bytes = unsafe { items(source, len) }.to_vec();
    call(|driver| {
        driver.counts.uploads += 1;
        driver.queue(stream, Work::Upload { target, bytes })
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpyHtoD_v2(target: u64, source: *const u8, len: usize) -> u32 {
    // SAFETY: the caller makes the same promise.
    unsafe { cuMemcpyHtoDAsync_v2(target, source, len, 0) }.max(call(|driver| driver.finish_stream(0)))
}

/// It returns when the copy is done, as one to pageable memory does.
#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpyDtoHAsync_v2(target: *mut u8, source: u64, len: usize, stream: usize) -> u32 {
    call(|driver| {
        driver.counts.downloads += 1;
        driver.finish_stream(stream)?;
        let bytes = driver.memory()?.download(source, len).map_err(refused("download", source))?;
        // SAFETY: the caller gives `len` writable bytes, and so many were downloaded.
        unsafe { target.copy_from_nonoverlapping(bytes.as_ptr(), len) };
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpyDtoH_v2(target: *mut u8, source: u64, len: usize) -> u32 {
    // SAFETY: the caller makes the same promise.
    unsafe { cuMemcpyDtoHAsync_v2(target, source, len, 0) }
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyDtoDAsync_v2(target: u64, source: u64, len: usize, stream: usize) -> u32 {
    call(|driver| driver.queue(stream, Work::Copy { target, source, len }))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuLaunchKernel(
    function: usize,
    grid_x: u32,
    grid_y: u32,
    grid_z: u32,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    shared: u32,
    stream: usize,
    pointers: *const *const u8,
    extra: *const *const u8,
) -> u32 {
    let (grid, block) = ([grid_x, grid_y, grid_z], [block_x, block_y, block_z]);
    call(|driver| {
        // SAFETY: the caller gives what `extra` is documented to be.
        let launch = unsafe { KernelNode { function, grid, block, shared, pointers, extra }.launch() }?;
        let work = driver.kernel_work(function, launch)?;
        driver.launch(stream, work)
    })
}

/// The start of `CUDA_KERNEL_NODE_PARAMS`.
#[repr(C)]
pub struct KernelNode {
    pub function: usize,
    grid: [u32; 3],
    block: [u32; 3],
    shared: u32,
    pointers: *const *const u8,
    extra: *const *const u8,
}

impl KernelNode {
    /// # Safety
    /// As for [`packed_arguments`].
    pub unsafe fn launch(&self) -> Result<Launch> {
        if !self.pointers.is_null() {
            return Err(fault!(NotSupported, "kernelParams has no sizes to check; pass the arguments through `extra`"));
        }
        let [grid, block] = [self.grid, self.block].map(|sizes| sizes.map(|size| size as usize));
        // SAFETY: as the caller promises.
        Ok(Launch { grid, block, shared: self.shared as usize, arguments: unsafe { packed_arguments(self.extra) }? })
    }
}

/// # Safety
/// `extra` is null, or lists keys and values up to a null key. Key 1 has a buffer, and key 2 the address of its size.
unsafe fn packed_arguments(mut extra: *const *const u8) -> Result<Vec<u8>> {
    let (mut buffer, mut size) = (std::ptr::null(), 0);
    // SAFETY: as the caller promises.
    unsafe {
        while !extra.is_null() && !(*extra).is_null() {
            match (*extra).addr() {
                1 => buffer = *extra.add(1),
                2 => size = *(*extra.add(1)).cast::<usize>(),
                key => return Err(fault!(InvalidValue, "`extra` has the unknown key {key}")),
            }
            extra = extra.add(2);
        }
        Ok(if buffer.is_null() { Vec::new() } else { std::slice::from_raw_parts(buffer, size).to_vec() })
    }
}

/// Not a call of the real driver. A stand-in for a library queues its work with this. When that is due, `compute` gets
/// a copy of the settings and the contents of each range, which is an address and a length. It changes the last.
#[unsafe(no_mangle)]
unsafe extern "C" fn simulated_gpu_compute(
    stream: usize,
    compute: unsafe extern "C" fn(settings: *const u64, contents: *const *mut u8),
    settings: *const u64,
    settings_len: usize,
    ranges: *const [u64; 2],
    range_count: usize,
) -> u32 {
    // SAFETY: the caller gives so many words and ranges.
    let (settings, ranges) = unsafe { (items(settings, settings_len).to_vec(), items(ranges, range_count).to_vec()) };
    let compute = Arc::new(move |contents: &mut [Vec<u8>]| {
        let starts: Vec<_> = contents.iter_mut().map(|bytes| bytes.as_mut_ptr()).collect();
        // SAFETY: the stand-in stays inside the ranges that it named.
        unsafe { compute(settings.as_ptr(), starts.as_ptr()) }
    });
    call(|driver| driver.launch(stream, Work::Library { ranges, compute }))
}
