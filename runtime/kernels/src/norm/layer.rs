//! Layer and RMS normalization.

use super::{GRAIN, Moments};
use crate::Threads;
use crate::scratch::Scratch;
use crate::simd::{Floats, Isa, Simd, dispatch};

/// Normalizes each row of `len` elements. `weight` and `bias` are as long as a row.
#[derive(Clone, Copy)]
pub struct LayerNorm<'a> {
    pub len: usize,
    pub weight: Option<&'a [f32]>,
    pub bias: Option<&'a [f32]>,
    pub epsilon: f32,
    /// False for an RMS norm, which leaves the mean in.
    pub centered: bool,
}

impl LayerNorm<'_> {
    /// Normalizes `input`, or its sum with `residual`.
    pub fn apply(&self, threads: Threads, input: &[f32], residual: Option<&[f32]>, output: &mut [f32]) {
        self.apply_with(Isa::best(), threads, input, residual, output);
    }

    pub(super) fn apply_with(
        &self,
        isa: Isa,
        threads: Threads,
        input: &[f32],
        residual: Option<&[f32]>,
        output: &mut [f32],
    ) {
        assert_eq!(input.len(), output.len());
        if output.is_empty() {
            return;
        }
        let len = self.len;
        threads.for_rows(output, len, GRAIN.div_ceil(len), |first, output| {
            let mut residual = residual.map(|residual| (residual, Scratch::<f32>::new(len)));
            dispatch!(isa, s => for (row, output) in (first..).zip(output.chunks_exact_mut(len)) {
                let mut input = &input[row * len..][..len];
                if let Some((residual, sums)) = &mut residual {
                    for ((sum, a), b) in sums.iter_mut().zip(input).zip(&residual[row * len..]) {
                        *sum = a + b;
                    }
                    input = sums;
                }
                self.row(s, input, output);
            });
        });
    }

    #[inline(always)]
    fn row<S: Simd>(&self, s: S, input: &[f32], output: &mut [f32]) {
        let (mean, scale) = Moments::of(s, input, self.centered).standardizer(self.epsilon);
        let (mean, scale) = (s.splat(mean), s.splat(scale));
        let mut done = 0;
        if let (Some(weight), Some(bias)) = (self.weight, self.bias) {
            let affine = weight.chunks_exact(S::LANES).zip(bias.chunks_exact(S::LANES));
            let pairs = input.chunks_exact(S::LANES).zip(output.chunks_exact_mut(S::LANES));
            for ((from, to), (weight, bias)) in pairs.zip(affine) {
                ((s.load(from) - mean) * scale).mul_add(s.load(weight), s.load(bias)).store(to);
                done += S::LANES;
            }
        }
        for at in (done..input.len()).step_by(S::LANES) {
            let mut value = (s.load_partial(&input[at..]) - mean) * scale;
            if let Some(weight) = self.weight {
                value = value * s.load_partial(&weight[at..]);
            }
            if let Some(bias) = self.bias {
                value = value + s.load_partial(&bias[at..]);
            }
            value.store_partial(&mut output[at..]);
        }
    }
}
