//! The inner loops for any type, in forms that the compiler vectorizes.

use super::{Fold, Foldable, specialize};
use crate::simd::{Isa, with_vectors};

/// Totals that are kept side by side, so that no step waits for the one before.
const TOTALS: usize = 16;
/// Narrow rows are laid side by side up to this width.
const WIDE: usize = 64;

/// Folds each element of `row` into its total.
#[inline(always)]
fn advance<T: Foldable>(fold: Fold, totals: &mut [T], row: &[T]) {
    for (total, &x) in totals.iter_mut().zip(row) {
        *total = T::step(fold, *total, x);
    }
}

/// Folds each element of `row` into its total.
pub fn accumulate<T: Foldable>(fold: Fold, totals: &mut [T], row: &[T]) {
    with_vectors(
        #[inline(always)]
        || specialize!(fold => advance(fold, totals, row)),
    );
}

#[inline(always)]
fn one_by_one<T: Foldable>(fold: Fold, start: T, row: &[T]) -> T {
    let mut total = start;
    for &x in row {
        total = T::step(fold, total, x);
    }
    total
}

/// With the length known, the vectors run across the rows.
#[inline(always)]
fn short_rows<T: Foldable, const LEN: usize>(fold: Fold, x: &[T], out: &mut [T]) {
    for (row, out) in x.as_chunks::<LEN>().0.iter().zip(out) {
        *out = one_by_one(fold, T::identity(fold), row);
    }
}

#[inline(always)]
fn long_rows<T: Foldable>(fold: Fold, x: &[T], len: usize, out: &mut [T]) {
    for (row, out) in x.chunks_exact(len).zip(out) {
        let ((groups, rest), mut totals) = (row.as_chunks::<TOTALS>(), [T::identity(fold); TOTALS]);
        if !groups.is_empty() {
            for group in groups {
                advance(fold, &mut totals, group);
            }
            for half in [8, 4, 2, 1] {
                let (low, high) = totals.split_at_mut(half);
                advance(fold.of_parts(), low, high);
            }
        }
        *out = one_by_one(fold, totals[0], rest);
    }
}

pub fn rows<T: Foldable>(_: Isa, fold: Fold, x: &[T], len: usize, out: &mut [T]) {
    with_vectors(
        #[inline(always)]
        || {
            specialize!(fold => match len {
                2 => short_rows::<T, 2>(fold, x, out),
                3 => short_rows::<T, 3>(fold, x, out),
                4 => short_rows::<T, 4>(fold, x, out),
                _ => long_rows(fold, x, len, out),
            })
        },
    );
}

#[inline(always)]
fn slab<T: Foldable>(fold: Fold, x: &[T], stride: usize, out: &mut [T]) {
    out.fill(T::identity(fold));
    if stride == out.len() && 2 * stride <= WIDE && x.len() >= 2 * WIDE {
        let totals = &mut [T::identity(fold); WIDE][..WIDE / stride * stride];
        for rows in x.chunks(totals.len()) {
            advance(fold, totals, rows);
        }
        for row in totals.chunks(stride) {
            advance(fold.of_parts(), out, row);
        }
        return;
    }
    for row in x.chunks(stride) {
        advance(fold, out, row);
    }
}

pub fn columns<T: Foldable>(fold: Fold, x: &[T], stride: usize, width: usize, out: &mut [T]) {
    let slabs = x.chunks(x.len() / (out.len() / width)).zip(out.chunks_exact_mut(width));
    with_vectors(
        #[inline(always)]
        || {
            specialize!(fold => for (x, out) in slabs {
                slab(fold, x, stride, out);
            })
        },
    );
}
