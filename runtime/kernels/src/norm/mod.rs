//! Normalization by the input's own statistics.

mod group;
mod layer;
#[cfg(test)]
mod tests;

pub use group::GroupNorm;
pub use layer::LayerNorm;

use crate::simd::{Floats, Simd};

/// The fewest elements that are worth another thread.
const GRAIN: usize = 16384;
/// How many elements are summed in `f32` at a time. They stay in the first cache for their second pass.
const BLOCK: usize = 4096;

/// The statistics of some numbers, in a form that merges with no loss of precision.
#[derive(Clone, Copy, Default)]
struct Moments {
    count: f64,
    mean: f64,
    /// The sum of squared distances from the mean.
    squares: f64,
}

impl Moments {
    /// The statistics about the mean, or about zero unless `centered`. `values` must not be empty.
    #[inline(always)]
    fn of<S: Simd>(s: S, values: &[f32], centered: bool) -> Self {
        let mut total = Self::default();
        for block in values.chunks(BLOCK) {
            let mean = if centered { sum::<S, false>(s, block, 0.0) / block.len() as f32 } else { 0.0 };
            let squares = sum::<S, true>(s, block, mean);
            total.merge(Self { count: block.len() as f64, mean: mean.into(), squares: squares.into() });
        }
        total
    }

    #[inline(always)]
    fn merge(&mut self, other: Self) {
        if self.count == 0.0 {
            *self = other;
            return;
        }
        let (gap, share) = (other.mean - self.mean, other.count / (self.count + other.count));
        self.squares += other.squares + gap * gap * self.count * share;
        self.mean += gap * share;
        self.count += other.count;
    }

    /// Merges parts that [`Self::to_array`] made.
    fn merged<'a>(parts: impl Iterator<Item = &'a [f64; 3]>) -> Self {
        let mut total = Self::default();
        parts.for_each(|&[count, mean, squares]| total.merge(Self { count, mean, squares }));
        total
    }

    fn to_array(self) -> [f64; 3] {
        [self.count, self.mean, self.squares]
    }

    /// The mean, and the reciprocal of the deviation.
    #[inline(always)]
    fn standardizer(self, epsilon: f32) -> (f32, f32) {
        (self.mean as f32, 1.0 / (self.squares as f32 / self.count as f32 + epsilon).sqrt())
    }
}

/// Sums the values, or if `SQUARE` their squared distances from `center`.
#[inline(always)]
fn sum<S: Simd, const SQUARE: bool>(s: S, values: &[f32], center: f32) -> f32 {
    let center = s.splat(center);
    let mut sums = [s.zero(); 4];
    let mut quads = values.chunks_exact(4 * S::LANES);
    for quad in &mut quads {
        for (i, sum) in sums.iter_mut().enumerate() {
            let value = s.load(&quad[i * S::LANES..]);
            *sum = if SQUARE { (value - center).mul_add(value - center, *sum) } else { value + *sum };
        }
    }
    let mut total = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    for lanes in quads.remainder().chunks(S::LANES) {
        let value = S::F32::select(s.first_lanes(lanes.len()), s.load_partial(lanes) - center, s.zero());
        total = if SQUARE { value.mul_add(value, total) } else { value + total };
    }
    total.reduce_sum()
}
