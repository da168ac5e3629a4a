//! Convolution with so few outputs that vectors across them would be mostly empty. Here they run along the width.
//!
//! A task copies the lines that it reads into planes with their padding: one for each channel and each remainder of the
//! column by the stride. Every tap is then a run of adjacent inputs.
#![allow(unsafe_code)]
// Indices that the compiler unrolls are what keeps the sums in registers.
#![allow(clippy::needless_range_loop)]

use std::ops::Range;

use crate::Threads;
use crate::gemm::{Epilogue, Matrix, extent};
use crate::scratch::Scratch;
use crate::simd::{Floats, Isa, MAX_LANES, Simd, dispatch};
use crate::window::Window;

/// The most pixels of one line in a task.
const PIECE: usize = 1024;
/// The widest block of pixels that is summed at once. Lines are padded to whole ones.
const BLOCK: usize = 8 * MAX_LANES;
/// The floats of a task's planes, which should stay in the second-level cache.
const CACHED: usize = 64 << 10;
const WORK_PER_THREAD: usize = 1 << 17;
/// The most outputs that are summed at once.
const TOGETHER: usize = 3;

pub struct Weights {
    /// For each output, by input channel and then by tap.
    data: Vec<f32>,
    outputs: usize,
    groups: usize,
}

/// Some neighbouring pixels: whole lines of one plane of the output, or a part of one line.
struct Band {
    plane: usize,
    lines: Range<usize>,
    columns: Range<usize>,
}

impl Weights {
    /// `weight` has a row for each output. None if they fill the vectors well enough.
    pub fn new(isa: Isa, weight: Matrix, groups: usize, scales: Option<&[f32]>) -> Option<Self> {
        let scaled = |output: usize| weight.row(output).iter().map(move |x| x * scales.map_or(1.0, |all| all[output]));
        let outputs = weight.rows();
        (4 * outputs < 3 * isa.lanes()).then(|| Self { data: (0..outputs).flat_map(scaled).collect(), outputs, groups })
    }

    /// Whether the lines are long enough, and the taps close enough, for the planes to pay.
    pub fn suits(isa: Isa, window: &Window) -> bool {
        let is_compact = |axis: &crate::window::Axis| axis.dilation <= 64 && axis.stride <= axis.kernel.min(8);
        window.axes[2].output >= 3 * isa.lanes() && window.taps() > 1 && window.axes.iter().all(is_compact)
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
        let ([depth, height, width], pixels) = (window.axes, window.output_pixels());
        epilogue.check(pixels, self.outputs);
        let threads = threads.limit(pixels.saturating_mul(self.data.len()), WORK_PER_THREAD);
        let line_floats = width.input.max(BLOCK) * input.columns() * depth.kernel * height.stride;
        let shared = (window.batch * depth.output * height.output).div_ceil(4 * threads.count());
        let tall = if width.output > 2 * PIECE { 1 } else { (CACHED / line_floats).max(height.kernel).min(shared) };
        let wide = if width.output > 2 * PIECE { PIECE } else { width.output };
        let cut = |len: usize, step: usize| (0..len).step_by(step).map(move |start| start..len.min(start + step));
        let bands = (0..window.batch * depth.output).flat_map(|plane| {
            cut(height.output, tall).flat_map(move |lines| {
                cut(width.output, wide).map(move |columns| Band { plane, lines: lines.clone(), columns })
            })
        });
        let mut out = &mut out[..extent([pixels, self.outputs], [out_stride, 1])];
        let tasks = bands.map(|band| {
            let len = out.len().min(band.lines.len() * band.columns.len() * out_stride);
            (band, out.split_off_mut(..len).unwrap_or_default())
        });
        threads.for_items(tasks, |(band, out)| {
            self.convolve_band(isa, window, input, &band, out, out_stride);
            let first = (band.plane * height.output + band.lines.start) * width.output + band.columns.start;
            epilogue.apply(isa, first, [band.lines.len() * band.columns.len(), self.outputs], out, out_stride);
        });
    }

    fn convolve_band(&self, isa: Isa, window: &Window, input: Matrix, band: &Band, out: &mut [f32], out_stride: usize) {
        let planes = Planes::new(window, input, band);
        let (depth, group_outputs) = (self.data.len() / self.outputs, self.outputs / self.groups);
        let pitch = band.columns.len().next_multiple_of(BLOCK);
        let mut sums = Scratch::<f32>::new(TOGETHER * pitch);
        for (line, out) in out.chunks_mut(band.columns.len() * out_stride).enumerate() {
            let data = &planes.data[line * window.axes[1].stride * planes.line_len..];
            let mut first = 0;
            while first < self.outputs {
                let count = TOGETHER.min(group_outputs - first % group_outputs);
                let offsets = &planes.offsets[first / group_outputs * depth..][..depth];
                let taps = Taps { data, offsets, weights: &self.data[first * depth..][..count * depth] };
                dispatch!(isa, s => match count {
                    1 => taps.sum::<_, 1, 8>(s, band.columns.len(), &mut sums),
                    2 => taps.sum::<_, 2, 4>(s, band.columns.len(), &mut sums),
                    _ => taps.sum::<_, TOGETHER, 4>(s, band.columns.len(), &mut sums),
                });
                let pixels = Matrix::strided(&sums, [band.columns.len(), count], [1, pitch]);
                if out_stride == 1 {
                    out.copy_from_slice(&sums[..out.len()]);
                } else {
                    pixels.copy_to(&mut out[first..], out_stride);
                }
                first += count;
            }
        }
    }
}

