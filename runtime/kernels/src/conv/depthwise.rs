//! Convolution of each channel by itself, with vectors across the channels.
#![allow(unsafe_code)]
// Indices that the compiler unrolls are what keeps the sums in registers.
#![allow(clippy::needless_range_loop)]

use std::ops::Range;

use smallvec::SmallVec;

use crate::Threads;
use crate::aligned::Aligned;
use crate::gemm::{Epilogue, Matrix, extent};
use crate::simd::{Floats, Isa, MAX_LANES, Simd, dispatch};
use crate::window::{Axis, Window};

/// Output pixels that are summed together. With a kernel line of up to 7 weights, they fit in 16 registers.
const BLOCK: usize = 7;
const WORK_PER_THREAD: usize = 1 << 15;

/// A row for each tap, padded to whole vectors.
pub struct Weights {
    data: Aligned<f32>,
    channels: usize,
}

/// The input lines that one output line reads, each with the number of its kernel line.
pub type Sources<'a> = SmallVec<[(usize, &'a [f32]); 9]>;

/// One line of the output.
pub struct Line<'a> {
    pub axis: &'a Axis,
    /// Those of the weights that apply. The sources, the bias and the output start with the first of them.
    pub channels: Range<usize>,
    pub sources: &'a [(usize, &'a [f32])],
    pub source_stride: usize,
    pub out: &'a mut [f32],
    pub out_stride: usize,
    pub bias: Option<&'a [f32]>,
    pub clamp: Option<[f32; 2]>,
}

impl Weights {
    /// `weight` has a row for each channel.
    pub fn new(weight: Matrix, scales: Option<&[f32]>) -> Self {
        let (channels, stride) = (weight.rows(), weight.rows().next_multiple_of(MAX_LANES));
        let mut data = Aligned::zeroed(weight.columns() * stride);
        weight.transposed().copy_to(&mut data, stride);
        for tap in data.chunks_exact_mut(stride) {
            tap.iter_mut().zip(scales.unwrap_or_default()).for_each(|(weight, scale)| *weight *= scale);
        }
        Self { data, channels }
    }

    #[allow(clippy::too_many_arguments)]
    pub fn convolve(
        &self,
        isa: Isa,
        threads: Threads,
        window: &Window,
        input: Matrix,
        out: &mut [f32],
        out_stride: usize,
        epilogue: &Epilogue,
    ) {
        let (pixels, width, source_stride) = (window.output_pixels(), window.axes[2], input.strides()[0]);
        epilogue.check(pixels, self.channels);
        let (clamp, rest) = epilogue.after_bias();
        // A long line, as in a 1-D convolution, is shared out in pieces.
        let piece = if width.output > 64 * BLOCK { BLOCK } else { width.output };
        let grain = WORK_PER_THREAD.div_ceil(piece * self.channels * window.taps());
        let out = &mut out[..extent([pixels, self.channels], [out_stride, 1])];
        threads.for_rows(out, piece * out_stride, grain, |first, mut out| {
            let mut pixel = first * piece;
            while !out.is_empty() {
                let (line, x) = (pixel / width.output, pixel % width.output);
                let count = (width.output - x).min(out.len().div_ceil(out_stride)).min(64 * BLOCK);
                let part = out.split_off_mut(..out.len().min(count * out_stride)).unwrap_or_default();
                let skipped = (x * width.stride).saturating_sub(width.padding).min(width.input);
                let padding = width.padding.saturating_sub(x * width.stride);
                let axis = Axis { input: width.input - skipped, output: count, padding, ..width };
                let mut sources = Sources::new();
                window.for_source_lines(line, |kernel_line, source| {
                    sources.push((
                        kernel_line,
                        input.row_range(source * width.input + skipped..(source + 1) * width.input).data(),
                    ));
                });
                self.convolve_line(
                    isa,
                    Line {
                        axis: &axis,
                        channels: 0..self.channels,
                        sources: &sources,
                        source_stride,
                        out: part,
                        out_stride,
                        bias: epilogue.bias,
                        clamp,
                    },
                );
                rest.apply(isa, pixel, [count, self.channels], part, out_stride);
                pixel += count;
            }
        });
    }

    pub fn convolve_line(&self, isa: Isa, mut line: Line) {
        let (axis, channels) = (line.axis, line.channels.len());
        assert!(line.channels.end <= self.channels && line.channels.start.is_multiple_of(MAX_LANES));
        let needed = extent([axis.input, channels], [line.source_stride, 1]);
        let line_len = axis.kernel * self.channels.next_multiple_of(MAX_LANES);
        assert!(
            line.sources
                .iter()
                .all(|(index, source)| source.len() >= needed && (index + 1) * line_len <= self.data.len())
        );
        assert!(line.out.len() >= extent([axis.output, channels], [line.out_stride, 1]));
        let line = &mut line;
        // SAFETY: the sources, the weights and the output were just checked, and each arm names the axis's own sizes.
        let done = dispatch!(isa, s => unsafe {
            match (axis.kernel, axis.stride, axis.dilation) {
                (1, 1, 1) => self.sliding::<_, 1, 1>(s, line),
                (3, 1, 1) => self.sliding::<_, 3, 1>(s, line),
                (3, 2, 1) => self.sliding::<_, 3, 2>(s, line),
                (5, 1, 1) => self.sliding::<_, 5, 1>(s, line),
                (5, 2, 1) => self.sliding::<_, 5, 2>(s, line),
                (7, 1, 1) => self.sliding::<_, 7, 1>(s, line),
                _ => 0,
            }
        });
        if done < channels {
            dispatch!(isa, s => self.general(s, line, done));
        }
    }

