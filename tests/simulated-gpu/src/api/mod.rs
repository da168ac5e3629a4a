//! The driver's C interface. Callers keep the promises about pointers that the real one asks for. A handle, which is
//! as wide as a pointer, is taken as an integer.

#![allow(non_snake_case)]

mod graphs;
mod streams;

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char};
use std::mem::MaybeUninit;
use std::sync::{LazyLock, Mutex, PoisonError};

use crate::driver::{self, CURRENT, Counts, Driver};
use crate::fault::{Result, fault, name_of_code};
use crate::log;

/// Where a result goes.
type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

static DRIVER: LazyLock<Mutex<Driver>> = LazyLock::new(Mutex::default);

thread_local! {
    static LAST_FAULT: RefCell<CString> = RefCell::default();
    static KERNELS: RefCell<CString> = RefCell::default();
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
extern "C" fn cuMemAlloc_v2(address: Out<u64>, size: usize) -> u32 {
    query(address, |driver| driver.allocate(size))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFree_v2(address: u64) -> u32 {
    call(|driver| driver.free(address))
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

/// Not a call of the real driver. It lets a test hold a program to so many copies, allocations and waits.
#[unsafe(no_mangle)]
extern "C" fn simulated_gpu_counts(counts: Out<Counts>) -> u32 {
    query(counts, |driver| Ok(driver.counts))
}

/// Not a call of the real driver. It gives the name and the blocks of each kernel that was queued since its last call,
/// one to a line. The text lasts until its next call on this thread.
#[unsafe(no_mangle)]
extern "C" fn simulated_gpu_kernels(text: Out<*const c_char>) -> u32 {
    query(text, |driver| {
        let lines = driver.queued_kernels.replace(String::new()).unwrap_or_default();
        KERNELS.set(CString::new(lines).unwrap_or_default());
        Ok(KERNELS.with_borrow(|text| text.as_ptr()))
    })
}

/// # Safety
/// There are `len` items from `first`, which may be null if there are none.
unsafe fn items<'a, T>(first: *const T, len: usize) -> &'a [T] {
    // SAFETY: as the caller promises.
    if len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(first, len) } }
}

#[unsafe(no_mangle)]
extern "C" fn cuMemGetInfo_v2(free: Out<usize>, total: Out<usize>) -> u32 {
    query(total, |_| driver::capacity()).max(query(free, Driver::free_bytes))
}
