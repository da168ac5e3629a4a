//! Group normalization, in either memory format.

use super::{BLOCK, GRAIN, Moments};
use crate::Threads;
use crate::scratch::Scratch;
use crate::simd::{Floats, Isa, MAX_LANES, Simd, dispatch};

/// The fewest positions that one block of channels-last statistics covers, so that merging them stays cheap.
const MIN_BLOCK_POSITIONS: usize = 64;
const SHORT_ROW: usize = 128;

/// Normalizes groups of neighbouring channels. `weight` and `bias` hold a number for each channel.
#[derive(Clone, Copy)]
pub struct GroupNorm<'a> {
    pub channels: usize,
    /// Divides `channels`.
    pub groups: usize,
    /// How many elements a channel of one sample has.
    pub positions: usize,
    /// Whether the sizes are `[_, positions, channels]`, rather than `[_, channels, positions]`.
    pub channels_last: bool,
    pub weight: Option<&'a [f32]>,
    pub bias: Option<&'a [f32]>,
    pub epsilon: f32,
}

impl GroupNorm<'_> {
    pub fn apply(&self, threads: Threads, input: &[f32], output: &mut [f32]) {
        self.apply_with(Isa::best(), threads, input, output);
    }

    pub(super) fn apply_with(&self, isa: Isa, threads: Threads, input: &[f32], output: &mut [f32]) {
        assert_eq!(input.len(), output.len());
        if output.is_empty() {
            return;
        }
        let sample = self.channels * self.positions;
        let piece = if self.channels_last { sample } else { sample / self.groups };
        // With many pieces each thread takes whole ones, which stay in its cache. With few, all share each piece.
        let is_shared = input.len() / piece < 2 * threads.count();
        let (outer, inner) = if is_shared { (Threads::ONE, threads) } else { (threads, Threads::ONE) };
        outer.for_rows(output, piece, GRAIN.div_ceil(piece), |first, output| {
            for (index, output) in (first..).zip(output.chunks_exact_mut(piece)) {
                let input = &input[index * piece..][..piece];
                if self.channels_last {
                    self.interleaved_sample(isa, inner, input, output);
                } else {
                    self.planar_group(isa, inner, index % self.groups, input, output);
                }
            }
        });
    }

    fn weight_and_bias(&self, channel: usize) -> (f32, f32) {
        (self.weight.map_or(1.0, |weight| weight[channel]), self.bias.map_or(0.0, |bias| bias[channel]))
    }

    fn planar_group(&self, isa: Isa, threads: Threads, group: usize, input: &[f32], output: &mut [f32]) {
        let mut parts = Scratch::<[f64; 3]>::new(input.len().div_ceil(GRAIN));
        threads.for_rows(&mut parts, 1, 1, |first, parts| {
            for (part, values) in parts.iter_mut().zip(input[first * GRAIN..].chunks(GRAIN)) {
                *part = dispatch!(isa, s => Moments::of(s, values, true)).to_array();
            }
        });
        let (mean, scale) = Moments::merged(parts.iter()).standardizer(self.epsilon);
        let first_channel = group * (self.channels / self.groups);
        threads.for_rows(output, self.positions, GRAIN.div_ceil(self.positions), |first, output| {
            dispatch!(isa, _s => for (channel, output) in (first..).zip(output.chunks_exact_mut(self.positions)) {
                let (weight, bias) = self.weight_and_bias(first_channel + channel);
                for (to, from) in output.iter_mut().zip(&input[channel * self.positions..]) {
                    *to = (from - mean) * (scale * weight) + bias;
                }
            });
        });
    }

    fn interleaved_sample(&self, isa: Isa, threads: Threads, input: &[f32], output: &mut [f32]) {
        let Self { channels, groups, .. } = *self;
        let block = (BLOCK / channels).max(MIN_BLOCK_POSITIONS) * channels;
        let mut parts = Scratch::<[f64; 3]>::new(input.len().div_ceil(block) * groups);
        threads.for_rows(&mut parts, groups, GRAIN.div_ceil(block), |first, parts| {
            let mut columns = Scratch::<f32>::new(2 * channels);
            let (means, squares) = columns.split_at_mut(channels);
            for (parts, rows) in parts.chunks_exact_mut(groups).zip(input[first * block..].chunks(block)) {
                if let [only] = parts {
                    *only = dispatch!(isa, s => Moments::of(s, rows, true)).to_array();
                    continue;
                }
                dispatch!(isa, s => column_moments(s, rows, means, squares));
                let (count, width) = ((rows.len() / channels) as f64, channels / groups);
                for (part, (means, squares)) in parts.iter_mut().zip(means.chunks(width).zip(squares.chunks(width))) {
                    let mean = means.iter().map(|&mean| f64::from(mean)).sum::<f64>() / width as f64;
                    let between: f64 = means.iter().map(|&own| (f64::from(own) - mean).powi(2)).sum();
                    let within: f64 = squares.iter().map(|&squares| f64::from(squares)).sum();
                    *part = Moments { count: count * width as f64, mean, squares: within + count * between }.to_array();
                }
            }
        });

        // The terms repeat for several positions, so that even few channels make long rows of whole vectors.
        let row = channels * if channels < SHORT_ROW && self.positions >= SHORT_ROW { MAX_LANES } else { 1 };
        let mut table = Scratch::<f32>::new(3 * row);
        for group in 0..groups {
            let (mean, scale) = Moments::merged(parts[group..].iter().step_by(groups)).standardizer(self.epsilon);
            for channel in group * (channels / groups)..(group + 1) * (channels / groups) {
                let (weight, bias) = self.weight_and_bias(channel);
                for at in (channel..row).step_by(channels) {
                    (table[at], table[row + at], table[2 * row + at]) = (mean, scale * weight, bias);
                }
            }
        }
        let terms = [&table[..row], &table[row..2 * row], &table[2 * row..]];
        threads.for_rows(output, row, GRAIN.div_ceil(row), |first, output| {
            dispatch!(isa, s => for (from, to) in input[first * row..].chunks(row).zip(output.chunks_mut(row)) {
                standardize_row(s, from, terms, to);
            });
        });
    }
}

