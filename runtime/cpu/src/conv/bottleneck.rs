//! A pointwise expansion, a depthwise convolution and perhaps a pointwise projection, a few lines at a time.
//!
//! The expanded image is several times the size of the others. Here it never exists whole, so it stays in cache.

use std::ops::Range;

use super::depthwise::{Line, Sources};
use super::{Filter, Weights};
use crate::Threads;
use crate::gemm::{Activation, Epilogue, Matrix, gemm};
use crate::scratch::Scratch;
use crate::window::Window;

/// How many pixels a product should have, to fill the kernel's tiles and to pay for reading its weights.
const PIXELS_PER_STEP: usize = 48;
/// Each thread repeats the lines that it shares with its neighbours, so it needs this many of its own.
const MIN_LINES: usize = 7;

/// A convolution whose result only the next one reads.
#[derive(Clone, Copy)]
pub struct Stage<'a> {
    pub filter: &'a Filter,
    pub bias: Option<&'a [f32]>,
    pub activation: Activation,
}

pub struct Bottleneck<'a> {
    pub expand: Option<Stage<'a>>,
    pub depthwise: Stage<'a>,
    /// That of the depthwise convolution.
    pub window: &'a Window,
    pub project: Option<Stage<'a>>,
    /// Added before the projection's activation.
    pub residual: Option<Matrix<'a>>,
}

impl Stage<'_> {
    /// Panics unless the filter is pointwise.
    fn multiply(&self, input: Matrix, out: &mut [f32], residual: Option<Matrix>) {
        let weights = self.filter.pointwise().expect("a bottleneck's outer filters are pointwise");
        let epilogue = Epilogue { bias: self.bias, residual, activation: self.activation, ..Epilogue::default() };
        gemm(Threads::ONE, input, weights, out, weights.columns(), &epilogue);
    }
}

impl Bottleneck<'_> {
    /// Whether this is quicker than one convolution after another. It must hold for [`Self::convolve`].
    pub fn pays(threads: Threads, window: &Window) -> bool {
        let [depth, height, width] = window.axes;
        let flat = depth.input == 1 && depth.output == 1 && depth.kernel == 1;
        flat && height.input > 0
            && width.input > 0
            && width.output > 0
            && window.batch * height.output >= MIN_LINES * threads.count()
    }

    /// Fills the dense `out`. The input's column stride must be 1.
    pub fn convolve(&self, threads: Threads, input: Matrix, out: &mut [f32]) {
        let [_, height, width] = self.window.axes;
        assert!(Self::pays(threads, self.window) && input.strides()[1] == 1);
        let line_len = width.output * self.project.unwrap_or(self.depthwise).filter.outputs;
        let lines = self.window.batch * height.output;
        let tasks = threads.count()
            * if threads == Threads::ONE { 1 } else { (lines / (4 * MIN_LINES * threads.count())).clamp(1, 4) };
        let step = lines.div_ceil(tasks);
        threads.for_chunks(&mut out[..lines * line_len], step * line_len, |task, out| {
            self.convolve_lines(input, task * step, out, line_len)
        });
    }

    /// From the first to the last input line that an output line reads.
    fn source_lines(&self, line: usize) -> Range<usize> {
        let mut lines = 0..0;
        self.window.for_source_lines(line, |_, source| {
            lines = if lines.is_empty() { source } else { lines.start }..source + 1
        });
        lines
    }

    fn convolve_lines(&self, input: Matrix, first: usize, out: &mut [f32], line_len: usize) {
        let ([_, height, width], filter) = (self.window.axes, self.depthwise.filter);
        let Weights::Depthwise(weights) = &filter.weights else { panic!("a bottleneck's middle filter is depthwise") };
        let (channels, lines) = (filter.outputs, out.len() / line_len);
        let (clamp, activation) = self.depthwise.activation.split();
        let step = lines.div_ceil(lines.div_ceil(PIXELS_PER_STEP.div_ceil(width.output)));
        let mut filtered = Scratch::new(if self.project.is_some() { step * width.output * channels } else { 0 });
        let mut ring = self.expand.map(|expand| {
            Ring::new(
                expand,
                input,
                width.input,
                step * height.stride.min(height.input) + ((height.kernel - 1) * height.dilation + 1).min(height.input),
            )
        });

        for (start, out) in (first..).step_by(step).zip(out.chunks_mut(step * line_len)) {
            let lines = start..start + out.len() / line_len;
            let pixels = lines.start * width.output..lines.end * width.output;
            let wanted = lines.clone().map(|line| self.source_lines(line).end).max().unwrap_or(0);
            let target = if self.project.is_some() { &mut filtered[..pixels.len() * channels] } else { &mut *out };
            for (line, out) in lines.zip(target.chunks_exact_mut(width.output * channels)) {
                if let Some(ring) = &mut ring {
                    ring.fill(self.source_lines(line), wanted);
                }
                let mut sources = Sources::new();
                self.window.for_source_lines(line, |kernel_line, source| {
                    let unexpanded = || input.row_range(source * width.input..(source + 1) * width.input).data();
                    sources.push((kernel_line, ring.as_ref().map_or_else(unexpanded, |ring| ring.line(source))));
                });
                let source_stride = if ring.is_some() { channels } else { input.strides()[0] };
                let bias = self.depthwise.bias;
                weights.convolve_line(
                    filter.isa,
                    Line { axis: &width, sources: &sources, source_stride, out, out_stride: channels, bias, clamp },
                );
                activation.apply(out);
            }
            if let Some(project) = self.project {
                let filtered = Matrix::new(&filtered, pixels.len(), channels, channels);
                project.multiply(filtered, out, self.residual.map(|residual| residual.row_range(pixels)));
            }
        }
    }
}

/// The latest lines of the expanded image.
struct Ring<'a> {
    expand: Stage<'a>,
    input: Matrix<'a>,
    width: usize,
    capacity: usize,
    lines: Scratch<f32>,
    held: Range<usize>,
}

impl<'a> Ring<'a> {
    fn new(expand: Stage<'a>, input: Matrix<'a>, width: usize, capacity: usize) -> Self {
        Self {
            expand,
            input,
            width,
            capacity,
            lines: Scratch::new(capacity * width * expand.filter.outputs),
            held: 0..0,
        }
    }

    /// Makes sure that it holds the `needed` lines. While at it, it expands those below `wanted` that fit.
    fn fill(&mut self, needed: Range<usize>, wanted: usize) {
        if needed.is_empty() {
            return;
        }
        if !self.held.contains(&needed.start) {
            self.held = needed.start..needed.start;
        }
        let end = if needed.end <= self.held.end { 0 } else { wanted.min(needed.start + self.capacity) };
        while self.held.end < end {
            let (first, slot) = (self.held.end, self.held.end % self.capacity);
            let count = (end - first).min(self.capacity - slot);
            let input = self.input.row_range(first * self.width..(first + count) * self.width);
            self.expand.multiply(input, &mut self.lines[slot * self.width * self.expand.filter.outputs..], None);
            self.held = self.held.start.max((first + count).saturating_sub(self.capacity))..first + count;
        }
    }

    fn line(&self, line: usize) -> &[f32] {
        &self.lines[line % self.capacity * self.width * self.expand.filter.outputs..]
    }
}
