//! How a kernel gives up, when its caller's time or memory runs out.
//!
//! Kernels return no errors. One that must stop unwinds to [`catch`], and its half-written result is dropped on the way.
//! In a program built with `panic = "abort"`, a kernel runs to its end, and one that cannot get memory aborts.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Abandoned {
    /// The caller's watch said so.
    Stopped,
    /// This many more bytes would pass the allowance.
    OverAllowance(usize),
    /// The system does not have this many more bytes.
    NoMemory(usize),
}

/// How many more bytes a call may hold, on all its threads together. None is no limit.
#[derive(Clone, Default)]
pub struct Allowance(Option<Arc<AtomicUsize>>);

type Watch = *const dyn Fn() -> bool;

thread_local! {
    static ALLOWANCE: RefCell<Allowance> = const { RefCell::new(Allowance(None)) };
    static WATCH: Cell<Option<Watch>> = const { Cell::new(None) };
}

/// Runs a closure when it is dropped, so also while a kernel unwinds.
struct Finally<F: FnMut()>(F);

impl<F: FnMut()> Drop for Finally<F> {
    fn drop(&mut self) {
        self.0();
    }
}

impl Allowance {
    pub fn new(bytes: Option<usize>) -> Self {
        Allowance(bytes.map(|bytes| Arc::new(bytes.into())))
    }

    pub(crate) fn current() -> Self {
        ALLOWANCE.with_borrow(Clone::clone)
    }

    /// Runs `work` with this as the thread's allowance.
    pub fn apply<R>(self, work: impl FnOnce() -> R) -> R {
        let mut outer = ALLOWANCE.replace(self);
        let _restore = Finally(|| ALLOWANCE.set(std::mem::take(&mut outer)));
        work()
    }
}

/// False if `change` refuses. A thread that is ending has no allowance any more.
#[inline]
fn adjust(change: impl FnMut(usize) -> Option<usize>) -> bool {
    let adjust = |allowance: &RefCell<Allowance>| {
        allowance.borrow().0.as_ref().is_none_or(|left| left.fetch_update(Relaxed, Relaxed, change).is_ok())
    };
    ALLOWANCE.try_with(adjust).unwrap_or(true)
}

#[inline]
pub fn charge(bytes: usize) -> Result<(), Abandoned> {
    if adjust(|left| left.checked_sub(bytes)) { Ok(()) } else { Err(Abandoned::OverAllowance(bytes)) }
}

#[inline]
pub fn refund(bytes: usize) {
    adjust(|left| Some(left.saturating_add(bytes)));
}

/// For memory that is about to be taken in a way that cannot fail: whether the allowance and the system have this much.
pub fn check_room(bytes: usize) -> Result<(), Abandoned> {
    /// Less than this is not worth asking for.
    const LEAST: usize = 1 << 20;
    if bytes < LEAST {
        return Ok(());
    }
    charge(bytes)?;
    refund(bytes);
    // No page is touched, so asking is cheap.
    let mut trial = Vec::<u8>::new();
    let outcome = trial.try_reserve_exact(bytes).or(Err(Abandoned::NoMemory(bytes)));
    std::hint::black_box(trial);
    outcome
}

/// Runs `work`, in which each [`checkpoint`] asks `must_stop`.
pub fn watched<R>(must_stop: &dyn Fn() -> bool, work: impl FnOnce() -> R) -> R {
    // SAFETY: only the lifetime changes, and the pointer is taken out again before this function ends.
    let watch = unsafe { std::mem::transmute::<&dyn Fn() -> bool, Watch>(must_stop) };
    let outer = WATCH.replace(Some(watch));
    let _restore = Finally(|| WATCH.set(outer));
    work()
}

/// A place between the chunks of a long kernel at which it may stop.
#[inline]
pub fn checkpoint() {
    // SAFETY: `watched` keeps the closure alive for as long as the pointer is there.
    if cfg!(panic = "unwind") && WATCH.get().is_some_and(|must_stop| unsafe { (*must_stop)() }) {
        abandon(Abandoned::Stopped);
    }
}

#[cold]
pub(crate) fn abandon(why: Abandoned) -> ! {
    resume_unwind(Box::new(why))
}

/// Where a kernel that gave up comes out. A real panic goes on.
pub fn catch<R>(work: impl FnOnce() -> R) -> Result<R, Abandoned> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|payload| match payload.downcast() {
        Ok(why) => *why,
        Err(panic) => resume_unwind(panic),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Threads;
    use crate::scratch::Scratch;

    #[test]
    fn a_watch_stops_a_loop_between_its_tasks() {
        for threads in [1, 2] {
            let started = AtomicUsize::new(0);
            let task = |_| {
                started.fetch_add(1, Relaxed);
                std::thread::sleep(std::time::Duration::from_millis(1));
            };
            let must_stop = || started.load(Relaxed) > 3;
            let outcome = catch(|| watched(&must_stop, || Threads::new(threads).for_each(10_000, task)));
            assert_eq!(outcome, Err(Abandoned::Stopped));
            assert!(started.into_inner() < 10_000);
        }
    }

    #[test]
    fn scratch_on_any_thread_counts_against_the_allowance() {
        let work =
            |bytes| Threads::new(2).for_each(64, |task| drop(Scratch::<u8>::new(if task == 63 { bytes } else { 1 })));
        let within = |bytes| catch(|| Allowance::new(Some(10 << 20)).apply(|| (0..3).for_each(|_| work(bytes))));
        assert_eq!(within(8 << 20), Ok(()));
        assert!(matches!(within(11 << 20), Err(Abandoned::OverAllowance(_))));
    }
}
