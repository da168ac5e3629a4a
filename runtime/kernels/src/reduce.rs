//! Sums and extremes of float32 along one dimension.

use crate::Threads;
use crate::scratch::Scratch;
use crate::simd::{Floats, Isa, Mask, Simd, dispatch};

/// A NaN makes the result NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fold {
    Sum,
    SumOfSquares,
    Max,
    Min,
}

/// A dense array seen as three dimensions, of which the middle one is reduced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extents {
    pub outer: usize,
    pub len: usize,
    pub inner: usize,
}

/// The elements that are worth a thread.
const GRAIN: usize = 32 << 10;
/// Longer runs are reduced piece by piece, which bounds a sum's error and gives threads something to share.
const ROW_PIECE: usize = 4096;
const COLUMN_PIECE: usize = 128;
/// The columns that one task reduces.
const STRIP: usize = 512;

impl Fold {
    /// What joins the results of this fold's parts.
    #[inline]
    fn of_parts(self) -> Fold {
        if self == Fold::SumOfSquares { Fold::Sum } else { self }
    }

    #[inline]
    pub fn identity(self) -> f32 {
        match self {
            Fold::Sum | Fold::SumOfSquares => 0.0,
            Fold::Max => f32::NEG_INFINITY,
            Fold::Min => f32::INFINITY,
        }
    }

    #[inline(always)]
    fn join<V: Floats>(self, [a, b, c, d]: [V; 4]) -> V {
        let fold = self.of_parts();
        fold.step(fold.step(a, b), fold.step(c, d))
    }

    #[inline(always)]
    fn step<V: Floats>(self, total: V, x: V) -> V {
        match self {
            Fold::Sum => total + x,
            Fold::SumOfSquares => x.mul_add(x, total),
            // Only `x` needs the test for NaN, which keeps it out of the chain from one step to the next.
            Fold::Max => V::select(x.is_nan(), x, x.max(total)),
            Fold::Min => V::select(x.is_nan(), x, x.min(total)),
        }
    }
}

/// Evaluates `$body` with `$fold` as a constant, so that no loop in it tests which fold it is.
macro_rules! specialize {
    ($fold:ident => $body:expr; $($variant:ident)*) => {
        match $fold {
            $(Fold::$variant => {
                let $fold = Fold::$variant;
                $body
            })*
        }
    };
    ($fold:ident => $body:expr) => {
        specialize!($fold => $body; Sum SumOfSquares Max Min)
    };
}

/// `out` holds `outer * inner` results. They do not depend on the number of threads.
pub fn reduce(threads: Threads, fold: Fold, x: &[f32], extents: Extents, out: &mut [f32]) {
    reduce_on(Isa::best(), threads.limit(x.len(), GRAIN), fold, x, extents, out);
}

fn reduce_on(isa: Isa, threads: Threads, fold: Fold, x: &[f32], extents: Extents, out: &mut [f32]) {
    let Extents { outer, len, inner } = extents;
    if x.is_empty() {
        return out.fill(fold.identity());
    }
    let piece = if inner == 1 { ROW_PIECE } else { COLUMN_PIECE };
    if len > piece {
        let pieces = len.div_ceil(piece);
        let mut partial = Scratch::new(outer * pieces * inner);
        threads.for_rows(&mut partial, inner, 1, |first, partial| {
            for (index, out) in (first..).zip(partial.chunks_exact_mut(inner)) {
                let (slab, start) = (&x[index / pieces * len * inner..], index % pieces * piece);
                reduce_slabs(isa, fold, &slab[start * inner..len.min(start + piece) * inner], inner, out);
            }
        });
        return reduce_on(isa, Threads::ONE, fold.of_parts(), &partial, Extents { len: pieces, ..extents }, out);
    }
    if inner <= STRIP {
        return threads.for_rows(out, inner, 1, |first, out| {
            reduce_slabs(isa, fold, &x[first * len * inner..][..out.len() * len], inner, out);
        });
    }
    for (x, out) in x.chunks_exact(len * inner).zip(out.chunks_exact_mut(inner)) {
        threads.limit(x.len(), GRAIN).for_rows(out, STRIP, 1, |first, out| {
            for (strip, out) in (first..).zip(out.chunks_mut(STRIP)) {
                reduce_columns(isa, fold, &x[strip * STRIP..], inner, out);
            }
        });
    }
}

