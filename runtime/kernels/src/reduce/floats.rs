//! Long rows of float32, with vectors along them.

use super::{Fold, Foldable, loops, specialize};
use crate::simd::{Floats, Isa, Mask, Simd, dispatch};

const SHORTEST: usize = 8;

impl Fold {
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

pub fn rows(isa: Isa, fold: Fold, x: &[f32], len: usize, out: &mut [f32]) {
    if len < SHORTEST {
        return loops::rows(isa, fold, x, len, out);
    }
    dispatch!(isa, s => specialize!(fold => long_rows(s, fold, x, len, out)));
}

#[inline(always)]
fn long_rows<S: Simd>(s: S, fold: Fold, x: &[f32], len: usize, out: &mut [f32]) {
    let identity = s.splat(f32::identity(fold));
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

/// Where the first NaN is, or else the first extreme. `fold` is `Max` or `Min`, and `x` is not empty.
pub fn position_of_extreme(fold: Fold, x: &[f32]) -> usize {
    position_on(Isa::best(), fold, x)
}

pub(super) fn position_on(isa: Isa, fold: Fold, x: &[f32]) -> usize {
    let mut extreme = [0.0];
    rows(isa, fold, x, x.len(), &mut extreme);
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
