//! The process's worker threads, and how a caller borrows them.
//!
//! Each worker has a mailbox. A caller posts its job to the idle ones, works on it too, and then takes the job back from
//! any worker that has not started. So it never waits for a thread that is asleep, or busy with another caller's job.
#![allow(unsafe_code)]

use std::any::Any;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr::{self, null_mut};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::limits::{Allowance, checkpoint, watched};

pub const MAX_THREADS: usize = 256;

/// Long enough to bridge the serial steps of a model, and the gap between calls in a loop.
const SPIN_TIME: Duration = Duration::from_micros(400);
const SPINS_PER_CHECK: u32 = 256;

/// Mailbox states. Any other value is the address of a posted `Ticket`.
const IDLE: *mut () = null_mut();
const RUNNING: *mut () = ptr::without_provenance_mut(1);

static WORKERS: [AtomicPtr<Worker>; MAX_THREADS] = [const { AtomicPtr::new(null_mut()) }; MAX_THREADS];

thread_local! {
    static IN_JOB: Cell<bool> = const { Cell::new(false) };
}

#[derive(Default)]
#[repr(align(128))]
struct Worker {
    mailbox: AtomicPtr<()>,
    asleep: AtomicBool,
    thread: OnceLock<Thread>,
}

/// The tasks that one thread starts with. Others take from them once their own are done.
#[repr(align(128))]
struct Share {
    next: AtomicUsize,
    end: usize,
}

struct Job<'a> {
    task: &'a (dyn Fn(usize) + Sync),
    shares: &'a [Share],
    allowance: Allowance,
    /// Set once any thread unwinds, so that the others stop too.
    is_abandoned: AtomicBool,
    /// What the first worker to unwind did so with.
    payload: Mutex<Option<Box<dyn Any + Send>>>,
}

/// One thread's place in a job.
#[repr(align(64))]
struct Ticket<'a> {
    job: &'a Job<'a>,
    seat: usize,
    finished: AtomicBool,
}

impl Ticket<'_> {
    fn work(&self) {
        let Job { task, shares, is_abandoned, .. } = self.job;
        for share in shares[self.seat..].iter().chain(&shares[..self.seat]) {
            while share.next.load(Relaxed) < share.end && !is_abandoned.load(Relaxed) {
                let index = share.next.fetch_add(1, Relaxed);
                if index < share.end {
                    task(index);
                    checkpoint();
                }
            }
        }
    }

    /// Works for another thread, within its limits.
    fn help(&self) {
        let Job { allowance, is_abandoned, payload, .. } = self.job;
        let work = || allowance.clone().apply(|| watched(&|| is_abandoned.load(Relaxed), || self.work()));
        if let Err(unwound) = catch_unwind(AssertUnwindSafe(work)) {
            payload.lock().get_or_insert(unwound);
            is_abandoned.store(true, Relaxed);
        }
    }

    fn address(&self) -> *mut () {
        ptr::from_ref(self).cast_mut().cast()
    }
}

