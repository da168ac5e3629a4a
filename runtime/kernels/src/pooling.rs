//! Pooling of channels-last `f32` images, with vectors across the channels.

use smallvec::SmallVec;

use crate::Threads;
use crate::gemm::{Matrix, add_to, part};
use crate::scratch::Scratch;
use crate::simd::{Floats, Isa, Simd, dispatch};

const READS_PER_THREAD: usize = 1 << 15;
/// Vectors that are pooled together, to hide the latency of each step.
const VECTORS: usize = 4;
const ROWS_PER_SUM: usize = 16;

/// The inputs that one output covers along one axis.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub start: usize,
    pub count: usize,
    pub step: usize,
    /// What this axis divides an average by.
    pub divisor: f64,
}

impl Span {
    /// That of an axis which the image does not have.
    pub const UNIT: Self = Self { start: 0, count: 1, step: 1, divisor: 1.0 };

    pub fn inputs(self) -> impl Iterator<Item = usize> + Clone {
        (0..self.count).map(move |index| self.start + index * self.step)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    /// NaN wins.
    Max,
    Average,
}

/// Depth, height and width.
pub struct Pooling {
    pub input: [usize; 3],
    /// One for each output along the axis.
    pub spans: [Vec<Span>; 3],
}

impl Pooling {
    /// How many pixels an output image has.
    pub fn outputs(&self) -> usize {
        self.spans.iter().map(Vec::len).product()
    }

    /// Fills the dense `out` from a batch of images, which has a row for each pixel.
    pub fn pool(&self, threads: Threads, reduction: Reduction, input: Matrix, out: &mut [f32]) {
        self.pool_with(Isa::best(), threads, reduction, input, out);
    }

    fn is_global(&self) -> bool {
        self.outputs() == 1 && self.spans.iter().zip(self.input).all(|(spans, size)| spans[0].count == size)
    }

    fn pool_with(&self, isa: Isa, threads: Threads, reduction: Reduction, input: Matrix, out: &mut [f32]) {
        if out.is_empty() {
            return;
        }
        let mut copy = None;
        let (input, [depth, height, width]) = (input.with_dense_rows(&mut copy), &self.spans);
        let (channels, stride) = (input.columns(), input.strides()[0]);
        if reduction == Reduction::Average && self.is_global() {
            let area = self.input.iter().product::<usize>();
            let divisor = depth[0].divisor * height[0].divisor * width[0].divisor;
            return threads.limit(out.len() / channels, 1).for_chunks(out, channels, |image, out| {
                sum_rows(isa, threads, input.row_range(image * area..(image + 1) * area), out);
                out.iter_mut().for_each(|sum| *sum /= divisor as f32);
            });
        }
        let reads = channels * (input.rows() / (out.len() / channels)).max(1);
        threads.for_rows(out, channels, READS_PER_THREAD.div_ceil(reads), |mut pixel, mut out| {
            while !out.is_empty() {
                let (line, x) = (pixel / width.len(), pixel % width.len());
                let (plane, y) = (line / height.len(), height[line % height.len()]);
                let (image, z) = (plane / depth.len(), depth[plane % depth.len()]);
                let line_start = |z, y| ((image * self.input[0] + z) * self.input[1] + y) * self.input[2] * stride;
                let lines: SmallVec<[_; 16]> =
                    z.inputs().flat_map(|z| y.inputs().map(move |y| line_start(z, y))).collect();
                let part = out.split_off_mut(..out.len().min((width.len() - x) * channels)).unwrap_or_default();
                pixel += part.len() / channels;
                let line = Line { input, lines: &lines, spans: &width[x..], divisor: z.divisor * y.divisor };
                match reduction {
                    Reduction::Max => dispatch!(isa, s => line.pool::<_, true>(s, part)),
                    Reduction::Average => dispatch!(isa, s => line.pool::<_, false>(s, part)),
                }
            }
        });
    }
}

/// Each thread sums the rows that it most likely wrote.
fn sum_rows(isa: Isa, threads: Threads, rows: Matrix, out: &mut [f32]) {
    let parts = threads.limit(rows.rows() * out.len(), READS_PER_THREAD / 4).count();
    let mut sums = Scratch::zeroed(parts * out.len());
    threads.for_chunks(&mut sums, out.len(), |index, sums| {
        add_rows(isa, rows.row_range(part(rows.rows(), parts, index)), sums);
    });
    out.fill(0.0);
    sums.chunks_exact(out.len()).for_each(|sums| add_to(isa, out, sums));
}

pub(crate) fn add_rows(isa: Isa, rows: Matrix, sums: &mut [f32]) {
    dispatch!(isa, s => add_rows_with(s, rows, sums));
}

#[inline(always)]
fn add_rows_with<S: Simd>(s: S, rows: Matrix, sums: &mut [f32]) {
    let stride = rows.strides()[0];
    // Summing a few rows by themselves first keeps the rounding error small.
    for first in (0..rows.rows()).step_by(ROWS_PER_SUM) {
        let count = ROWS_PER_SUM.min(rows.rows() - first);
        for (channel, sums) in (0..).step_by(S::LANES).zip(sums.chunks_mut(S::LANES)) {
            let (data, mut total) = (&rows.data()[first * stride + channel..], s.zero());
            for row in 0..count {
                total = total + s.load_partial(&data[row * stride..][..sums.len()]);
            }
            (s.load_partial(sums) + total).store_partial(sums);
        }
    }
}

/// Some outputs along the width.
struct Line<'a> {
    input: Matrix<'a>,
    /// Where each input line that they cover starts.
    lines: &'a [usize],
    spans: &'a [Span],
    divisor: f64,
}

