//! What ops run with.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use unjit_cpu::Threads;

use crate::backend::Backend;
use crate::cuda::Cuda;
use crate::{Device, Error, ErrorKind, Result};

/// When a call must give up.
#[derive(Clone, Copy, Default)]
pub struct Limits<'a> {
    pub deadline: Option<Instant>,
    /// The most bytes of tensors that the call may hold at once, besides its arguments and the model's.
    pub memory: Option<usize>,
    /// Asked now and then on the calling thread; the call stops if it says yes.
    pub interrupted: Option<&'a dyn Fn() -> bool>,
}

/// One call's surroundings. Each op family adds the eager methods that other ops compose, beside its own code.
pub struct Context<'a> {
    pub(crate) backend: &'a dyn Backend,
    pub(crate) threads: Threads,
    random: &'a AtomicU64,
    limits: Limits<'a>,
    flops: Cell<u64>,
}

impl<'a> Context<'a> {
    pub(crate) fn new(backend: &'a dyn Backend, threads: Threads, random: &'a AtomicU64, limits: Limits<'a>) -> Self {
        Context { backend, threads, random, limits, flops: Cell::new(0) }
    }

    /// The seed of one random op. The stream of them follows from the instance's seed.
    pub(crate) fn next_seed(&self) -> u64 {
        const GOLDEN_RATIO: u64 = 0x9E37_79B9_7F4A_7C15;
        self.random.fetch_add(GOLDEN_RATIO, Relaxed)
    }

    pub(crate) fn reseed(&self, seed: u64) {
        self.random.store(seed, Relaxed);
    }

    /// Tells the profiler how much arithmetic the current step does; a multiply-add counts twice.
    pub(crate) fn count_flops(&self, flops: usize) {
        self.flops.set(self.flops.get().saturating_add(flops as u64));
    }

    pub(crate) fn take_flops(&self) -> u64 {
        self.flops.take()
    }

    /// Waits for the GPU, if there is one, so that a step can be timed.
    pub(crate) fn wait(&self) -> Result<()> {
        self.backend.cuda().map_or(Ok(()), Cuda::wait)
    }

    /// Fails if the call must stop. An op that may loop for long calls this as it goes.
    pub(crate) fn poll(&self) -> Result<()> {
        if self.limits.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Err(Error::new(ErrorKind::Interrupted, "the call passed its deadline"));
        }
        if self.limits.interrupted.is_some_and(|interrupted| interrupted()) {
            return Err(Error::new(ErrorKind::Interrupted, "the call was interrupted"));
        }
        Ok(())
    }
}

/// Runs `work` on the host with one thread, outside any model.
pub fn with_host<R>(work: impl FnOnce(&Context) -> R) -> R {
    let threads = Threads::new(1);
    work(&Context::new(&crate::host::Host { threads }, threads, &AtomicU64::new(0), Limits::default()))
}

/// As [`with_host`], on a GPU if one is given.
pub fn with_device<R>(device: Option<&'static Device>, work: impl FnOnce(&Context) -> R) -> R {
    let Some(device) = device else { return with_host(work) };
    work(&Context::new(&Cuda::new(device, Threads::ONE), Threads::ONE, &AtomicU64::new(0), Limits::default()))
}
