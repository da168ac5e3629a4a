//! Sorting and searching. An element and its index are packed in one integer, whose order is the stable one.

use bytemuck::Pod;
use unjit_graph::DType;
use unjit_kernels::Threads;

use super::Cpu;
use crate::backend::SortKernels;
use crate::{Buffer, Element, Result, Tensor, resized};

/// Elements that are worth a thread of their own.
const GRAIN: usize = 2048;
/// The fewest candidates that gather before the losers among them are dropped.
const SLACK: usize = 64;

impl SortKernels for Cpu {
    fn argsort(&self, x: &Tensor, count: usize, descending: bool) -> Result<Tensor> {
        let flip = if descending { u64::MAX } else { 0 };
        let wide = |rank: u64, index: usize| u128::from(rank ^ flip) << 64 | index as u128;
        let (threads, index_of) = (self.threads, |key: u128| key as i64);
        match x.dtype() {
            DType::F32 if u32::try_from(x.size(-1)?).is_ok() => {
                let key = |value: f32, index: usize| (rank_of_f32(value) ^ flip) << 32 | index as u64;
                argsort(threads, x, count, key, |key| i64::from(key as u32))
            }
            DType::F32 => argsort(threads, x, count, |value, index| wide(rank_of_f32(value), index), index_of),
            DType::F64 => argsort(threads, x, count, |value, index| wide(rank_of_f64(value), index), index_of),
            _ => argsort(threads, x, count, |value: i64, index| wide(value.abs_diff(i64::MIN), index), index_of),
        }
    }

    fn search(&self, sorted: &Tensor, values: &Tensor, right: bool) -> Result<Tensor> {
        let kernel = match sorted.dtype() {
            DType::F32 => search::<f32>,
            DType::F64 => search::<f64>,
            _ => search::<i64>,
        };
        kernel(self.threads, sorted, values, right)
    }
}

/// A number that rises with the float. Adding zero makes the two zeros one.
fn rank_of_f32(value: f32) -> u64 {
    let bits = (value + 0.0).to_bits();
    u64::from(if value.is_nan() { u32::MAX } else { bits ^ ((bits as i32 >> 31) as u32 | 1 << 31) })
}

fn rank_of_f64(value: f64) -> u64 {
    let bits = (value + 0.0).to_bits();
    if value.is_nan() { u64::MAX } else { bits ^ ((bits as i64 >> 63) as u64 | 1 << 63) }
}

fn argsort<T: Element, Key: Ord + Pod + Send>(
    threads: Threads,
    x: &Tensor,
    count: usize,
    key: impl Fn(T, usize) -> Key + Sync,
    index_of: fn(Key) -> i64,
) -> Result<Tensor> {
    let (length, sizes) = (x.size(-1)?, resized(x, x.rank() - 1, count));
    let (elements, mut out) = (x.elements::<T>()?, Buffer::<i64>::new(&sizes)?);
    if out.is_empty() {
        return Tensor::new(out, &sizes);
    }
    let (threads, room) = (threads.limit(elements.len(), GRAIN), length.min(2 * count + SLACK));
    let rows = (elements.len() / length).div_ceil(threads.count());
    let mut scratch = Buffer::<Key>::new(&[out.len().div_ceil(rows * count), room])?;
    let tasks = elements.chunks(rows * length).zip(out.chunks_mut(rows * count)).zip(scratch.chunks_mut(room));
    threads.for_items(tasks, |((elements, out), keys)| {
        for (row, out) in elements.chunks(length).zip(out.chunks_mut(count)) {
            sort_first(row.iter().enumerate().map(|(index, &element)| key(element, index)), count, keys);
            out.iter_mut().zip(&*keys).for_each(|(slot, &key)| *slot = index_of(key));
        }
    });
    Tensor::new(out, &sizes)
}

/// Leaves the `count` least keys in order at the start of `kept`, which has room for more than that or for all.
#[inline]
fn sort_first<Key: Ord + Copy>(mut keys: impl Iterator<Item = Key>, count: usize, kept: &mut [Key]) {
    kept.iter_mut().zip(&mut keys).for_each(|(slot, key)| *slot = key);
    if count < kept.len() {
        let (mut bar, mut held) = (*kept.select_nth_unstable(count - 1).1, count);
        for key in keys {
            if key < bar {
                kept[held] = key;
                held += 1;
                if held == kept.len() {
                    (bar, held) = (*kept.select_nth_unstable(count - 1).1, count);
                }
            }
        }
        kept[..held].select_nth_unstable(count - 1);
    }
    kept[..count].sort_unstable();
}

fn search<T: Element + PartialOrd>(threads: Threads, sorted: &Tensor, values: &Tensor, right: bool) -> Result<Tensor> {
    let (length, each) = (sorted.size(-1)?, if sorted.rank() == 1 { values.numel() } else { values.size(-1)? });
    let (rows, elements) = (sorted.elements::<T>()?, values.elements::<T>()?);
    let mut out = Buffer::<i64>::new(values.sizes())?;
    threads.for_rows(&mut out, 1, GRAIN, |first, out| {
        for (at, slot) in (first..).zip(out) {
            let is_past = |bound: &T| if right { *bound > elements[at] } else { *bound >= elements[at] };
            *slot = bisect(&rows[at / each * length..][..length], is_past) as i64;
        }
    });
    Tensor::new(out, values.sizes())
}

/// It probes the elements that PyTorch does, so that the two agree even on a row that holds NaN or is not sorted.
fn bisect<T>(row: &[T], is_past: impl Fn(&T) -> bool) -> usize {
    let (mut start, mut end) = (0, row.len());
    while start < end {
        let middle = start.midpoint(end);
        (start, end) = if is_past(&row[middle]) { (start, middle) } else { (middle + 1, end) };
    }
    start
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_first_keys_are_those_of_a_full_sort(keys in prop::collection::vec(0..99u8, 1..300), count in 1..20usize) {
            let count = count.min(keys.len());
            let (mut kept, mut all) = (vec![0; keys.len().min(count + 3)], keys.clone());
            super::sort_first(keys.into_iter(), count, &mut kept);
            all.sort_unstable();
            prop_assert_eq!(&kept[..count], &all[..count]);
        }
    }
}
