//! Softmax along one dimension of a dense array.

use crate::Threads;
use crate::math::{exp_normal, log};
use crate::simd::{Floats, Isa, Simd, dispatch};

/// The fewest elements that are worth another thread.
const GRAIN: usize = 8192;
/// The most columns that are worked on at once.
const STRIP: usize = 256;
/// Sums restart this often, so that a long one keeps its precision.
const SUM_BLOCK: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Softmax {
    Plain,
    /// The logarithm of the result.
    Log,
    /// Gives zeros, not NaN, where every element is minus infinity.
    Safe,
}

impl Softmax {
    /// Works along the middle dimension of `input`, whose sizes are `[_, len, inner]`.
    pub fn apply(self, threads: Threads, input: &[f32], len: usize, inner: usize, output: &mut [f32]) {
        self.apply_with(Isa::best(), threads, input, len, inner, output);
    }

    fn apply_with(self, isa: Isa, threads: Threads, input: &[f32], len: usize, inner: usize, output: &mut [f32]) {
        assert_eq!(input.len(), output.len());
        if output.is_empty() {
            return;
        }
        if inner == 1 {
            return threads.for_rows(output, len, GRAIN.div_ceil(len), |first, output| {
                let rows = input[first * len..].chunks_exact(len).zip(output.chunks_exact_mut(len));
                dispatch!(isa, s => for (input, output) in rows {
                    self.row(s, input, output);
                });
            });
        }
        threads.for_strips(output, [len, inner], STRIP, GRAIN, |start, rows| {
            dispatch!(isa, s => self.strip(s, &input[start..], inner, rows));
        });
    }

    #[inline(always)]
    pub(crate) fn row<S: Simd>(self, s: S, input: &[f32], output: &mut [f32]) {
        let whole = input.len() / S::LANES * S::LANES;
        let lowest = s.splat(f32::NEG_INFINITY);
        let tail = S::F32::select(s.first_lanes(input.len() - whole), s.load_partial(&input[whole..]), lowest);
        let mut peak = tail.max(lowest);
        for lanes in input.chunks_exact(S::LANES) {
            peak = s.load(lanes).max(peak);
        }
        let peak = self.shift(s, s.splat(peak.reduce_max()));

        let (output, output_tail) = output.split_at_mut(whole);
        let tail_power = exp_normal(s, tail - peak);
        let mut total = tail_power;
        for (input, output) in input.chunks(SUM_BLOCK).zip(output.chunks_mut(SUM_BLOCK)) {
            let mut sum = s.zero();
            for (from, to) in input.chunks_exact(S::LANES).zip(output.chunks_exact_mut(S::LANES)) {
                let power = exp_normal(s, s.load(from) - peak);
                power.store(to);
                sum = sum + power;
            }
            total = total + sum;
        }

        let finish = self.finish(s, s.splat(total.reduce_sum()));
        if self == Self::Log {
            for (from, to) in input.chunks_exact(S::LANES).zip(output.chunks_exact_mut(S::LANES)) {
                (s.load(from) - peak - finish).store(to);
            }
            (tail - peak - finish).store_partial(output_tail);
        } else {
            for lanes in output.chunks_exact_mut(S::LANES) {
                (s.load(lanes) * finish).store(lanes);
            }
            (tail_power * finish).store_partial(output_tail);
        }
    }

    /// Takes one column in each lane, and goes through the rows three times.
    #[inline(always)]
    fn strip<S: Simd>(self, s: S, input: &[f32], stride: usize, rows: &mut [&mut [f32]]) {
        let (width, mut peaks, mut totals) = (rows[0].len(), [f32::NEG_INFINITY; STRIP], [0.0; STRIP]);
        let peaks = &mut peaks[..width.next_multiple_of(S::LANES)];
        for row in input.chunks(stride).take(rows.len()) {
            for (peak, from) in peaks.chunks_exact_mut(S::LANES).zip(row[..width].chunks(S::LANES)) {
                s.load_partial(from).max(s.load(peak)).store(peak);
            }
        }
        for (from, to) in input.chunks(stride).zip(&mut *rows) {
            let sums = peaks.chunks_exact(S::LANES).zip(totals.chunks_exact_mut(S::LANES));
            for ((peak, total), (from, to)) in sums.zip(from[..width].chunks(S::LANES).zip(to.chunks_mut(S::LANES))) {
                let shifted = s.load_partial(from) - self.shift(s, s.load(peak));
                let power = exp_normal(s, shifted);
                if self == Self::Log { shifted } else { power }.store_partial(to);
                (s.load(total) + power).store(total);
            }
        }
        for total in totals[..peaks.len()].chunks_exact_mut(S::LANES) {
            self.finish(s, s.load(total)).store(total);
        }
        for row in rows {
            for (finish, lanes) in totals.chunks_exact(S::LANES).zip(row.chunks_mut(S::LANES)) {
                let (value, finish) = (s.load_partial(lanes), s.load(finish));
                if self == Self::Log { value - finish } else { value * finish }.store_partial(lanes);
            }
        }
    }

    /// What to subtract before taking powers.
    #[inline(always)]
    pub(crate) fn shift<S: Simd>(self, s: S, peak: S::F32) -> S::F32 {
        if self == Self::Safe { S::F32::select(peak.eq(s.splat(f32::NEG_INFINITY)), s.zero(), peak) } else { peak }
    }

    /// What to multiply the powers by, or to subtract from their logarithms.
    #[inline(always)]
    pub(crate) fn finish<S: Simd>(self, s: S, total: S::F32) -> S::F32 {
        match self {
            Self::Plain => s.splat(1.0) / total,
            Self::Log => log(s, total),
            Self::Safe => S::F32::select(total.eq(s.zero()), total, s.splat(1.0) / total),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, noise};

    fn reference(kind: Softmax, input: &[f32], len: usize, inner: usize) -> Vec<f64> {
        let element = |at: usize| {
            let first = at / (len * inner) * len * inner + at % inner;
            let line = || (0..len).map(|i| f64::from(input[first + i * inner]));
            if kind == Softmax::Safe && line().all(|x| x == f64::NEG_INFINITY) {
                return 0.0;
            }
            let peak = line().fold(f64::NEG_INFINITY, f64::max);
            let logarithm = f64::from(input[at]) - peak - line().map(|x| (x - peak).exp()).sum::<f64>().ln();
            if kind == Softmax::Log { logarithm } else { logarithm.exp() }
        };
        (0..input.len()).map(element).collect()
    }

    #[test]
    fn matches_the_definition_with_special_values() {
        for (len, inner) in [(1, 1), (5, 1), (16, 1), (77, 1), (3, 2), (9, 35), (2, 600)] {
            let plane = len * inner;
            let mut input: Vec<f32> = noise(6 * plane, 1).iter().map(|x| 30.0 * x + 500.0).collect();
            input[plane..2 * plane].fill(f32::NEG_INFINITY);
            (input[2 * plane], input[3 * plane], input[5 * plane - 1]) = (f32::NAN, f32::INFINITY, f32::NEG_INFINITY);
            for isa in Isa::supported() {
                for kind in [Softmax::Plain, Softmax::Log, Softmax::Safe] {
                    let mut output = vec![7.0; input.len()];
                    kind.apply_with(isa, Threads::new(2), &input, len, inner, &mut output);
                    assert_close(&output, &reference(kind, &input, len, inner), 1e-6, (isa, kind, len, inner));
                }
            }
        }
    }
}
