//! What ops run with.

use std::cell::{Cell, RefCell};
use std::time::Instant;

use unjit_kernels::{Threads, limits};

use super::{Backend, Seeds};
use crate::{Error, ErrorKind, Result, Value, with_memory_limit};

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
    pub(crate) seeds: &'a Seeds,
    /// Whether the program has any, so that ops must look out for them.
    pub(crate) has_conjugate_views: bool,
    /// The managers of the `with` blocks that are open, the innermost last.
    pub(crate) open_blocks: RefCell<Vec<Value>>,
    limits: Limits<'a>,
    last_poll: Cell<Option<coarsetime::Instant>>,
    work: Cell<Work>,
}

impl<'a> Context<'a> {
    pub(crate) fn new(backend: &'a dyn Backend, threads: Threads, seeds: &'a Seeds, limits: Limits<'a>) -> Self {
        let (open_blocks, last_poll, work) = Default::default();
        Context { backend, threads, seeds, has_conjugate_views: false, open_blocks, limits, last_poll, work }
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

    /// Fails if the call must stop. An op that may loop for long calls this as it goes. It looks once for each tick of
    /// a coarse clock, so it is cheap enough to follow every step.
    #[inline]
    pub(crate) fn poll(&self) -> Result<()> {
        let now = Some(coarsetime::Instant::now_without_cache_update());
        if self.last_poll.replace(now) == now { Ok(()) } else { self.check_limits() }
    }

    /// Runs `work`, whose kernels stop between their chunks if the call must.
    pub(crate) fn within_limits<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<R> {
        let reason = Cell::new(None);
        let must_stop = || self.poll().map_err(|error| reason.set(Some(error))).is_err();
        let result = with_memory_limit(self.limits.memory, || limits::watched(&must_stop, work));
        reason.take().map_or(result, Err)
    }

    fn check_limits(&self) -> Result<()> {
        if self.limits.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Err(Error::new(ErrorKind::Interrupted, "the call passed its deadline"));
        }
        if self.limits.interrupted.is_some_and(|interrupted| interrupted()) {
            return Err(Error::new(ErrorKind::Interrupted, "the call was interrupted"));
        }
        Ok(())
    }
}
