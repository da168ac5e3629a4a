//! The part of `cuda.h` that this crate calls.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_void};
use std::ptr::null;
use std::sync::OnceLock;

use crate::library::{Handle, Wanted};
use crate::{Error, Result, Stream};

pub const OUT_OF_MEMORY: i32 = 2;
pub const NOT_INITIALIZED: i32 = 3;
pub const STUB_LIBRARY: i32 = 34;
pub const NO_DEVICE: i32 = 100;
pub const FAILED_ASSERTION: i32 = 710;

/// `CUdevice_attribute`.
#[repr(i32)]
pub enum Attribute {
    MostBlocks = 5,
    Multiprocessors = 16,
    CapabilityMajor = 75,
    CapabilityMinor = 76,
}

/// `CUDA_KERNEL_NODE_PARAMS_v2`.
#[repr(C)]
pub struct KernelNode {
    pub function: Handle,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub pointers: *mut *mut c_void,
    pub extra: *mut *mut c_void,
    /// Another way to name the function, and its context.
    pub unused: [Handle; 2],
}

functions! {
    pub struct Api {
        fn cuCtxGetCurrent(context: &mut Handle);
        fn cuCtxSetCurrent(context: Handle);
        fn cuCtxSynchronize();
        fn cuDeviceGet(device: &mut i32, ordinal: i32);
        fn cuDeviceGetAttribute(value: &mut i32, attribute: Attribute, device: i32);
        fn cuDeviceGetCount(count: &mut i32);
        fn cuDevicePrimaryCtxRetain(context: &mut Handle, device: i32);
        fn cuDriverGetVersion(version: &mut i32);
        fn cuEventCreate(event: &mut Handle, flags: u32);
        fn cuEventRecord(event: Handle, stream: Stream);
        fn cuGetErrorName(status: i32, name: &mut *const c_char);
        fn cuGraphAddChildGraphNode(
            node: &mut Handle, graph: Handle, after: *const Handle, count: usize, child: Handle,
        );
        fn cuGraphAddKernelNode_v2(
            node: &mut Handle, graph: Handle, after: *const Handle, count: usize, kernel: &KernelNode,
        );
        fn cuGraphCreate(graph: &mut Handle, flags: u32);
        fn cuGraphDestroy(graph: Handle);
        fn cuGraphExecChildGraphNodeSetParams(executable: Handle, node: Handle, child: Handle);
        fn cuGraphExecDestroy(executable: Handle);
        fn cuGraphExecKernelNodeSetParams_v2(executable: Handle, node: Handle, kernel: &KernelNode);
        fn cuGraphInstantiateWithFlags(executable: &mut Handle, graph: Handle, flags: u64);
        fn cuGraphLaunch(executable: Handle, stream: Stream);
        fn cuInit(flags: u32);
        fn cuLaunchKernel(
            function: Handle, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32, block_z: u32,
            shared_bytes: u32, stream: Stream, pointers: *mut *mut c_void, extra: *mut *mut c_void,
        );
        fn cuMemAlloc_v2(address: &mut u64, len: usize);
        fn cuMemFree_v2(address: u64);
        fn cuMemcpyDtoDAsync_v2(target: u64, source: u64, len: usize, stream: Stream);
        fn cuMemcpyDtoHAsync_v2(target: *mut u8, source: u64, len: usize, stream: Stream);
        fn cuMemcpyHtoDAsync_v2(target: u64, source: *const u8, len: usize, stream: Stream);
        fn cuModuleGetFunction(function: &mut Handle, module: Handle, name: *const c_char);
        fn cuModuleLoadData(module: &mut Handle, image: *const u8);
        fn cuStreamBeginCapture_v2(stream: Stream, mode: i32);
        fn cuStreamCreate(stream: &mut Stream, flags: u32);
        fn cuStreamEndCapture(stream: Stream, graph: &mut Handle);
        fn cuStreamIsCapturing(stream: Stream, status: &mut i32);
        fn cuStreamSynchronize(stream: Stream);
        fn cuStreamWaitEvent(stream: Stream, event: Handle, flags: u32);
    }
}

impl Api {
    pub fn get() -> Result<&'static Api> {
        static API: OnceLock<Api> = OnceLock::new();
        if let Some(api) = API.get() {
            return Ok(api);
        }
        let driver = Wanted { title: "the CUDA driver", stem: "cuda", versions: &[1], variable: "UNJIT_CUDA_DRIVER" };
        let api = Api::of(&driver.open()?.ok_or(Error::NoDriver)?)?;
        Ok(API.get_or_init(|| api))
    }

    pub fn failure(&self, function: &'static str, status: i32) -> Error {
        match status {
            NOT_INITIALIZED => return Error::NotStarted,
            FAILED_ASSERTION => return Error::FailedAssertion,
            _ => {}
        }
        let mut name = null();
        // SAFETY: the driver leaves `name` null, or points it at a static string.
        let status = unsafe {
            (self.cuGetErrorName)(status, &mut name);
            if name.is_null() { format!("status {status}") } else { CStr::from_ptr(name).to_string_lossy().into() }
        };
        Error::Failed { function, status }
    }
}
