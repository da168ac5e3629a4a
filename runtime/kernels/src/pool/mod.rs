//! Parallel loops, on one pool of threads that all models share.

mod disjoint;
#[cfg(test)]
mod tests;
mod workers;

use std::num::NonZero;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

pub use disjoint::Disjoint;
use parking_lot::Mutex;
#[cfg(unix)]
pub(crate) use workers::forget_workers;

/// More tasks than threads, so that a thread that is held up leaves work to the others.
const TASKS_PER_THREAD: usize = 4;
/// A call can stop only between tasks, so none is longer than this.
const MOST_GRAINS_PER_TASK: usize = 1024;

/// How many threads a loop may use, the caller's included. A loop inside another's task runs on that task's thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Threads(usize);

impl Threads {
    /// Only the caller's thread.
    pub const ONE: Self = Self(1);

    /// `count` is clamped to between 1 and 256.
    pub fn new(count: usize) -> Self {
        Self(count.clamp(1, workers::MAX_THREADS))
    }

    /// One for each CPU that the process may use, within its affinity mask and its container's quota.
    pub fn available() -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        if COUNT.load(Relaxed) == 0 {
            COUNT.store(std::thread::available_parallelism().map_or(1, NonZero::get), Relaxed);
        }
        Self::new(COUNT.load(Relaxed))
    }

    pub fn count(self) -> usize {
        self.0
    }

    /// No more threads than can each be given `grain` of the `work`.
    #[inline]
    pub fn limit(self, work: usize, grain: usize) -> Self {
        if work / 2 < grain { Self::ONE } else { Self(self.0.min(work / grain.max(1)).max(1)) }
    }

    /// Calls `task` once for each index below `tasks`.
    #[inline]
    pub fn for_each(self, tasks: usize, task: impl Fn(usize) + Sync) {
        workers::run(self.0, tasks, &task);
    }

    /// Covers `0..len` with a few ranges for each thread. All but the last hold at least `grain` indices.
    pub fn for_ranges(self, len: usize, grain: usize, task: impl Fn(Range<usize>) + Sync) {
        let step = self.step(len, grain);
        self.for_each(len.div_ceil(step), |index| task(index * step..len.min((index + 1) * step)));
    }

    /// Like [`Self::for_ranges`] over the rows of `data`: calls `task(first_row, rows)`. `grain` counts rows.
    pub fn for_rows<T: Send>(
        self,
        data: &mut [T],
        row_len: usize,
        grain: usize,
        task: impl Fn(usize, &mut [T]) + Sync,
    ) {
        let step = self.step(data.len().div_ceil(row_len.max(1)), grain);
        self.for_chunks(data, step * row_len, |index, rows| task(index * step, rows));
    }

    /// Calls `task` with each item, such as the zipped chunks of several outputs.
    pub fn for_items<T: Send>(self, items: impl IntoIterator<Item = T>, task: impl Fn(T) + Sync) {
        let items: smallvec::SmallVec<[_; 8]> = items.into_iter().map(|item| Mutex::new(Some(item))).collect();
        self.for_each(items.len(), |index| items[index].lock().take().into_iter().for_each(&task));
    }

    fn step(self, len: usize, grain: usize) -> usize {
        let tasks = match self.limit(len, grain).0 {
            1 => 1,
            threads => threads * TASKS_PER_THREAD.min(len / grain.max(1) / threads),
        };
        len.div_ceil(tasks).min(grain.max(1).saturating_mul(MOST_GRAINS_PER_TASK)).max(1)
    }
}
