//! What ops run with.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use unjit_kernels::Threads;

use super::Backend;
use crate::{Error, ErrorKind, Result};

/// When a call must give up.
#[derive(Clone, Copy, Default)]
pub struct Limits<'a> {
    pub deadline: Option<Instant>,
    /// The most bytes of tensors that the call may hold at once, besides its arguments and the model's.
    pub memory: Option<usize>,
    /// Asked now and then on the calling thread; the call stops if it says yes.
    pub interrupted: Option<&'a dyn Fn() -> bool>,
}

/// What the current step has told the profiler.
#[derive(Clone, Copy, Default)]
pub(crate) struct Work {
    pub flops: u64,
    pub replays: u64,
}

/// One call's surroundings. Each op family adds the eager methods that other ops compose, beside its own code.
///
/// No public method writes to a tensor or changes its header, since the caller could be holding its elements:
///
/// ```compile_fail,E0624
/// # let x = unjit_runtime::Value::None;
/// unjit_runtime::with_host(|cx| cx.op(unjit_graph::ops::TensorOp::SetView, &[x.clone(), x]));
/// ```
pub struct Context<'a> {
    pub(crate) backend: &'a dyn Backend,
    pub(crate) threads: Threads,
    random: &'a AtomicU64,
    limits: Limits<'a>,
    work: Cell<Work>,
}

impl<'a> Context<'a> {
    pub(crate) fn new(backend: &'a dyn Backend, threads: Threads, random: &'a AtomicU64, limits: Limits<'a>) -> Self {
        Context { backend, threads, random, limits, work: Cell::default() }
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
        self.work.update(|work| Work { flops: work.flops.saturating_add(flops as u64), ..work });
    }

    /// Tells the profiler that a fused step's kernel declined, so that the plain ops ran.
    pub(crate) fn count_replay(&self) {
        self.work.update(|work| Work { replays: work.replays + 1, ..work });
    }

    pub(crate) fn take_work(&self) -> Work {
        self.work.take()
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
