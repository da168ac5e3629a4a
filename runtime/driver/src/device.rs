//! One GPU.
#![allow(unsafe_code)]

use parking_lot::Mutex;

use crate::api::{Api, Attribute, NO_DEVICE, STUB_LIBRARY};
use crate::compiler::{self, Target};
use crate::library::{Handle, is_off};
use crate::order::Order;
use crate::pool::Pool;
use crate::routines::Routines;
use crate::{Error, Result};

static OPEN: Mutex<Vec<&'static Device>> = Mutex::new(Vec::new());

/// A GPU, with its pool of memory. It lives as long as the process.
pub struct Device {
    pub(crate) api: &'static Api,
    ordinal: usize,
    context: Handle,
    pub(crate) target: Target,
    most_blocks: u32,
    multiprocessors: usize,
    /// None with `UNJIT_CUDA_POOL=off`, which lets a memory checker see each tensor's own bounds and lifetime.
    pub(crate) pool: Option<Mutex<Pool>>,
    pub(crate) order: Mutex<Order>,
    pub(crate) routines: Routines,
}

impl Device {
    pub fn get(ordinal: usize) -> Result<&'static Device> {
        let mut open = OPEN.lock();
        if let Some(device) = open.iter().find(|device| device.ordinal == ordinal) {
            return Ok(device);
        }
        let device = Box::leak(Box::new(Device::open(ordinal)?));
        open.push(device);
        Ok(device)
    }

    /// Those that this process has used.
    pub fn all_open() -> Vec<&'static Device> {
        OPEN.lock().clone()
    }

    fn open(ordinal: usize) -> Result<Device> {
        let api = Api::get()?;
        let (mut version, mut count, mut handle, mut context) = (0, 0, 0, 0);
        // SAFETY: the functions write only to these variables.
        unsafe {
            match (api.cuInit)(0) {
                0 => {}
                NO_DEVICE => return Err(Error::NoDevice { ordinal, count: 0 }),
                STUB_LIBRARY => return Err(Error::NoDriver),
                status => return Err(api.failure("cuInit", status)),
            }
            call!(api, cuDriverGetVersion(&mut version))?;
            call!(api, cuDeviceGetCount(&mut count))?;
            if ordinal >= count as usize {
                return Err(Error::NoDevice { ordinal, count: count as usize });
            }
            call!(api, cuDeviceGet(&mut handle, ordinal as i32))?;
        }
        let attribute = |attribute| {
            let mut value = 0;
            // SAFETY: it writes only to `value`.
            unsafe { call!(api, cuDeviceGetAttribute(&mut value, attribute, handle)) }.map(|()| value)
        };
        let capability = attribute(Attribute::CapabilityMajor)? * 10 + attribute(Attribute::CapabilityMinor)?;
        let target = compiler::target_for(version, capability)?;
        // SAFETY: it writes only to `context`.
        unsafe { call!(api, cuDevicePrimaryCtxRetain(&mut context, handle)) }?;
        Ok(Device {
            api,
            ordinal,
            context,
            target,
            most_blocks: attribute(Attribute::MostBlocks)? as u32,
            multiprocessors: attribute(Attribute::Multiprocessors)? as usize,
            pool: (!is_off("UNJIT_CUDA_POOL")).then(Mutex::default),
            order: Mutex::new(Order::new()),
            routines: Routines::new(version / 1000),
        })
    }

    /// The `N` of `cuda:N`.
    pub fn ordinal(&self) -> usize {
        self.ordinal
    }

    /// The largest grid that it launches.
    pub fn most_blocks(&self) -> u32 {
        self.most_blocks
    }

    /// A grid with fewer blocks than this leaves part of the GPU idle.
    pub fn multiprocessors(&self) -> usize {
        self.multiprocessors
    }

    /// Runs `work` in this device's context. Another library's context is put back, since it is that library's device.
    pub(crate) fn within<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<R> {
        let mut outer = 0;
        // SAFETY: both contexts are alive: ours for ever, and the other while its owner waits for this thread.
        unsafe {
            call!(self.api, cuCtxGetCurrent(&mut outer))?;
            if outer == self.context {
                return work();
            }
            call!(self.api, cuCtxSetCurrent(self.context))?;
            let result = work();
            // A thread with no context is on the first device to other libraries, so only that one's may stay.
            if outer != 0 || self.ordinal != 0 {
                call!(self.api, cuCtxSetCurrent(outer))?;
            }
            result
        }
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
