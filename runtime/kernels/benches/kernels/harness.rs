//! Selects, times and reports kernels.

use std::hint::black_box;
use std::time::{Duration, Instant};

use unjit_kernels::Threads;
use unjit_kernels::aligned::Aligned;
use unjit_kernels::simd::{Floats, Isa, Simd, dispatch};

const TIME_PER_KERNEL: Duration = Duration::from_millis(40);
/// Quick kernels are timed in batches that take this long, so that reading the clock does not count.
const TIME_PER_BATCH: Duration = Duration::from_micros(50);

pub struct Bench {
    pub threads: Threads,
    words: Vec<String>,
    /// Floating-point operations per second.
    limit: f64,
}

impl Bench {
    pub fn from_arguments() -> Self {
        let (options, words): (Vec<_>, _) = std::env::args().skip(1).partition(|argument| argument.starts_with("--"));
        let count = options.iter().find_map(|option| option.strip_prefix("--threads=")?.parse().ok());
        let threads = count.map_or(Threads::available(), Threads::new);
        let limit = arithmetic_limit(threads);
        println!("{}, {} threads, limit {:.0} GFLOP/s", Isa::best().name(), threads.count(), limit / 1e9);
        Self { threads, words, limit }
    }

    /// Reports the kernel that `prepare` returns, if its name is selected. `operations` is the count of the plain
    /// algorithm, so a kernel that does less, or works on bytes, can pass 100%.
    pub fn time<K: FnMut()>(&self, name: &str, operations: usize, prepare: impl FnOnce() -> K) {
        if self.words.is_empty() || self.words.iter().any(|word| name.contains(word)) {
            let seconds = best_seconds(&mut prepare());
            let rate = operations as f64 / seconds;
            println!(
                "{name:<44} {:>10.2} us {:>7.1} GFLOP/s {:>4.0}%",
                seconds * 1e6,
                rate / 1e9,
                100.0 * rate / self.limit
            );
        }
    }
}

/// Numbers between -1 and 1.
pub fn values(len: usize) -> Aligned<f32> {
    let mut values = Aligned::zeroed(len);
    values.iter_mut().enumerate().for_each(|(i, value)| *value = (i * 7919 % 2001) as f32 / 1000.0 - 1.0);
    values
}

fn best_seconds(kernel: &mut dyn FnMut()) -> f64 {
    kernel();
    let (start, mut calls, mut best) = (Instant::now(), 1, f64::INFINITY);
    while start.elapsed() < TIME_PER_KERNEL {
        let batch = Instant::now();
        (0..calls).for_each(|_| kernel());
        let elapsed = batch.elapsed();
        best = best.min(elapsed.as_secs_f64() / f64::from(calls));
        calls *= if elapsed < TIME_PER_BATCH { 2 } else { 1 };
    }
    best
}

const CHAINS: usize = 12;
const STEPS: usize = 100_000;

fn arithmetic_limit(threads: Threads) -> f64 {
    let seconds = best_seconds(&mut || threads.for_each(threads.count(), |_| dispatch!(s => multiply_adds(s))));
    (2 * CHAINS * STEPS * Isa::best().lanes() * threads.count()) as f64 / seconds
}

/// Independent chains of multiply-adds that never leave the registers.
#[inline(always)]
fn multiply_adds<S: Simd>(s: S) {
    let (factor, mut sums) = (s.splat(black_box(0.5)), black_box([s.zero(); CHAINS]));
    for _ in 0..STEPS {
        for sum in &mut sums {
            *sum = sum.mul_add(factor, factor);
        }
    }
    black_box(sums);
}