/// Reduces as many `[len, inner]` slabs as `out` has room for.
fn reduce_slabs(isa: Isa, fold: Fold, x: &[f32], inner: usize, out: &mut [f32]) {
    let len = x.len() / out.len();
    if inner == 1 {
        return dispatch!(isa, s => specialize!(fold => rows(s, fold, x, len, out)));
    }
    for (x, out) in x.chunks_exact(len * inner).zip(out.chunks_exact_mut(inner)) {
        reduce_columns(isa, fold, x, inner, out);
    }
}

fn reduce_columns(isa: Isa, fold: Fold, x: &[f32], stride: usize, out: &mut [f32]) {
    dispatch!(isa, s => specialize!(fold => columns(s, fold, x, stride, out)));
}

#[inline(always)]
fn rows<S: Simd>(s: S, fold: Fold, x: &[f32], len: usize, out: &mut [f32]) {
    let identity = s.splat(fold.identity());
    if len == 2 {
        // The two parts of complex numbers, most often.
        for (x, out) in x.chunks(2 * S::LANES).zip(out.chunks_mut(S::LANES)) {
            let (low, high) = x.split_at(x.len().min(S::LANES));
            let (first, second) = s.load_partial(low).deinterleave(s.load_partial(high));
            fold.step(fold.step(identity, first), second).store_partial(out);
        }
        return;
    }
    for (x, out) in x.chunks_exact(len).zip(out) {
        let mut totals = [identity; 4];
        let mut groups = x.chunks_exact(4 * S::LANES);
        for group in &mut groups {
            for (at, total) in totals.iter_mut().enumerate() {
                *total = fold.step(*total, s.load(&group[at * S::LANES..]));
            }
        }
        for (total, rest) in totals.iter_mut().zip(groups.remainder().chunks(S::LANES)) {
            *total = fold.step(*total, S::F32::select(s.first_lanes(rest.len()), s.load_partial(rest), identity));
        }
        let total = fold.join(totals);
        *out = match fold {
            Fold::Sum | Fold::SumOfSquares => total.reduce_sum(),
            _ if total.is_nan().any() => f32::NAN,
            Fold::Max => total.reduce_max(),
            Fold::Min => total.reduce_min(),
        };
    }
}

/// Reduces the first `out.len()` columns of the rows that start every `stride` elements of `x`.
#[inline(always)]
fn columns<S: Simd>(s: S, fold: Fold, x: &[f32], stride: usize, out: &mut [f32]) {
    let identity = s.splat(fold.identity());
    let mut start = 0;
    let mut groups = out.chunks_exact_mut(4 * S::LANES);
    for out in &mut groups {
        let mut totals = [identity; 4];
        for row in x[start..].chunks(stride) {
            let group = &row[..4 * S::LANES];
            for (at, total) in totals.iter_mut().enumerate() {
                *total = fold.step(*total, s.load(&group[at * S::LANES..]));
            }
        }
        for (total, out) in totals.iter().zip(out.chunks_exact_mut(S::LANES)) {
            total.store(out);
        }
        start += 4 * S::LANES;
    }
    for out in groups.into_remainder().chunks_mut(S::LANES) {
        // Four rows at a time, so that no step waits for the one before. Lanes past the last column are not stored.
        let (mut totals, mut row) = ([identity; 4], start);
        while let Some(rows) = x.get(row..row + 3 * stride + S::LANES) {
            for (at, total) in totals.iter_mut().enumerate() {
                *total = fold.step(*total, s.load(&rows[at * stride..]));
            }
            row += 4 * stride;
        }
        let mut total = fold.join(totals);
        for row in (row..x.len()).step_by(stride) {
            total = fold.step(total, s.load_partial(&x[row..]));
        }
        total.store_partial(out);
        start += S::LANES;
    }
}