#[inline(always)]
fn standardize_row<S: Simd>(s: S, from: &[f32], [means, scales, biases]: [&[f32]; 3], to: &mut [f32]) {
    let terms = means.chunks_exact(S::LANES).zip(scales.chunks_exact(S::LANES)).zip(biases.chunks_exact(S::LANES));
    let pairs = from.chunks_exact(S::LANES).zip(to.chunks_exact_mut(S::LANES));
    for ((from, to), ((mean, scale), bias)) in pairs.zip(terms) {
        (s.load(from) - s.load(mean)).mul_add(s.load(scale), s.load(bias)).store(to);
    }
    let at = from.len() / S::LANES * S::LANES;
    if at < from.len() {
        let centered = s.load_partial(&from[at..]) - s.load_partial(&means[at..]);
        centered.mul_add(s.load_partial(&scales[at..]), s.load_partial(&biases[at..])).store_partial(&mut to[at..]);
    }
}

/// Finds the mean of each column, and its sum of squared distances from that.
#[inline(always)]
fn column_moments<S: Simd>(s: S, rows: &[f32], means: &mut [f32], squares: &mut [f32]) {
    let width = means.len();
    for column in (0..width).step_by(S::LANES) {
        let mut sum = s.zero();
        for row in rows.chunks_exact(width) {
            sum = sum + s.load_partial(&row[column..]);
        }
        let count = s.splat((rows.len() / width) as f32);
        let (guess, mut drift, mut sum) = (sum / count, s.zero(), s.zero());
        for row in rows.chunks_exact(width) {
            let distance = s.load_partial(&row[column..]) - guess;
            (drift, sum) = (drift + distance, sum + distance * distance);
        }
        // The distances correct the rounding of the guess, as in `Moments::around`.
        (guess + drift / count).store_partial(&mut means[column..]);
        (sum - drift * (drift / count)).abs().store_partial(&mut squares[column..]);
    }
}
