//! Binary search.

use std::hint::select_unpredictable;

use unjit_kernels::Threads;

use super::GRAIN;
use crate::{Buffer, Element, Result, Tensor};

/// Searches that take their steps in turn, so that none waits for its own memory.
const AT_ONCE: usize = 8;

pub(super) fn search<T: Element + PartialOrd>(
    threads: Threads,
    sorted: &Tensor,
    values: &Tensor,
    right: bool,
) -> Result<Tensor> {
    let (length, each) = (sorted.size(-1)?, if sorted.rank() == 1 { values.numel() } else { values.size(-1)? });
    let (rows, elements) = (sorted.elements::<T>()?, values.elements::<T>()?);
    let mut out = Buffer::<i64>::new(values.sizes())?;
    threads.for_rows(&mut out, 1, GRAIN, |mut first, mut out| {
        while !out.is_empty() {
            let count = out.len().min(each - first % each);
            let (row, values) = (&rows[first / each * length..][..length], &elements[first..][..count]);
            let places = out.split_off_mut(..count).unwrap_or_default();
            for (values, places) in values.chunks(AT_ONCE).zip(places.chunks_mut(AT_ONCE)) {
                let values = std::array::from_fn(|lane| values[lane.min(values.len() - 1)]);
                let found = if right { bisect(row, values, T::gt) } else { bisect(row, values, T::ge) };
                places.iter_mut().zip(found).for_each(|(place, found)| *place = found as i64);
            }
            first += count;
        }
    });
    Tensor::new(out, values.sizes())
}

/// It probes the elements that PyTorch does, so that the two agree even on a row that holds NaN or is not sorted.
#[inline(always)]
fn bisect<T>(row: &[T], values: [T; AT_ONCE], is_past: impl Fn(&T, &T) -> bool) -> [usize; AT_ONCE] {
    let (mut starts, mut ends) = ([0; AT_ONCE], [row.len(); AT_ONCE]);
    for _ in 0..usize::BITS - row.len().leading_zeros() {
        for ((start, end), value) in starts.iter_mut().zip(&mut ends).zip(&values) {
            let middle = (*start + *end) / 2;
            // A search that has ended stays where it is.
            let goes_down = (*start == *end) | is_past(&row[middle.min(row.len() - 1)], value);
            *start = select_unpredictable(goes_down, *start, middle + 1);
            *end = select_unpredictable(goes_down, middle, *end);
        }
    }
    starts
}
