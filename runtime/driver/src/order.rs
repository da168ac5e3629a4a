//! Keeps all of unjit's work on a device in one order, though it goes to its callers' streams.
#![allow(unsafe_code)]

use crate::graphs::Graphs;
use crate::library::Handle;
use crate::{Device, Result};

const EVENT_WITHOUT_TIMING: u32 = 2;

/// A `CUstream`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct Stream(Handle);

impl Stream {
    /// The legacy default stream, which is also torch's default.
    pub const DEFAULT: Stream = Stream(1);
    /// It stands for another stream on each thread.
    pub(crate) const PER_THREAD: Stream = Stream(2);

    /// # Safety
    /// The handle is null, or that of a stream which lives as long as the result is used, in the primary context of
    /// the device that it is used with.
    pub unsafe fn new(handle: usize) -> Stream {
        if handle == 0 { Stream::DEFAULT } else { Stream(handle) }
    }
}

pub(crate) struct Order {
    /// Where the last work went. If that is a caller's stream, which may be gone by now, the event follows that work.
    last: Stream,
    /// Null until a stream other than the default one is met.
    event: Handle,
    pub graphs: Graphs,
}

impl Order {
    pub fn new() -> Order {
        Order { last: Stream::DEFAULT, event: 0, graphs: Graphs::new() }
    }

    /// Makes a stream wait for all that has been submitted.
    fn lead(&mut self, device: &Device, stream: Stream) -> Result<()> {
        if [self.last, stream] == [Stream::DEFAULT; 2] {
            return Ok(());
        }
        // SAFETY: the stream is alive, as its maker promised, and the event is never destroyed.
        unsafe {
            if self.event == 0 {
                call!(device.api, cuEventCreate(&mut self.event, EVENT_WITHOUT_TIMING))?;
            }
            if self.last == Stream::DEFAULT {
                call!(device.api, cuEventRecord(self.event, Stream::DEFAULT))?;
            }
            call!(device.api, cuStreamWaitEvent(stream, self.event, 0))
        }
    }
}

impl Device {
    /// `work` puts something on the stream, which runs after all that unjit has submitted before.
    pub(crate) fn submit_to<R>(&self, stream: Stream, work: impl FnOnce(&mut Graphs) -> Result<R>) -> Result<R> {
        let mut order = self.order.lock();
        self.within(|| {
            order.lead(self, stream)?;
            // Work that fails may have been submitted in part.
            let result = work(&mut order.graphs);
            if stream != Stream::DEFAULT {
                // SAFETY: as in `lead`, which has made the event.
                unsafe { call!(self.api, cuEventRecord(order.event, stream)) }?;
            }
            order.last = stream;
            result
        })
    }

    /// Makes another library's stream wait for all that unjit has submitted. The host does not wait.
    pub fn order_before(&self, stream: Stream) -> Result<()> {
        self.within(|| self.order.lock().lead(self, stream))
    }

    /// Waits for other libraries' streams too.
    pub fn wait_for_all_streams(&self) -> Result<()> {
        // The driver refuses this while a graph is being captured, which happens under the same lock.
        let _order = self.order.lock();
        // SAFETY: it takes no memory.
        self.within(|| unsafe { call!(self.api, cuCtxSynchronize()) })
    }
}
