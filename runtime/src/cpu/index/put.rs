//! Writes at computed places.

use bytemuck::Pod;
use unjit_graph::DType;
use unjit_kernels::Threads;
use unjit_kernels::simd::with_vectors;

use super::GRAIN;
use crate::backend::Combine;
use crate::tensor::Walk;
use crate::{Element, Result, Tensor};

/// Shorter rows are not worth skipping on each thread that does not own them.
const SHORTEST_SHARED_ROW: usize = 16;

pub(super) struct Store<'a> {
    pub threads: Threads,
    /// Over the target, the offsets and the source.
    pub walk: Walk<3>,
    pub offsets: &'a [i64],
    pub target: &'a Tensor,
    pub source: &'a Tensor,
}

impl Store<'_> {
    pub fn run(&self, reduction: Combine) -> Result<()> {
        match (reduction, self.target.dtype()) {
            (Combine::Replace, dtype) => with_width!(dtype, T => self.with::<T>(|_, new| new)),
            (Combine::Sum, DType::F32) => self.with(|old: f32, new| old + new),
            (Combine::Sum, DType::F64) => self.with(|old: f64, new| old + new),
            (Combine::Sum, DType::I64) => self.with(i64::wrapping_add),
            (Combine::Max, DType::F32) => self.with(|old: f32, new| if (old < new) | new.is_nan() { new } else { old }),
            (_, dtype) => with_element!(dtype, T => self.one_by_one::<T>(|old, new| combine(reduction, old, new))),
        }
    }

    /// Each thread owns a part of the target and looks at every row, so the order of the writes to an element is kept.
    fn with<T: Pod + Send + Sync>(&self, combine: impl Fn(T, T) -> T + Sync) -> Result<()> {
        let Store { walk, offsets, .. } = self;
        if walk.steps() != [1, 0, 1] || walk.len() == 0 {
            return self.one_by_one(combine);
        }
        let shares_rows = walk.axes[0].size >= SHORTEST_SHARED_ROW;
        let threads = if shares_rows { self.threads.limit(walk.len(), 4 * GRAIN) } else { Threads::ONE };
        let source = self.source.raw::<T>()?;
        self.target.modify(|target: &mut [T]| {
            let share = target.len().div_ceil(threads.count());
            threads.for_chunks(target, share, |index, own| {
                let first = index * share;
                with_vectors(
                    #[inline(always)]
                    || {
                        walk.runs(
                            0..walk.len(),
                            #[inline(always)]
                            |[to, offset_at, from], length| {
                                let to = to + offsets[offset_at] as usize;
                                let (start, end) = (to.max(first), (to + length).min(first + own.len()));
                                if start < end {
                                    let run =
                                        own[start - first..end - first].iter_mut().zip(&source[from + start - to..]);
                                    run.for_each(|(old, &new)| *old = combine(*old, new));
                                }
                            },
                        );
                    },
                );
            });
            Ok(())
        })
    }

    fn one_by_one<T: Pod>(&self, combine: impl Fn(T, T) -> T) -> Result<()> {
        let (source, offsets) = (self.source.raw::<T>()?, self.offsets);
        self.target.modify(|target: &mut [T]| {
            self.walk.for_each(|[to, offset_at, from]| {
                let old = &mut target[to + offsets[offset_at] as usize];
                *old = combine(*old, source[from]);
            });
            Ok(())
        })
    }
}

#[inline]
fn combine<T: Element>(reduction: Combine, old: T, new: T) -> T {
    let is_sum = reduction == Combine::Sum;
    match reduction {
        Combine::Replace => new,
        Combine::Max | Combine::Min => {
            let (low, high) = if reduction == Combine::Max { (old, new) } else { (new, old) };
            let wins = if T::DTYPE.is_integral() { low.to_i64() < high.to_i64() } else { low.to_f64() < high.to_f64() };
            if wins || new.to_f64().is_nan() { new } else { old }
        }
        _ if T::DTYPE.is_integral() => {
            let (a, b) = (old.to_i64(), new.to_i64());
            T::from_i64(if is_sum { a.wrapping_add(b) } else { a.wrapping_mul(b) })
        }
        _ if T::DTYPE.is_complex() => {
            let (a, b) = (old.to_complex(), new.to_complex());
            T::from_complex(if is_sum { a + b } else { a * b })
        }
        _ => T::from_f64(if is_sum { old.to_f64() + new.to_f64() } else { old.to_f64() * new.to_f64() }),
    }
}