    /// Loads each input once for all the taps that read it. Returns how many channels it did: those in whole vectors.
    #[inline(always)]
    unsafe fn sliding<S: Simd, const KERNEL: usize, const STRIDE: usize>(&self, s: S, line: &mut Line) -> usize {
        let (whole, tap_stride) =
            (line.channels.len() / S::LANES * S::LANES, self.channels.next_multiple_of(MAX_LANES));
        let (axis, source_stride, out_stride) = (*line.axis, line.source_stride, line.out_stride);
        let span = (BLOCK - 1) * STRIDE + KERNEL;
        for x in (0..axis.output).step_by(BLOCK) {
            // Bit `j` says whether the block's input `j` lies inside the line.
            let below = |input: usize| (1u32 << input.saturating_sub(x * STRIDE).min(span)) - 1;
            let inside = below(axis.input + axis.padding) & !below(axis.padding);
            let start = (x * STRIDE).wrapping_sub(axis.padding).wrapping_mul(source_stride);
            for channel in (0..whole).step_by(S::LANES) {
                let mut sums = [line.bias_at(s, channel); BLOCK];
                for &(kernel_line, source) in line.sources {
                    let mut weights = [s.zero(); KERNEL];
                    for tap in 0..KERNEL {
                        let offset = (kernel_line * KERNEL + tap) * tap_stride + line.channels.start + channel;
                        // SAFETY: `convolve_line` checked that the weights have this kernel line.
                        weights[tap] = unsafe { s.load_ptr(self.data.as_ptr().add(offset)) };
                    }
                    let mut from = source.as_ptr().wrapping_add(start).wrapping_add(channel);
                    macro_rules! inputs {
                        ($($j:literal)*) => {$(
                            if $j < span && inside >> $j & 1 == 1 {
                                // SAFETY: the pixel is inside the line, whose length `convolve_line` checked.
                                let input = unsafe { s.load_ptr(from) };
                                for i in 0..BLOCK {
                                    if let Some(&weight) = weights.get(usize::wrapping_sub($j, i * STRIDE)) {
                                        sums[i] = input.mul_add(weight, sums[i]);
                                    }
                                }
                            }
                            from = from.wrapping_add(source_stride);
                        )*};
                    }
                    inputs!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16);
                    let _ = from;
                }
                line.clamp_all(s, &mut sums);
                let to = line.out.as_mut_ptr();
                for i in 0..BLOCK {
                    if x + i < axis.output {
                        // SAFETY: `convolve_line` checked that the output has this pixel.
                        unsafe { s.store_ptr(to.add((x + i) * out_stride + channel), sums[i]) };
                    }
                }
            }
        }
        whole
    }

    /// Any kernel, stride and dilation, for the channels from `first` on.
    #[inline(always)]
    fn general<S: Simd>(&self, s: S, line: &mut Line, first: usize) {
        let (axis, tap_stride) = (*line.axis, self.channels.next_multiple_of(MAX_LANES));
        for x in (0..axis.output).step_by(BLOCK) {
            let count = BLOCK.min(axis.output - x);
            for channel in (first..line.channels.len()).step_by(S::LANES) {
                let lanes = S::LANES.min(line.channels.len() - channel);
                let mut sums = [line.bias_at(s, channel); BLOCK];
                for &(kernel_line, source) in line.sources {
                    for tap in 0..axis.kernel {
                        let weight = s.load(
                            &self.data
                                [(kernel_line * axis.kernel + tap) * tap_stride + line.channels.start + channel..],
                        );
                        for i in 0..BLOCK {
                            let pixel = ((x + i) * axis.stride + tap * axis.dilation).wrapping_sub(axis.padding);
                            if pixel < axis.input {
                                // SAFETY: the pixel is inside the line, whose length `convolve_line` checked.
                                let input = unsafe {
                                    source.get_unchecked(pixel * line.source_stride + channel..).get_unchecked(..lanes)
                                };
                                sums[i] = s.load_partial(input).mul_add(weight, sums[i]);
                            }
                        }
                    }
                }
                line.clamp_all(s, &mut sums);
                for i in 0..BLOCK {
                    if i < count {
                        sums[i].store_partial(&mut line.out[(x + i) * line.out_stride + channel..][..lanes]);
                    }
                }
            }
        }
    }
}

impl Line<'_> {
    #[inline(always)]
    fn bias_at<S: Simd>(&self, s: S, channel: usize) -> S::F32 {
        match self.bias {
            Some(bias) => s.load_partial(&bias[channel..]),
            None => s.zero(),
        }
    }

    #[inline(always)]
    fn clamp_all<S: Simd>(&self, s: S, sums: &mut [S::F32; BLOCK]) {
        if let Some([low, high]) = self.clamp {
            for sum in sums {
                *sum = sum.clamp(s.splat(low), s.splat(high));
            }
        }
    }
}
