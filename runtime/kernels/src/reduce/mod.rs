//! Sums and extremes along one dimension.

mod floats;
mod loops;
#[cfg(test)]
mod tests;

use std::ops::Range;

use bytemuck::Pod;
pub use floats::position_of_extreme;
pub use loops::accumulate;

use crate::Threads;
use crate::scratch::Scratch;
use crate::simd::Isa;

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
const STRIP: usize = 1024;

impl Fold {
    /// What joins the results of this fold's parts.
    #[inline]
    pub fn of_parts(self) -> Fold {
        if self == Fold::SumOfSquares { Fold::Sum } else { self }
    }
}

impl Extents {
    /// Cuts a range of the results into runs of at most `longest` neighbours, each with its outer index.
    pub fn strips(self, mut results: Range<usize>, longest: usize) -> impl Iterator<Item = (usize, Range<usize>)> {
        std::iter::from_fn(move || {
            let (slab, column) = (results.start / self.inner, results.start % self.inner);
            let width = results.len().min(longest).min(self.inner - column);
            results.start += width;
            (width > 0).then_some((slab, column..column + width))
        })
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
use specialize;

/// The types that can be reduced: `f32`, `f64`, and `i64` and `u8`, whose sums wrap.
pub trait Foldable: Pod + Send + Sync + PartialOrd {
    fn identity(fold: Fold) -> Self;

    fn step(fold: Fold, total: Self, x: Self) -> Self;

    /// Reduces each run of `len` elements.
    #[doc(hidden)]
    fn rows(isa: Isa, fold: Fold, x: &[Self], len: usize, out: &mut [Self]);

    /// Reduces the columns of the rows that start every `stride` elements. Each `width` results have rows of their own.
    #[doc(hidden)]
    fn columns(fold: Fold, x: &[Self], stride: usize, width: usize, out: &mut [Self]);
}

macro_rules! foldable {
    ($($type:ty: $least:expr, $most:expr, $add:expr, $multiply:expr, $rows:path;)*) => {$(
        impl Foldable for $type {
            #[inline(always)]
            fn identity(fold: Fold) -> Self {
                match fold {
                    Fold::Sum | Fold::SumOfSquares => Self::default(),
                    Fold::Max => $least,
                    Fold::Min => $most,
                }
            }

            #[inline(always)]
            fn step(fold: Fold, total: Self, x: Self) -> Self {
                let is_nan = x.partial_cmp(&x).is_none();
                match fold {
                    Fold::Sum => $add(total, x),
                    Fold::SumOfSquares => $add(total, $multiply(x, x)),
                    Fold::Max if (x > total) | is_nan => x,
                    Fold::Min if (x < total) | is_nan => x,
                    Fold::Max | Fold::Min => total,
                }
            }

            fn rows(isa: Isa, fold: Fold, x: &[Self], len: usize, out: &mut [Self]) {
                $rows(isa, fold, x, len, out);
            }

            fn columns(fold: Fold, x: &[Self], stride: usize, width: usize, out: &mut [Self]) {
                loops::columns(fold, x, stride, width, out);
            }
        }
    )*};
}

foldable! {
    f32: f32::NEG_INFINITY, f32::INFINITY, std::ops::Add::add, std::ops::Mul::mul, floats::rows;
    f64: f64::NEG_INFINITY, f64::INFINITY, std::ops::Add::add, std::ops::Mul::mul, loops::rows;
    i64: i64::MIN, i64::MAX, i64::wrapping_add, i64::wrapping_mul, loops::rows;
    u8: u8::MIN, u8::MAX, u8::wrapping_add, u8::wrapping_mul, loops::rows;
}

/// `out` holds `outer * inner` results. They do not depend on the number of threads.
pub fn reduce<T: Foldable>(threads: Threads, fold: Fold, x: &[T], extents: Extents, out: &mut [T]) {
    reduce_on(Isa::best(), threads.limit(x.len(), GRAIN), fold, x, extents, out);
}

fn reduce_on<T: Foldable>(isa: Isa, threads: Threads, fold: Fold, x: &[T], extents: Extents, out: &mut [T]) {
    let Extents { outer, len, inner } = extents;
    if x.is_empty() {
        return out.fill(T::identity(fold));
    }
    let slabs = |x: &[T], out: &mut [T]| match inner {
        1 => T::rows(isa, fold, x, x.len() / out.len(), out),
        _ => T::columns(fold, x, inner, inner, out),
    };
    let piece = if inner == 1 { ROW_PIECE } else { COLUMN_PIECE.max(ROW_PIECE / 4 / inner) };
    if len > piece {
        let pieces = len.div_ceil(piece);
        let mut partial = Scratch::new(outer * pieces * inner);
        threads.for_rows(&mut partial, inner, 1, |first, partial| {
            for (index, out) in (first..).zip(partial.chunks_exact_mut(inner)) {
                let (slab, start) = (&x[index / pieces * len * inner..], index % pieces * piece);
                slabs(&slab[start * inner..len.min(start + piece) * inner], out);
            }
        });
        return reduce_on(isa, Threads::ONE, fold.of_parts(), &partial, Extents { len: pieces, ..extents }, out);
    }
    if inner <= STRIP {
        let grain = GRAIN / 8 / (len * inner);
        return threads
            .for_rows(out, inner, grain, |first, out| slabs(&x[first * len * inner..][..out.len() * len], out));
    }
    threads.for_rows(out, 1, STRIP / 4, |first, mut out| {
        for (slab, columns) in extents.strips(first..first + out.len(), STRIP) {
            let rows = &x[slab * len * inner..][columns.start..len * inner];
            T::columns(fold, rows, inner, columns.len(), out.split_off_mut(..columns.len()).unwrap_or_default());
        }
    });
}