impl Worker {
    /// The worker with this number, started on first use. If no thread can be started, callers do its share.
    fn get(number: usize) -> &'static Self {
        let slot = &WORKERS[number];
        if slot.load(Acquire).is_null() {
            // From here on, a child of `fork` forgets the workers.
            crate::fork::generation();
            let worker: &'static Self = Box::leak(Box::default());
            if slot.compare_exchange(null_mut(), ptr::from_ref(worker).cast_mut(), AcqRel, Acquire).is_ok() {
                thread::Builder::new().name(format!("unjit-{number}")).spawn(|| worker.serve()).ok();
            }
        }
        // SAFETY: the slot now holds a leaked worker. Only a child of `fork` clears it, before it runs anything else.
        unsafe { &*slot.load(Acquire) }
    }

    fn serve(&self) {
        self.thread.get_or_init(thread::current);
        IN_JOB.set(true);
        loop {
            let posted = self.wait_for_mail();
            if self.mailbox.compare_exchange(posted, RUNNING, Acquire, Relaxed).is_err() {
                continue;
            }
            // SAFETY: a caller keeps a posted ticket alive until it has taken it back or seen it finished.
            let ticket = unsafe { &*posted.cast::<Ticket>() };
            ticket.help();
            self.mailbox.store(IDLE, Release);
            ticket.finished.store(true, Release);
        }
    }

    fn wait_for_mail(&self) -> *mut () {
        let mut since = None;
        loop {
            for _ in 0..SPINS_PER_CHECK {
                let posted = self.mailbox.load(Relaxed);
                if posted != IDLE {
                    return posted;
                }
                std::hint::spin_loop();
            }
            if since.get_or_insert_with(Instant::now).elapsed() > SPIN_TIME {
                self.asleep.store(true, SeqCst);
                if self.mailbox.load(SeqCst) == IDLE {
                    thread::park();
                }
                self.asleep.store(false, Relaxed);
                since = None;
            }
        }
    }

    fn post(&self, ticket: &Ticket) -> bool {
        let posted = self.mailbox.compare_exchange(IDLE, ticket.address(), SeqCst, Relaxed).is_ok();
        if posted
            && self.asleep.load(SeqCst)
            && self.asleep.swap(false, SeqCst)
            && let Some(thread) = self.thread.get()
        {
            thread.unpark();
        }
        posted
    }
}

/// The workers that hold a caller's tickets. Dropping it, on a panic too, waits until none does.
struct Crew<'a>(SmallVec<[(&'static Worker, &'a Ticket<'a>); 8]>);

impl Drop for Crew<'_> {
    fn drop(&mut self) {
        for (worker, ticket) in &self.0 {
            if thread::panicking() {
                ticket.job.is_abandoned.store(true, Relaxed);
            }
            if ticket.finished.load(Acquire)
                || worker.mailbox.compare_exchange(ticket.address(), IDLE, Relaxed, Relaxed).is_ok()
            {
                continue;
            }
            let mut spins = 0u32;
            while !ticket.finished.load(Acquire) {
                spins = spins.saturating_add(1);
                if spins < 8 * SPINS_PER_CHECK { std::hint::spin_loop() } else { thread::yield_now() }
            }
        }
        IN_JOB.set(false);
    }
}

/// Calls `task` once for each index below `tasks`, on up to `threads` threads.
///
/// Each thread starts on its own run of neighbouring indices, so that successive jobs find their data in its cache.
pub fn run(threads: usize, tasks: usize, task: &(dyn Fn(usize) + Sync)) {
    let seats = threads.min(tasks);
    if seats <= 1 || IN_JOB.get() {
        return (0..tasks).for_each(|index| {
            if index > 0 {
                checkpoint();
            }
            task(index);
        });
    }
    let start = |seat: usize| tasks / seats * seat + (tasks % seats).min(seat);
    let mut shares = SmallVec::<[Share; 8]>::new();
    shares.extend((0..seats).map(|seat| Share { next: start(seat).into(), end: start(seat + 1) }));
    let job = Job {
        task,
        shares: &shares,
        allowance: Allowance::current(),
        is_abandoned: false.into(),
        payload: None.into(),
    };
    let ticket = |seat| Ticket { job: &job, seat, finished: false.into() };
    let mut tickets = SmallVec::<[Ticket; 8]>::new();
    tickets.extend((0..seats).map(ticket));

    IN_JOB.set(true);
    let mut crew = Crew(SmallVec::new());
    // Callers at the same time share the cores: together they start no more workers than the machine can run.
    for number in 0..seats.max(super::Threads::available().count()) - 1 {
        let Some(ticket) = tickets.get(crew.0.len() + 1) else { break };
        let worker = Worker::get(number);
        if worker.post(ticket) {
            crew.0.push((worker, ticket));
        }
    }
    tickets[0].work();
    drop(crew);
    if let Some(payload) = job.payload.lock().take() {
        resume_unwind(payload);
    }
}

/// A child of `fork` has none of its parent's threads, so it must start its own.
#[cfg(unix)]
pub fn forget_workers() {
    WORKERS.iter().for_each(|slot| slot.store(null_mut(), Relaxed));
}
