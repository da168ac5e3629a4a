//! Weighted sums of slices, which resizing, grid sampling and region pooling all come down to.

use crate::Threads;
use crate::simd::{Floats, Ints, Isa, Simd, dispatch};

/// The fewest multiply-adds that are worth another thread.
const GRAIN: usize = 1 << 15;
/// Vectors summed at a time, so that a tap's source and weight are read once for all of them.
const BLOCK: usize = 4;
/// Slices narrower than this are gathered across outputs.
const WIDE: usize = 8;

/// For each of `outputs` slices, the slices of the input that it sums. Both tables hold the first tap of every
/// output, then the second, and so on. A negative source is skipped.
#[derive(Clone, Copy)]
pub struct Taps<'a, T> {
    pub outputs: usize,
    pub sources: &'a [i32],
    pub weights: &'a [T],
}

impl<T: Copy> Taps<'_, T> {
    #[inline(always)]
    fn of(&self, output: usize) -> impl Iterator<Item = (usize, T)> {
        let places = (output..self.sources.len()).step_by(self.outputs);
        places.filter_map(|at| Some((usize::try_from(self.sources[at]).ok()?, self.weights[at])))
    }

    fn grain(&self, inner: usize) -> usize {
        GRAIN.div_ceil((inner * self.sources.len() / self.outputs.max(1)).max(1))
    }
}

impl Taps<'_, f64> {
    /// As the float32 form, with no vectors.
    pub fn apply(&self, threads: Threads, input: &[f64], size: usize, inner: usize, output: &mut [f64]) {
        threads.for_rows(output, inner, self.grain(inner), |first, output| {
            for (row, sums) in (first..).zip(output.chunks_mut(inner)) {
                sums.fill(0.0);
                for (source, weight) in self.of(row % self.outputs) {
                    let slice = &input[(row / self.outputs * size + source) * inner..];
                    sums.iter_mut().zip(slice).for_each(|(sum, value)| *sum += weight * value);
                }
            }
        });
    }
}

impl Taps<'_, f32> {
    /// From `input`, of sizes `[_, size, inner]`, to `output`, of sizes `[_, outputs, inner]`. `size` is above zero.
    pub fn apply(&self, threads: Threads, input: &[f32], size: usize, inner: usize, output: &mut [f32]) {
        self.apply_with(Isa::best(), threads, input, size, inner, output);
    }

    fn apply_with(&self, isa: Isa, threads: Threads, input: &[f32], size: usize, inner: usize, output: &mut [f32]) {
        let (outputs, plane) = (self.outputs, size * inner);
        if output.is_empty() {
            return;
        }
        if inner == 1 {
            return threads.for_rows(output, outputs, self.grain(outputs), |first, output| {
                let lines = input[first * size..].chunks(size).zip(output.chunks_mut(outputs));
                dispatch!(isa, s => for (input, output) in lines {
                    self.gather(s, input, output);
                });
            });
        }
        // Tables with an entry for each element pay off once several planes share them.
        if inner < WIDE && input.len() > WIDE * plane && i32::try_from(plane).is_ok() {
            let spread = |&source: &i32| (0..inner as i32).map(move |at| source.max(-1) * inner as i32 + at);
            let sources: Vec<_> = self.sources.iter().flat_map(spread).collect();
            let weights: Vec<_> = self.weights.iter().flat_map(|&weight| std::iter::repeat_n(weight, inner)).collect();
            let taps = Taps { outputs: outputs * inner, sources: &sources, weights: &weights };
            return taps.apply_with(isa, threads, input, plane, 1, output);
        }
        threads.for_rows(output, inner, self.grain(inner), |first, output| {
            let (mut planes, mut at, mut taps) = (&input[first / outputs * plane..], first % outputs, Vec::new());
            dispatch!(isa, s => for sums in output.chunks_mut(inner) {
                taps.clear();
                taps.extend(self.of(at).map(|(source, weight)| (&planes[source * inner..][..inner], weight)));
                sum_slices(s, &taps, sums);
                at += 1;
                if at == outputs {
                    (planes, at) = (&planes[plane..], 0);
                }
            });
        });
    }

    #[inline(always)]
    fn gather<S: Simd>(&self, s: S, input: &[f32], output: &mut [f32]) {
        for (index, lanes) in output.chunks_mut(S::LANES).enumerate() {
            let (mut sum, mut at) = (s.zero(), index * S::LANES);
            while at < self.sources.len() {
                let (sources, weights) = if at + S::LANES <= self.sources.len() {
                    (s.load_i32(&self.sources[at..]), s.load(&self.weights[at..]))
                } else {
                    (s.load_i32_partial(&self.sources[at..]), s.load_partial(&self.weights[at..]))
                };
                sum = S::F32::select(sources.lt(s.splat_i32(0)), sum, s.gather(input, sources).mul_add(weights, sum));
                at += self.outputs;
            }
            if lanes.len() == S::LANES { sum.store(lanes) } else { sum.store_partial(lanes) }
        }
    }
}

#[inline(always)]
fn sum_slices<S: Simd>(s: S, taps: &[(&[f32], f32)], sums: &mut [f32]) {
    let (mut blocks, mut start) = (sums.chunks_exact_mut(BLOCK * S::LANES), 0);
    for block in &mut blocks {
        let mut vectors = [s.zero(); BLOCK];
        for &(slice, weight) in taps {
            let slice = &slice[start..][..BLOCK * S::LANES];
            for (at, sum) in vectors.iter_mut().enumerate() {
                *sum = s.load(&slice[at * S::LANES..]).mul_add(s.splat(weight), *sum);
            }
        }
        for (at, sum) in vectors.iter().enumerate() {
            sum.store(&mut block[at * S::LANES..]);
        }
        start += block.len();
    }
    for lanes in blocks.into_remainder().chunks_mut(S::LANES) {
        let (mut sum, is_whole) = (s.zero(), lanes.len() == S::LANES);
        for &(slice, weight) in taps {
            let values = if is_whole { s.load(&slice[start..]) } else { s.load_partial(&slice[start..]) };
            sum = values.mul_add(s.splat(weight), sum);
        }
        if is_whole {
            sum.store(lanes)
        } else {
            sum.store_partial(lanes)
        }
        start += S::LANES;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        /// Small integers, so that every order of summing is exact.
        #[test]
        fn every_isa_sums_as_the_plain_loop(
            (outer, size, outputs, count) in (0..12usize, 1..9usize, 1..40usize, 0..5usize),
            inner in prop::sample::select(vec![1, 2, 3, 8, 17, 64, 150]),
        ) {
            let sources: Vec<_> = (0..outputs * count).map(|at| (at * 7 % (size + 1)) as i32 - 1).collect();
            let weights: Vec<_> = (0..outputs * count).map(|at| (at % 5) as f32 - 2.0).collect();
            let input: Vec<_> = (0..outer * size * inner).map(|at| (at % 31) as f32).collect();
            let widen = |values: &[f32]| values.iter().map(|&value| f64::from(value)).collect::<Vec<_>>();
            let mut expected = vec![f64::NAN; outer * outputs * inner];
            let plain = Taps { outputs, sources: &sources, weights: &widen(&weights)[..] };
            plain.apply(Threads::ONE, &widen(&input), size, inner, &mut expected);
            for isa in Isa::supported() {
                let mut output = vec![f32::NAN; expected.len()];
                let taps = Taps { outputs, sources: &sources, weights: &weights[..] };
                taps.apply_with(isa, Threads::new(3), &input, size, inner, &mut output);
                prop_assert_eq!(&widen(&output), &expected);
            }
        }
    }
}
