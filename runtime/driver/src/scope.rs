//! One call's work on a device. Its launches are held back until the host needs a value or the call ends, and are
//! then submitted together. Outside a scope, each goes at once to the default stream.
#![allow(unsafe_code)]

use std::any::Any;
use std::cell::RefCell;
use std::marker::PhantomData;
use std::mem::take;

use crate::command::Command;
use crate::pool::FreeBlocks;
use crate::{Device, Error, Result, Stream};

/// A longer list is submitted in parts, so that the GPU starts while the host goes on.
const MOST_COMMANDS: usize = 1024;

thread_local! {
    static CURRENT: RefCell<Option<Pending>> = const { RefCell::new(None) };
}

/// What a scope has not yet submitted or waited for.
pub(crate) struct Pending {
    device: &'static Device,
    /// None if the scope ends with a wait.
    callers_stream: Option<Stream>,
    commands: Vec<Command>,
    pub leftovers: Leftovers,
    held: Vec<Box<dyn Any>>,
    is_running: bool,
}

/// What the commands that are held back may still use. No other thread may have it before they are submitted.
#[derive(Default)]
pub(crate) struct Leftovers {
    /// Later commands of the scope may use these.
    pub blocks: FreeBlocks,
    /// The addresses that go back to the driver.
    pub unpooled: Vec<u64>,
    /// The bytes that the scope has taken for uploads, which can use none of the blocks.
    pub uploaded: usize,
}

/// This thread's work on the device belongs to the scope until it is ended or dropped.
#[must_use]
pub struct Scope {
    device: &'static Device,
    /// That of the call that this one runs inside.
    outer: Option<Pending>,
    has_ended: bool,
    of_one_thread: PhantomData<*const ()>,
}

impl Scope {
    /// Submits the work. If the scope has no stream of the caller's, it also waits for that.
    pub fn end(mut self) -> Result<()> {
        self.finish()
    }

    fn finish(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.has_ended, true) {
            return Ok(());
        }
        let flushed = self.device.flush();
        let must_wait = self.device.with_pending(|pending| pending.is_running && pending.callers_stream.is_none());
        let waited = if must_wait == Some(true) { self.device.wait() } else { Ok(()) };
        // What it holds may own memory, so it is dropped once it is no longer current.
        drop(CURRENT.replace(self.outer.take()));
        flushed.and(waited)
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        _ = self.finish();
    }
}

impl Device {
    /// The scope's work goes to the caller's stream, or else to the default one.
    pub fn begin(&'static self, callers_stream: Option<Stream>) -> Result<Scope> {
        callers_stream.map_or(Ok(()), |stream| self.check_stream(stream))?;
        if let Some(outer) = CURRENT.with_borrow(|current| current.as_ref().map(|outer| outer.device)) {
            outer.flush()?;
        }
        let (commands, leftovers, held, is_running) = Default::default();
        let outer =
            CURRENT.replace(Some(Pending { device: self, callers_stream, commands, leftovers, held, is_running }));
        Ok(Scope { device: self, outer, has_ended: false, of_one_thread: PhantomData })
    }

    fn check_stream(&self, stream: Stream) -> Result<()> {
        if stream == Stream::PER_THREAD {
            return Err(Error::PerThreadStream);
        }
        let mut status = 0;
        // SAFETY: the stream is alive, and the driver writes only to `status`.
        self.within(|| unsafe { call!(self.api, cuStreamIsCapturing(stream, &mut status)) })?;
        if status == 0 { Ok(()) } else { Err(Error::Capturing) }
    }

    /// None outside a scope on this device.
    pub(crate) fn with_pending<R>(&self, work: impl FnOnce(&mut Pending) -> R) -> Option<R> {
        let own = |current: &RefCell<Option<Pending>>| {
            current.borrow_mut().as_mut().filter(|pending| pending.device == self).map(work)
        };
        // Memory is also freed while a thread ends, when this is gone.
        CURRENT.try_with(own).ok()?
    }

    /// The stream of this thread's scope, if nothing will wait for it.
    pub fn callers_stream(&self) -> Option<Stream> {
        self.with_pending(|pending| pending.callers_stream)?
    }

    pub(crate) fn stream(&self) -> Stream {
        self.callers_stream().unwrap_or(Stream::DEFAULT)
    }

    /// Keeps something that another thread may drop, until this thread's scope ends.
    pub fn hold(&self, owner: impl Any) {
        let mut owner = Some(Box::new(owner) as Box<dyn Any>);
        self.with_pending(|pending| pending.held.extend(owner.take()));
    }

    /// # Safety
    /// The command must touch only memory that it may when it runs.
    pub(crate) unsafe fn queue(&self, command: Command) -> Result<()> {
        if self.with_pending(|pending| pending.commands.len() >= MOST_COMMANDS) == Some(true) {
            self.flush()?;
        }
        let mut command = Some(command);
        self.with_pending(|pending| pending.commands.extend(command.take()));
        // SAFETY: the caller vouches for it.
        command.map_or(Ok(()), |command| self.submit(|stream| unsafe { command.launch(self.api, stream) }))
    }

    /// `work` puts something on this thread's stream, ahead of the launches that are held back.
    pub(crate) fn submit(&self, work: impl FnOnce(Stream) -> Result<()>) -> Result<()> {
        let stream = self.stream();
        self.with_pending(|pending| pending.is_running = true);
        self.submit_to(stream, |_| work(stream))
    }

    /// Submits the launches that this thread holds back.
    pub fn flush(&self) -> Result<()> {
        let taken = self.with_pending(|pending| {
            pending.is_running |= !pending.commands.is_empty();
            (take(&mut pending.commands), take(&mut pending.leftovers))
        });
        let Some((commands, Leftovers { blocks, unpooled, .. })) = taken else { return Ok(()) };
        let stream = self.stream();
        let submitted = if commands.is_empty() {
            Ok(())
        } else {
            // SAFETY: those who queued the commands vouched for them, and no memory of theirs has been given away.
            self.submit_to(stream, |graphs| unsafe { graphs.launch(self.api, stream, commands) })
        };
        if let Some(pool) = &self.pool {
            pool.lock().give_back(blocks);
        }
        submitted.and(self.free(unpooled))
    }

    /// Waits for all that unjit has queued, and reports a kernel that failed.
    pub fn wait(&self) -> Result<()> {
        self.wait_after(|_| Ok(()))
    }

    /// As [`wait`](Self::wait), and for what `work` puts on the stream last. Other threads go on meanwhile.
    pub(crate) fn wait_after(&self, work: impl FnOnce(Stream) -> Result<()>) -> Result<()> {
        let stream = self.stream();
        self.flush()?;
        self.order_before(stream)?;
        // SAFETY: the stream is alive.
        self.within(|| work(stream).and_then(|()| unsafe { call!(self.api, cuStreamSynchronize(stream)) }))?;
        self.with_pending(|pending| pending.is_running = false);
        Ok(())
    }

    /// Waits, unless this is within a scope, whose end decides that.
    pub fn settle(&self) -> Result<()> {
        self.with_pending(|_| Ok(())).unwrap_or_else(|| self.wait())
    }
}
