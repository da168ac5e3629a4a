//! A call's work on a GPU, and the memory that it leaves.
#![allow(unsafe_code)]

use unjit_runtime::{self as runtime, Device, Scope, Stream};

use crate::{Call, Result, Tensor};

/// Gives back to the driver the memory that unjit keeps on each GPU for later calls. Dropping a model does so too.
pub fn empty_cuda_cache() -> Result<()> {
    Ok(Device::all_open().into_iter().try_for_each(runtime::empty_cache)?)
}

impl Call<'_> {
    /// Queues the call's work on this `CUstream`, and lets the call return before that is done. Null is the legacy
    /// default stream. Results on the GPU are ready for later work on the same stream. A model on the CPU ignores it.
    ///
    /// # Safety
    /// The stream belongs to the primary context of the model's GPU, and lives until the call returns. The work that
    /// writes a borrowed argument on the GPU is done or queued on this stream, and the argument stays valid and
    /// unchanged until the call's work is done.
    pub unsafe fn on_stream(self, stream: *mut std::ffi::c_void) -> Self {
        // SAFETY: the caller vouches for it.
        Call { stream: Some(unsafe { Stream::new(stream.addr()) }), ..self }
    }
}

/// What one call queues on its model's GPU, if it has one.
pub(crate) struct GpuWork(Option<(&'static Device, Scope)>);

impl GpuWork {
    pub fn begin(device: Option<&'static Device>, stream: Option<Stream>) -> Result<GpuWork> {
        let begin = |device: &'static Device| device.begin(stream).map(|scope| (device, scope));
        Ok(GpuWork(device.map(begin).transpose().map_err(runtime::Error::of_device)?))
    }

    /// It must precede whatever the next call on the same state queues.
    pub fn submit(&self) -> runtime::Result<()> {
        self.0.as_ref().map_or(Ok(()), |(device, _)| device.flush()).map_err(runtime::Error::of_device)
    }

    /// Waits for the work, unless it is on a caller's stream.
    pub fn end(self) -> Result<()> {
        Ok(self.0.map_or(Ok(()), |(_, scope)| scope.end()).map_err(runtime::Error::of_device)?)
    }
}

impl Tensor<'_> {
    /// Makes a stream wait for all that unjit has queued on this tensor's GPU.
    ///
    /// # Safety
    /// It is a live `CUstream` of that GPU's primary context.
    #[doc(hidden)]
    pub unsafe fn order_before(&self, stream: usize) -> Result<()> {
        // SAFETY: the caller vouches for it.
        let stream = unsafe { Stream::new(stream) };
        Ok(self.device.map_or(Ok(()), |device| device.order_before(stream)).map_err(runtime::Error::of_device)?)
    }
}
