//! A filter bank that keeps only the bins where each filter is not zero.

use std::ops::Range;

use crate::simd::{Floats, Simd};

/// Neighbouring filters overlap, so a few of them share one sweep of their bins.
const GROUP: usize = 4;

pub struct Bands {
    filters: usize,
    bins: usize,
    /// The bins that each group of filters reads.
    spans: Vec<Range<usize>>,
    /// The group's weights for each of those bins.
    weights: Vec<[f32; GROUP]>,
}

impl Bands {
    /// `matrix` has a row of `bins` weights for each filter. It must not be empty.
    pub fn new(matrix: &[f32], bins: usize) -> Self {
        let (mut spans, mut weights) = (Vec::new(), Vec::new());
        for group in matrix.chunks(GROUP * bins) {
            let column = |bin: usize| std::array::from_fn(|row| group.get(row * bins + bin).copied().unwrap_or(0.0));
            let used = |bin: &usize| column(*bin) != [0.0; GROUP];
            // A group of zeros still reads one bin, so that a frame of NaN gives NaN as the full product does.
            let span = (0..bins).find(used).unwrap_or(0)..(0..bins).rfind(used).unwrap_or(0) + 1;
            weights.extend(span.clone().map(column));
            spans.push(span);
        }
        Self { filters: matrix.len() / bins, bins, spans, weights }
    }

    pub fn filters(&self) -> usize {
        self.filters
    }

    pub fn bins(&self) -> usize {
        self.bins
    }

    /// From a tile with a vector for each bin to one with a vector for each filter.
    #[inline(always)]
    pub(super) fn apply<S: Simd>(&self, s: S, levels: &[f32], output: &mut [f32]) {
        let mut weights = self.weights.iter();
        for (span, output) in self.spans.iter().zip(output.chunks_mut(GROUP * S::LANES)) {
            let mut sums = [s.zero(); GROUP];
            let levels = levels[span.start * S::LANES..span.end * S::LANES].chunks_exact(S::LANES);
            for (level, weights) in levels.zip(&mut weights) {
                for (sum, &weight) in sums.iter_mut().zip(weights) {
                    *sum = s.load(level).mul_add(s.splat(weight), *sum);
                }
            }
            for (sum, output) in sums.into_iter().zip(output.chunks_exact_mut(S::LANES)) {
                sum.store(output);
            }
        }
    }
}