impl Line<'_> {
    #[inline(always)]
    fn pool<S: Simd, const MAX: bool>(&self, s: S, out: &mut [f32]) {
        for (span, out) in self.spans.iter().zip(out.chunks_exact_mut(self.input.columns())) {
            let (mut blocks, mut channel) = (out.chunks_exact_mut(VECTORS * S::LANES), 0);
            for block in &mut blocks {
                self.pool_channels::<S, MAX, VECTORS>(s, span, channel, block);
                channel += VECTORS * S::LANES;
            }
            for vector in blocks.into_remainder().chunks_mut(S::LANES) {
                self.pool_channels::<S, MAX, 1>(s, span, channel, vector);
                channel += S::LANES;
            }
        }
    }

    #[inline(always)]
    fn pool_channels<S: Simd, const MAX: bool, const V: usize>(
        &self,
        s: S,
        span: &Span,
        channel: usize,
        out: &mut [f32],
    ) {
        let mut totals = [s.splat(if MAX { f32::NEG_INFINITY } else { 0.0 }); V];
        for line in self.lines {
            // Summing each line by itself keeps the rounding error of a large window small.
            let mut parts = if MAX { totals } else { [s.zero(); V] };
            for x in span.inputs() {
                let pixel = &self.input.data()[line + x * self.input.strides()[0] + channel..][..out.len()];
                for (v, part) in parts.iter_mut().enumerate() {
                    let value = s.load_partial(&pixel[v * S::LANES..]);
                    *part = if MAX { value.maximum(*part) } else { *part + value };
                }
            }
            for (total, part) in totals.iter_mut().zip(parts) {
                *total = if MAX { part } else { *total + part };
            }
        }
        for (v, total) in totals.into_iter().enumerate() {
            let result = if MAX { total } else { total / s.splat((self.divisor * span.divisor) as f32) };
            result.store_partial(&mut out[v * S::LANES..]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gemm::tests::values;

    #[test]
    fn every_set_pools_each_channel_by_itself() {
        let pair = |start| Span { start, count: 2, step: 2, divisor: 2.0 };
        let pooling = Pooling { input: [1, 3, 4], spans: [vec![Span::UNIT], vec![pair(0)], vec![pair(0), pair(1)]] };
        for (isa, channels) in Isa::supported().flat_map(|isa| [1, 19, 83].map(|channels| (isa, channels))) {
            let mut data = values(24 * channels, 0);
            data[0] = f32::NAN;
            let (mut max, mut average) = (vec![0.0; 4 * channels], vec![0.0; 4 * channels]);
            for (reduction, out) in [(Reduction::Max, &mut max), (Reduction::Average, &mut average)] {
                pooling.pool_with(isa, Threads::new(2), reduction, Matrix::new(&data, 24, channels, channels), out);
            }
            assert!(max[0].is_nan() && average[0].is_nan());
            for index in 1..4 * channels {
                let first = [0, 1, 12, 13][index / channels];
                let covered = [0, 2, 8, 10].map(|pixel| data[(first + pixel) * channels + index % channels]);
                assert_eq!(max[index], covered.into_iter().fold(f32::MIN, f32::max));
                assert_eq!(average[index], covered.iter().sum::<f32>() / 4.0);
            }
        }
    }
}
