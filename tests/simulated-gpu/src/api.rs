//! The driver's C interface. Callers keep the promises about pointers that the real one asks for. A handle, which is
//! as wide as a pointer, is taken as an integer.

#![allow(non_snake_case)]

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char};
use std::mem::MaybeUninit;
use std::sync::{LazyLock, Mutex, PoisonError};

use crate::driver::{self, CURRENT, Counts, Driver};
use crate::fault::{Fault, Result, fault, name_of_code};
use crate::launch::Launch;
use crate::log;
use crate::memory::Violation;

/// Where a result goes.
type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

static DRIVER: LazyLock<Mutex<Driver>> = LazyLock::new(Mutex::default);

thread_local! {
    static LAST_FAULT: RefCell<CString> = RefCell::default();
}

fn call(body: impl FnOnce(&mut Driver) -> Result<()>) -> u32 {
    let mut driver = DRIVER.lock().unwrap_or_else(PoisonError::into_inner);
    let Err(fault) = driver.refuse_after_fork().and_then(|()| body(&mut driver)) else { return 0 };
    if fault.code.is_a_bug() {
        eprintln!("simulated GPU: {}", fault.detail);
        log::record("fault", &fault.detail);
    }
    // Memory is also freed while a thread ends, when this is gone.
    _ = LAST_FAULT.try_with(|last| last.replace(CString::new(fault.detail).unwrap_or_default()));
    fault.code as u32
}

fn query<T>(out: Out<T>, body: impl FnOnce(&mut Driver) -> Result<T>) -> u32 {
    call(|driver| {
        out.ok_or_else(|| fault!(InvalidValue, "the place for the result is null"))?.write(body(driver)?);
        Ok(())
    })
}

fn refused(what: &str, address: u64) -> impl FnOnce(Violation) -> Fault {
    move |violation| fault!(InvalidValue, "{what} at {address:#x}: {violation}")
}

fn default_stream(stream: usize) -> Result<()> {
    if stream <= 1 { Ok(()) } else { Err(fault!(NotSupported, "only the legacy default stream is simulated")) }
}

#[unsafe(no_mangle)]
extern "C" fn cuInit(_flags: u32) -> u32 {
    call(Driver::initialize)
}

#[unsafe(no_mangle)]
extern "C" fn cuDriverGetVersion(version: Out<i32>) -> u32 {
    query(version, |_| Ok(driver::version()? as i32))
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorName(code: u32, name: Out<*const c_char>) -> u32 {
    query(name, |_| name_of_code(code).map(CStr::as_ptr).ok_or_else(|| fault!(InvalidValue, "no error is {code}")))
}

/// Describes this thread's last fault, until its next one.
#[unsafe(no_mangle)]
extern "C" fn cuGetErrorString(_code: u32, text: Out<*const c_char>) -> u32 {
    query(text, |_| Ok(LAST_FAULT.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())))
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetCount(count: Out<i32>) -> u32 {
    query(count, |driver| Ok(driver.device_count()? as i32))
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGet(device: Out<i32>, ordinal: i32) -> u32 {
    query(device, |driver| driver.device(ordinal).map(|_| ordinal))
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetAttribute(value: Out<i32>, attribute: u32, device: i32) -> u32 {
    query(value, |driver| driver.attribute(attribute, device))
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxRetain(context: Out<usize>, device: i32) -> u32 {
    query(context, |driver| Ok(driver.device(device)? + 1))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSetCurrent(context: usize) -> u32 {
    call(|driver| {
        if context > driver.device_count()? {
            return Err(fault!(InvalidContext, "not a context"));
        }
        CURRENT.set(context.checked_sub(1));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetCurrent(context: Out<usize>) -> u32 {
    query(context, |_| Ok(CURRENT.get().map_or(0, |device| device + 1)))
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamSynchronize(stream: usize) -> u32 {
    call(|driver| {
        driver.memory()?;
        driver.counts.synchronizations += 1;
        default_stream(stream)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSynchronize() -> u32 {
    cuStreamSynchronize(0)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAlloc_v2(address: Out<u64>, size: usize) -> u32 {
    query(address, |driver| driver.allocate(size))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFree_v2(address: u64) -> u32 {
    call(|driver| driver.memory()?.free(address).map_err(refused("free", address)))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpyHtoDAsync_v2(target: u64, source: *const u8, len: usize, stream: usize) -> u32 {
    // SAFETY: the caller gives `len` readable bytes.
    let bytes = if len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(source, len) } };
    call(|driver| {
        default_stream(stream)?;
        driver.counts.uploads += 1;
        driver.memory()?.upload(target, bytes).map_err(refused("upload", target))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpyDtoH_v2(target: *mut u8, source: u64, len: usize) -> u32 {
    call(|driver| {
        driver.counts.downloads += 1;
        let bytes = driver.memory()?.download(source, len).map_err(refused("download", source))?;
        // SAFETY: the caller gives `len` writable bytes, and so many were downloaded.
        unsafe { target.copy_from_nonoverlapping(bytes.as_ptr(), len) };
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpyHtoD_v2(target: u64, source: *const u8, len: usize) -> u32 {
    // SAFETY: the caller makes the same promise.
    unsafe { cuMemcpyHtoDAsync_v2(target, source, len, 0) }
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyDtoDAsync_v2(target: u64, source: u64, len: usize, stream: usize) -> u32 {
    call(|driver| {
        default_stream(stream)?;
        driver.memory()?.copy(target, source, len).map_err(refused("copy to or from memory", target))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleLoadData(module: Out<usize>, image: *const c_char) -> u32 {
    // SAFETY: PTX ends with a zero byte, and a cubin has one in its header.
    let image = unsafe { CStr::from_ptr(image) };
    query(module, |driver| driver.load_module(image.to_bytes()))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleGetFunction(function: Out<usize>, module: usize, name: *const c_char) -> u32 {
    // SAFETY: the name is a C string.
    let name = unsafe { CStr::from_ptr(name) };
    query(function, |driver| driver.function(module, &name.to_string_lossy()))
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
    call(|driver| {
        default_stream(stream)?;
        if !pointers.is_null() {
            return Err(fault!(NotSupported, "kernelParams has no sizes to check; pass the arguments through `extra`"));
        }
        let [grid, block] =
            [[grid_x, grid_y, grid_z], [block_x, block_y, block_z]].map(|sizes| sizes.map(|n| n as usize));
        // SAFETY: the caller gives what `extra` is documented to be.
        let arguments = unsafe { packed_arguments(extra) }?;
        driver.launch(function, &Launch { grid, block, shared: shared as usize, arguments })
    })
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

/// Not a call of the real driver. It lets a test hold a program to so many copies, allocations and waits.
#[unsafe(no_mangle)]
extern "C" fn simulated_gpu_counts(counts: Out<Counts>) -> u32 {
    query(counts, |driver| Ok(driver.counts))
}
