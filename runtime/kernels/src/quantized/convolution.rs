//! Convolutions of every kind, and linear layers, with exact 32-bit sums.
#![allow(unsafe_code)]

use super::frame::{Frame, Walk};
use super::lanes::LaneSet;
use super::requantize::{Output, Sink};
use super::{Images, depthwise, gemm, tile};
use crate::Threads;
use crate::simd::Isa;

/// The fewest multiplications that are worth a thread.
const GRAIN: usize = 1 << 18;
/// The most input and output bytes of one task, so that they stay in the second-level cache beside the weights.
const TASK_BYTES: usize = 192 << 10;

/// One spatial axis. All but the padding are positive, and all are below 2^31.
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    pub kernel: usize,
    pub stride: usize,
    pub dilation: usize,
    pub padding: usize,
}

impl Axis {
    /// An axis that the convolution does not have.
    pub const UNIT: Self = Self { kernel: 1, stride: 1, dilation: 1, padding: 0 };

    /// The walks that together make this axis, each with the kernel positions of its taps.
    ///
    /// A transposed convolution is an ordinary one for each remainder of the output position by the stride, with the
    /// taps that reach that remainder in reverse.
    fn phases(self, transposed: bool) -> Vec<(Walk, Vec<usize>)> {
        let Self { kernel, stride, dilation, padding } = self;
        if !transposed {
            let walk =
                Walk { taps: kernel, start: -padding.cast_signed(), stride, dilation, first_output: 0, output_step: 1 };
            return vec![(walk, (0..kernel).collect())];
        }
        let period = (1..kernel).find(|period| (period * dilation).is_multiple_of(stride)).unwrap_or(kernel);
        let phase = |first: usize| {
            let taps: Vec<usize> = (first..kernel).step_by(period).rev().collect();
            let shift = (taps[0] * dilation).cast_signed() - padding.cast_signed();
            let walk = Walk {
                taps: taps.len(),
                start: -shift.div_euclid(stride.cast_signed()),
                stride: 1,
                dilation: (period * dilation / stride).max(1),
                first_output: shift.rem_euclid(stride.cast_signed()).cast_unsigned(),
                output_step: stride,
            };
            (walk, taps)
        };
        (0..period).map(phase).collect()
    }
}

/// `groups` divides both counts of channels, which are positive.
#[derive(Clone, Copy, Debug)]
pub struct Geometry {
    pub inputs: usize,
    pub outputs: usize,
    pub groups: usize,
    pub axes: [Axis; 3],
    pub transposed: bool,
}

impl Geometry {
    pub(super) fn group_channels(&self) -> (usize, usize) {
        (self.inputs / self.groups, self.outputs / self.groups)
    }

    fn kernel_len(&self) -> usize {
        self.axes.iter().map(|axis| axis.kernel).product()
    }
}

/// Contiguous weights in PyTorch's order, and one of the rest for each output channel.
#[derive(Clone, Copy)]
pub struct Filters<'a> {
    pub weights: &'a [i8],
    pub scales: &'a [f32],
    pub zero_points: &'a [i8],
    pub bias: &'a [f32],
}

/// The weights of one phase, as the kernels pack them.
pub(super) struct Taps<'a> {
    pub geometry: Geometry,
    pub filters: Filters<'a>,
    pub walks: [Walk; 3],
    /// Each tap's position in the flattened kernel.
    positions: Vec<usize>,
}

impl Taps<'_> {
    pub fn count(&self) -> usize {
        self.positions.len()
    }

    /// One weight for each input channel of the output's group.
    pub fn weights(&self, output: usize, tap: usize) -> impl Iterator<Item = i8> {
        let ((inputs, outputs), kernel) = (self.geometry.group_channels(), self.geometry.kernel_len());
        let (first, step) = if self.geometry.transposed {
            (output / outputs * inputs * outputs + output % outputs, outputs)
        } else {
            (output * inputs, 1)
        };
        let weights = &self.filters.weights[first * kernel + self.positions[tap]..];
        (0..inputs).map(move |input| weights[input * step * kernel])
    }

    /// The sum of an output's weights less their zero point, its scale and its bias.
    pub fn channel(&self, output: usize) -> (i32, f32, f32) {
        let zero_point = i32::from(self.filters.zero_points[output]);
        let weights = (0..self.count()).flat_map(|tap| self.weights(output, tap));
        let sum = weights.fold(0i32, |sum, weight| sum.wrapping_add(i32::from(weight) - zero_point));
        (sum, self.filters.scales[output], self.filters.bias[output])
    }
}

enum Kernel {
    Gemm(gemm::PackedBytes),
    Depthwise(depthwise::PackedDepthwise),
}

/// Weights that are packed for this CPU. A linear layer is a convolution of unit axes.
pub struct Convolution {
    geometry: Geometry,
    phases: Vec<([Walk; 3], Kernel)>,
}

