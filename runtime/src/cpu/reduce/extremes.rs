//! The largest or the smallest element of each line, and where it is.

use unjit_graph::DType;
use unjit_kernels::Threads;
use unjit_kernels::reduce::{Extents, position_of_extreme};
use unjit_kernels::simd::with_vectors;

use super::GRAIN;
use crate::Element;
use crate::backend::Extreme;

/// The columns whose best elements stay in the nearest cache together.
const STRIP: usize = 1024;
/// A shorter row is not worth two passes with vectors.
const SHORTEST_ROW: usize = 16;

#[inline(always)]
fn is_nan<T: PartialOrd>(x: T) -> bool {
    x.partial_cmp(&x).is_none()
}

/// Whether `x` is strictly more extreme than `best`.
#[inline(always)]
pub(super) fn beats<T: PartialOrd + Copy>(extreme: Extreme, x: T, best: T) -> bool {
    (if extreme == Extreme::Max { x > best } else { x < best }) | (is_nan(x) & !is_nan(best))
}

/// Fills the values and the indices of the results. `x` has elements.
pub(super) fn find<T: Element + PartialOrd>(
    threads: Threads,
    extreme: Extreme,
    x: &[T],
    extents: Extents,
    (values, indices): (&mut [T], &mut [i64]),
) {
    let Extents { len, inner, .. } = extents;
    let threads = threads.limit(x.len(), GRAIN);
    let share = values.len().div_ceil(4 * threads.count()).max(inner.min(64));
    let tasks = values.chunks_mut(share).zip(indices.chunks_mut(share)).enumerate();
    threads.for_items(tasks, |(task, (mut values, mut indices))| {
        if inner == 1 {
            for (row, (value, index)) in x[task * share * len..].chunks_exact(len).zip(values.iter_mut().zip(indices)) {
                let at = position(extreme, row);
                (*value, *index) = (row[at], at as i64);
            }
            return;
        }
        for (slab, columns) in extents.strips(task * share..task * share + values.len(), STRIP) {
            let rows = &x[slab * len * inner..][columns.start..len * inner];
            let values = values.split_off_mut(..columns.len()).unwrap_or_default();
            let indices = indices.split_off_mut(..columns.len()).unwrap_or_default();
            with_vectors(
                #[inline(always)]
                || match extreme {
                    Extreme::Max => down_columns(Extreme::Max, rows, inner, values, indices),
                    Extreme::Min => down_columns(Extreme::Min, rows, inner, values, indices),
                },
            );
        }
    });
}

#[inline]
fn position<T: Element + PartialOrd>(extreme: Extreme, row: &[T]) -> usize {
    if T::DTYPE == DType::F32 && row.len() >= SHORTEST_ROW {
        return position_of_extreme(extreme.into(), bytemuck::cast_slice(row));
    }
    let keep_better =
        |(at, best), (index, &x)| std::hint::select_unpredictable(beats(extreme, x, best), (index, x), (at, best));
    row.iter().enumerate().fold((0, row[0]), keep_better).0
}

#[inline(always)]
fn down_columns<T: Element + PartialOrd>(
    extreme: Extreme,
    rows: &[T],
    stride: usize,
    values: &mut [T],
    indices: &mut [i64],
) {
    values.copy_from_slice(&rows[..values.len()]);
    indices.fill(0);
    for (at, row) in (0..).zip(rows.chunks(stride)).skip(1) {
        for ((best, index), &x) in values.iter_mut().zip(indices.iter_mut()).zip(row) {
            let wins = beats(extreme, x, *best);
            // Written with a mask, since the compiler would make a slow masked store of a choice.
            *index ^= (*index ^ at) & -i64::from(wins);
            *best = std::hint::select_unpredictable(wins, x, *best);
        }
    }
}
