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
            let guess = if centered { sums::<S, false>(s, block, 0.0)[0] / block.len() as f32 } else { 0.0 };
            let [drift, squares] = sums::<S, true>(s, block, guess);
            total.merge(Self::around(guess, if centered { drift } else { 0.0 }, squares, block.len()));
        }
        total
    }

    /// From the sums of the distances from a guess at the mean, and of their squares. The first corrects the guess, so
    /// that constant data has exactly its own value for a mean.
    #[inline(always)]
    fn around(guess: f32, drift: f32, squares: f32, count: usize) -> Self {
        let (count, drift) = (count as f64, f64::from(drift));
        let (shift, squares) = (drift / count, f64::from(squares));
        let squares = if drift * shift > squares { 0.0 } else { squares - drift * shift };
        Self { count, mean: f64::from(guess) + shift, squares }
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

/// The sums of the values' distances from `center` and of their squares, or unless `SQUARE` just that of the values.
#[inline(always)]
fn sums<S: Simd, const SQUARE: bool>(s: S, values: &[f32], center: f32) -> [f32; 2] {
    let center = s.splat(center);
    let (mut plain, mut squared) = ([s.zero(); 4], [s.zero(); 4]);
    let mut quads = values.chunks_exact(4 * S::LANES);
    for quad in &mut quads {
        for (i, (plain, squared)) in plain.iter_mut().zip(&mut squared).enumerate() {
            let value = s.load(&quad[i * S::LANES..]);
            let distance = if SQUARE { value - center } else { value };
            (*plain, *squared) = (*plain + distance, distance.mul_add(distance, *squared));
        }
    }
    let mut plain = (plain[0] + plain[1]) + (plain[2] + plain[3]);
    let mut squared = (squared[0] + squared[1]) + (squared[2] + squared[3]);
    for lanes in quads.remainder().chunks(S::LANES) {
        let distance = S::F32::select(s.first_lanes(lanes.len()), s.load_partial(lanes) - center, s.zero());
        (plain, squared) = (plain + distance, distance.mul_add(distance, squared));
    }
    [plain.reduce_sum(), if SQUARE { squared.reduce_sum() } else { 0.0 }]
}
