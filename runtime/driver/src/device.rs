//! One GPU.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::ptr::{null, null_mut};

use cudarc::driver::sys::{self, CUcontext, CUdevice_attribute, CUresult};
use parking_lot::Mutex;

use crate::compiler::{self, Target};
use crate::library::Wanted;
use crate::pool::Pool;
use crate::{Blas, Error, Result};

/// Every function of the driver that this crate calls.
const FUNCTIONS: &[&str] = &[
    "cuCtxGetCurrent",
    "cuCtxSetCurrent",
    "cuCtxSynchronize",
    "cuDeviceGet",
    "cuDeviceGetAttribute",
    "cuDeviceGetCount",
    "cuDevicePrimaryCtxRetain",
    "cuDriverGetVersion",
    "cuGetErrorName",
    "cuInit",
    "cuLaunchKernel",
    "cuMemAlloc_v2",
    "cuMemFree_v2",
    "cuMemcpyDtoDAsync_v2",
    "cuMemcpyDtoH_v2",
    "cuMemcpyHtoDAsync_v2",
    "cuMemcpyHtoD_v2",
    "cuModuleGetFunction",
    "cuModuleLoadData",
    "cuStreamSynchronize",
];

/// Calls a function of the driver, and turns its status into a result.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => {
        $crate::device::check(stringify!($function), cudarc::driver::sys::$function($($argument),*))
    };
}
pub(crate) use call;

pub(crate) fn check(function: &'static str, status: CUresult) -> Result<()> {
    match status {
        CUresult::CUDA_SUCCESS => return Ok(()),
        CUresult::CUDA_ERROR_NOT_INITIALIZED => return Err(Error::NotStarted),
        _ => {}
    }
    let mut name = null();
    // SAFETY: the driver leaves `name` null, or points it at a static string.
    let status = unsafe {
        sys::cuGetErrorName(status, &mut name);
        if name.is_null() { format!("status {}", status as u32) } else { CStr::from_ptr(name).to_string_lossy().into() }
    };
    Err(Error::Failed { function, status })
}

/// A GPU, with its pool of memory. It lives as long as the process.
pub struct Device {
    ordinal: usize,
    context: CUcontext,
    pub(crate) target: Target,
    most_blocks: u32,
    /// None with `UNJIT_CUDA_POOL=off`, which lets a memory checker see each tensor's own bounds and lifetime.
    pub(crate) pool: Option<Mutex<Pool>>,
    blas: Option<Blas>,
}

// SAFETY: a context may be current on any number of threads, and cuBLAS's handle is behind a lock.
unsafe impl Send for Device {}
// SAFETY: as above.
unsafe impl Sync for Device {}

impl Device {
    pub fn get(ordinal: usize) -> Result<&'static Device> {
        static OPEN: Mutex<Vec<&'static Device>> = Mutex::new(Vec::new());
        let mut open = OPEN.lock();
        if let Some(device) = open.iter().find(|device| device.ordinal == ordinal) {
            return Ok(device);
        }
        let device = Box::leak(Box::new(Device::open(ordinal)?));
        open.push(device);
        Ok(device)
    }

    fn open(ordinal: usize) -> Result<Device> {
        let driver = Wanted {
            title: "the CUDA driver",
            stem: "cuda",
            variable: "UNJIT_CUDA_DRIVER",
            functions: FUNCTIONS,
            is_present: sys::is_culib_present,
            handle: sys::culib,
            absence: Error::NoDriver,
        };
        driver.open(1)?;
        let (mut version, mut count, mut handle, mut major, mut minor, mut context) = (0, 0, 0, 0, 0, null_mut());
        // SAFETY: the functions exist, and write only to these variables.
        unsafe {
            match sys::cuInit(0) {
                CUresult::CUDA_ERROR_NO_DEVICE => return Err(Error::NoDevice { ordinal, count: 0 }),
                CUresult::CUDA_ERROR_STUB_LIBRARY => return Err(Error::NoDriver),
                status => check("cuInit", status)?,
            }
            call!(cuDriverGetVersion(&mut version))?;
            call!(cuDeviceGetCount(&mut count))?;
            if ordinal >= count as usize {
                return Err(Error::NoDevice { ordinal, count: count as usize });
            }
            call!(cuDeviceGet(&mut handle, ordinal as i32))?;
            use CUdevice_attribute::*;
            call!(cuDeviceGetAttribute(&mut major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, handle))?;
            call!(cuDeviceGetAttribute(&mut minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, handle))?;
            let mut blocks = 0;
            call!(cuDeviceGetAttribute(&mut blocks, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, handle))?;
            let target = compiler::target_for(version, major * 10 + minor)?;
            call!(cuDevicePrimaryCtxRetain(&mut context, handle))?;
            let pool = std::env::var_os("UNJIT_CUDA_POOL").is_none_or(|pool| pool != "off").then(Mutex::default);
            let device = Device { ordinal, context, target, most_blocks: blocks as u32, pool, blas: None };
            Ok(Device { blas: Blas::open(&device, version / 1000)?, ..device })
        }
    }

    /// The `N` of `cuda:N`.
    pub fn ordinal(&self) -> usize {
        self.ordinal
    }

    pub fn blas(&self) -> Option<&Blas> {
        self.blas.as_ref()
    }

    /// The largest grid that it launches.
    pub fn most_blocks(&self) -> u32 {
        self.most_blocks
    }

    /// Runs `work` in this device's context. Another library's context is put back, since it is that library's device.
    pub(crate) fn within<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<R> {
        let mut outer = null_mut();
        // SAFETY: both contexts are alive: ours for ever, and the other while its owner waits for this thread.
        unsafe {
            call!(cuCtxGetCurrent(&mut outer))?;
            if outer == self.context {
                return work();
            }
            call!(cuCtxSetCurrent(self.context))?;
            let result = work();
            // A thread with no context is on the first device to other libraries, so only that one's may stay.
            if !outer.is_null() || self.ordinal != 0 {
                call!(cuCtxSetCurrent(outer))?;
            }
            result
        }
    }

    /// Waits for all that was queued here, and reports a kernel that failed.
    pub fn wait(&self) -> Result<()> {
        // SAFETY: it takes no memory.
        self.within(|| unsafe { call!(cuStreamSynchronize(null_mut())) })
    }

    /// Waits for other libraries' streams too.
    pub fn wait_for_all_streams(&self) -> Result<()> {
        // SAFETY: it takes no memory.
        self.within(|| unsafe { call!(cuCtxSynchronize()) })
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Device) -> bool {
        self.ordinal == other.ordinal
    }
}

/// As `cuda:0`.
impl std::fmt::Debug for Device {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "cuda:{}", self.ordinal)
    }
}