impl Convolution {
    pub fn new(geometry: Geometry, filters: Filters) -> Self {
        Self::for_isa(Isa::best(), geometry, filters)
    }

    pub(super) fn for_isa(isa: Isa, geometry: Geometry, filters: Filters) -> Self {
        let set = LaneSet::from(isa);
        let pack = |taps: Taps| {
            let kernel = if geometry.groups > 1 && geometry.group_channels() == (1, 1) {
                Kernel::Depthwise(depthwise::PackedDepthwise::new(set, &taps))
            } else {
                Kernel::Gemm(gemm::PackedBytes::new(set, &taps))
            };
            (taps.walks, kernel)
        };
        let [depths, rows, columns] = geometry.axes.map(|axis| axis.phases(geometry.transposed));
        let mut phases = Vec::new();
        let covers = |(phases, axis): (&Vec<_>, Axis)| !geometry.transposed || phases.len() == axis.stride;
        if ![&depths, &rows, &columns].into_iter().zip(geometry.axes).all(covers) {
            // Some outputs have no tap, so a first pass writes the bias everywhere.
            let (geometry, walk) = (Geometry { axes: [Axis::UNIT; 3], ..geometry }, Axis::UNIT.phases(false)[0].0);
            let zeros = vec![0; geometry.group_channels().0 * geometry.outputs];
            let filters = Filters { weights: &zeros, zero_points: &zeros, ..filters };
            phases.push(pack(Taps { geometry, filters, walks: [walk; 3], positions: vec![0] }));
        }
        let [_, height, width] = geometry.axes.map(|axis| axis.kernel);
        for (depth, planes) in &depths {
            for (row, lines) in &rows {
                for (column, points) in &columns {
                    let lines = planes.iter().flat_map(|z| lines.iter().map(move |y| z * height + y));
                    let positions = lines.flat_map(|line| points.iter().map(move |x| line * width + x)).collect();
                    phases.push(pack(Taps { geometry, filters, walks: [*depth, *row, *column], positions }));
                }
            }
        }
        Self { geometry, phases }
    }

    pub fn geometry(&self) -> &Geometry {
        &self.geometry
    }

    /// `sizes` are the output's, and the input is padded as far as they need. Only one group can give real output.
    pub fn run(&self, threads: Threads, x: Images, sizes: [usize; 3], output: Output) {
        let (Geometry { inputs, outputs, groups, .. }, sink) = (self.geometry, Sink::new(x.affine, output));
        assert!(x.channels == inputs && (groups == 1 || sink.output.is_some()));
        assert_eq!(sink.len, x.batch * sizes.iter().product::<usize>() * outputs);
        if sink.len == 0 {
            return;
        }
        for (walks, kernel) in &self.phases {
            let overreads = !matches!(kernel, Kernel::Gemm(packed) if !packed.overreads());
            let Some(frame) = Frame::new(x, *walks, (sizes, outputs), overreads) else { continue };
            let (offsets, blocks, weights) = match kernel {
                Kernel::Gemm(packed) => (packed.offsets(&frame), packed.blocks(), packed.len()),
                Kernel::Depthwise(packed) => (packed.offsets(&frame), packed.blocks(), packed.len()),
            };
            let pixels = frame.pixels();
            // Requantizing an output costs about as much as 32 multiplications.
            let threads = threads.limit(pixels.saturating_mul(weights + 32 * outputs), GRAIN);
            // Threads share whichever is smaller, the weights or the input, and split the other.
            let splits_weights = matches!(kernel, Kernel::Gemm(_)) && weights > pixels * (inputs + outputs);
            let block_step = blocks.div_ceil(if splits_weights { threads.count() } else { 1 });
            let column_tasks = blocks.div_ceil(block_step);
            let row_tasks = (pixels * (inputs + outputs / column_tasks)).div_ceil(TASK_BYTES);
            let row_tasks = row_tasks.next_multiple_of(threads.count().div_ceil(column_tasks));
            let pixel_step = pixels.div_ceil(row_tasks).next_multiple_of(tile::ROW_MULTIPLE);
            let (row_tasks, offsets) = (pixels.div_ceil(pixel_step), &*offsets);
            threads.for_each(row_tasks * column_tasks, |task| {
                let (pixel, block) = (task % row_tasks * pixel_step, task / row_tasks * block_step);
                let (band, blocks) =
                    (frame.band(pixel..pixels.min(pixel + pixel_step)), block..blocks.min(block + block_step));
                // SAFETY: each task has its own pixels or its own blocks.
                unsafe {
                    match kernel {
                        Kernel::Gemm(packed) => packed.run(&band, offsets, blocks, &sink),
                        Kernel::Depthwise(packed) => packed.run(&band, offsets, blocks, &sink),
                    }
                }
            });
        }
    }
}