/// The inputs of a band, by tap along the depth, line, channel, remainder and column.
struct Planes {
    data: Scratch<f32>,
    line_len: usize,
    /// Where each channel's each tap starts, for the band's first pixel.
    offsets: Vec<usize>,
}

impl Planes {
    fn new(window: &Window, input: Matrix, band: &Band) -> Self {
        let ([depth, height, width], channels) = (window.axes, input.columns());
        let pitch = band.columns.len() + (width.kernel - 1) * width.dilation / width.stride;
        let lines = (band.lines.len() - 1) * height.stride + (height.kernel - 1) * height.dilation + 1;
        let (line_len, z) = (channels * width.stride * pitch, band.plane % depth.output);
        let mut data = Scratch::zeroed(depth.kernel * lines * line_len + BLOCK);
        for (tap, line) in depth.taps(z).flat_map(|tap| (0..lines).map(move |line| (tap, line))) {
            let y = (band.lines.start * height.stride + line).wrapping_sub(height.padding);
            for remainder in (0..width.stride).filter(|_| y < height.input) {
                let start = band.columns.start * width.stride + remainder;
                let reach = |edge: usize| edge.saturating_sub(start).div_ceil(width.stride).min(pitch);
                let inside = reach(width.padding)..reach(width.padding + width.input);
                if inside.is_empty() {
                    continue;
                }
                let plane = band.plane / depth.output * depth.input + depth.source(z, tap);
                let pixel =
                    (plane * height.input + y) * width.input + start + inside.start * width.stride - width.padding;
                let step = input.strides()[0];
                let from =
                    Matrix::strided(&input.data()[pixel * step..], [channels, inside.len()], [1, width.stride * step]);
                from.copy_to(
                    &mut data[(tap * lines + line) * line_len + remainder * pitch + inside.start..],
                    width.stride * pitch,
                );
            }
        }
        let offset = |at: usize| {
            let (channel, tap) = (at / window.taps(), at % window.taps());
            let (kernel_line, x) = (tap / width.kernel, tap % width.kernel * width.dilation);
            let line = kernel_line / height.kernel * lines + kernel_line % height.kernel * height.dilation;
            line * line_len + (channel * width.stride + x % width.stride) * pitch + x / width.stride
        };
        Self { data, line_len, offsets: (0..channels * window.taps()).map(offset).collect() }
    }
}

struct Taps<'a> {
    data: &'a [f32],
    offsets: &'a [usize],
    /// A row for each output.
    weights: &'a [f32],
}

impl Taps<'_> {
    /// Writes a row for each output, padded to whole blocks.
    #[inline(always)]
    fn sum<S: Simd, const OUTPUTS: usize, const VECTORS: usize>(&self, s: S, columns: usize, out: &mut [f32]) {
        let (depth, pitch) = (self.offsets.len(), columns.next_multiple_of(BLOCK));
        let reach = self.offsets.iter().max().unwrap_or(&0) + columns.next_multiple_of(VECTORS * S::LANES);
        assert!(reach <= self.data.len() && self.weights.len() == OUTPUTS * depth);
        for x in (0..columns).step_by(VECTORS * S::LANES) {
            let mut sums = [[s.zero(); VECTORS]; OUTPUTS];
            for (tap, offset) in self.offsets.iter().enumerate() {
                let mut weights = [s.zero(); OUTPUTS];
                for output in 0..OUTPUTS {
                    // SAFETY: the weights were checked to have a row for each output.
                    weights[output] = s.splat(unsafe { *self.weights.get_unchecked(output * depth + tap) });
                }
                for vector in 0..VECTORS {
                    // SAFETY: the last block of the farthest tap was checked to lie in the data.
                    let inputs = unsafe { s.load_ptr(self.data.as_ptr().add(offset + x + vector * S::LANES)) };
                    for output in 0..OUTPUTS {
                        sums[output][vector] = inputs.mul_add(weights[output], sums[output][vector]);
                    }
                }
            }
            for output in 0..OUTPUTS {
                for vector in 0..VECTORS {
                    sums[output][vector].store(&mut out[output * pitch + x + vector * S::LANES..]);
                }
            }
        }
    }
}