/// Where the first NaN is, or else the first extreme. `fold` is `Max` or `Min`, and `x` is not empty.
pub fn position_of_extreme(fold: Fold, x: &[f32]) -> usize {
    position_on(Isa::best(), fold, x)
}

fn position_on(isa: Isa, fold: Fold, x: &[f32]) -> usize {
    let mut extreme = [0.0];
    reduce_slabs(isa, fold, x, 1, &mut extreme);
    dispatch!(isa, s => first_match(s, x, extreme[0]))
}

#[inline(always)]
fn first_match<S: Simd>(s: S, x: &[f32], wanted: f32) -> usize {
    for (index, chunk) in x.chunks(S::LANES).enumerate() {
        let vector = if chunk.len() == S::LANES { s.load(chunk) } else { s.load_partial(chunk) };
        let found = (vector.eq(s.splat(wanted)) | vector.is_nan()).bits();
        if found != 0 {
            return index * S::LANES + found.trailing_zeros() as usize;
        }
    }
    0
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Small whole numbers, so that every sum is exact.
    fn values(len: usize) -> Vec<f32> {
        (0..len).map(|at| ((at * 7919 + at / 13) % 23) as f32 - 11.0).collect()
    }

    fn one_by_one(fold: Fold, line: impl Iterator<Item = f32>) -> f32 {
        line.fold(fold.identity(), |total, x| match fold {
            _ if x.is_nan() || total.is_nan() => f32::NAN,
            Fold::Sum => total + x,
            Fold::SumOfSquares => total + x * x,
            Fold::Max => total.max(x),
            Fold::Min => total.min(x),
        })
    }

    #[test]
    fn every_fold_matches_a_plain_loop() {
        let shapes =
            [[3, 0, 2], [37, 2, 1], [5, 7, 1], [2, 9001, 1], [2, 5, 3], [2, 300, 83], [2, 3, 1100], [1, 130, 600]];
        for [outer, len, inner] in shapes {
            let mut x = values(outer * len * inner);
            x.iter_mut().skip(len * inner / 2).take(1).for_each(|x| *x = f32::NAN);
            for fold in [Fold::Sum, Fold::SumOfSquares, Fold::Max, Fold::Min] {
                let x = &x;
                let line = |at: usize| (0..len).map(move |step| x[(at / inner * len + step) * inner + at % inner]);
                let want: Vec<f32> = (0..outer * inner).map(|at| one_by_one(fold, line(at))).collect();
                for isa in Isa::supported() {
                    let mut got = vec![0.5; want.len()];
                    reduce_on(isa, Threads::new(2), fold, x, Extents { outer, len, inner }, &mut got);
                    assert_eq!(format!("{got:?}"), format!("{want:?}"), "{fold:?} {isa:?} {outer} {len} {inner}");
                }
            }
        }
    }

    #[test]
    fn a_long_sum_keeps_its_digits() {
        for inner in [1, 2] {
            let (x, mut out) = (vec![0.1; 4_000_000 * inner], vec![0.0; inner]);
            reduce(Threads::ONE, Fold::Sum, &x, Extents { outer: 1, len: 4_000_000, inner }, &mut out);
            assert!((out[0] / 400_000.0 - 1.0).abs() < 1e-5, "{out:?}");
        }
    }

    #[test]
    fn the_first_extreme_or_nan_is_found() {
        for isa in Isa::supported() {
            let mut x = vec![-2.0; 70];
            (x[41], x[66], x[69]) = (-1.0, -1.0, -3.0);
            assert_eq!((position_on(isa, Fold::Max, &x), position_on(isa, Fold::Min, &x)), (41, 69));
            (x[50], x[60]) = (f32::NAN, f32::NAN);
            assert_eq!((position_on(isa, Fold::Max, &x), position_on(isa, Fold::Min, &x)), (50, 50));
        }
    }
}
