//! An expansion, a depthwise convolution and a pointwise projection, a few lines at a time.
//!
//! The expanded image is several times the size of the others. Here it never exists whole, so it stays in cache.
#![allow(unsafe_code)]

use std::ops::Range;

use super::depthwise::{Line, Sources};
use super::indirect::Patches;
use super::split::{Piece, Split};
use super::{Filter, Weights};
use crate::Threads;
use crate::gemm::{Activation, Epilogue, Grid, Matrix, Output, add_to, gemm, panel_width};
use crate::pool::Disjoint;
use crate::pooling::add_rows;
use crate::scratch::Scratch;
use crate::window::Window;

/// How many pixels a product should have, to fill the kernel's tiles and to pay for reading its weights.
const PIXELS_PER_STEP: usize = 144;

/// A convolution whose result only the next one reads.
#[derive(Clone, Copy)]
pub struct Stage<'a> {
    pub filter: &'a Filter,
    pub bias: Option<&'a [f32]>,
    pub activation: Activation,
}

/// Its methods panic unless the sizes agree, the images are flat and have pixels, and the input's column stride is 1.
pub struct Bottleneck<'a> {
    pub input: Matrix<'a>,
    /// It has one group, and this window.
    pub expand: Option<(Stage<'a>, &'a Window)>,
    pub depthwise: Stage<'a>,
    /// That of the depthwise convolution.
    pub window: &'a Window,
}

/// Takes some output pixels, some channels, and those channels of those pixels, densely.
type Consumer<'a> = &'a mut dyn FnMut(Range<usize>, Range<usize>, &[f32]);

impl Bottleneck<'_> {
    /// Fills the dense `out` with a pointwise convolution of the result.
    pub fn project(&self, threads: Threads, filter: &Filter, out: &mut [f32], epilogue: &Epilogue) {
        assert!(epilogue.finish.is_none() && !epilogue.accumulate);
        let (weights, outputs, width) = (filter.pointwise(), filter.outputs, self.window.axes[2].output);
        self.split(threads).sum(filter.isa, out, outputs, epilogue, &|piece, out, epilogue| {
            self.filter(&piece, &mut |pixels, channels, values| {
                let own = if channels.end == piece.channels.end {
                    epilogue.for_rows(pixels.clone())
                } else {
                    Epilogue::default()
                };
                let own = Epilogue { accumulate: channels.start > piece.channels.start, ..own };
                let values = Matrix::new(values, pixels.len(), channels.len(), channels.len());
                let out = &mut out[(pixels.start - piece.lines.start * width) * outputs..];
                gemm(Threads::ONE, values, weights.row_range(channels), out, outputs, &own);
            });
        });
    }

    /// Fills the dense `out` with the result, and `means`, if there are any, with each image's average pixel.
    pub fn convolve(&self, threads: Threads, out: &mut [f32], means: &mut [f32]) {
        let (split, filter, area) =
            (self.split(threads), self.depthwise.filter, self.window.output_pixels() / self.window.batch);
        let (stride, mut sums) = (filter.outputs, Scratch::zeroed(split.bands() * means.len()));
        assert!(means.is_empty() || means.len() == self.window.batch * stride);
        let (out, band_sums) = (Disjoint::new(out), Disjoint::new(&mut sums));
        split.for_each(|piece| {
            self.filter(&piece, &mut |pixels, channels, values| {
                let own = |row: usize| row * stride + channels.start..row * stride + channels.end;
                let rows = Matrix::new(values, pixels.len(), channels.len(), channels.len());
                for (row, pixel) in pixels.clone().enumerate() {
                    // SAFETY: these channels of this pixel belong to this piece alone.
                    unsafe { out.slice(own(pixel)) }.copy_from_slice(rows.row(row));
                }
                for image in (pixels.start / area..pixels.end.div_ceil(area)).filter(|_| !means.is_empty()) {
                    let part =
                        (image * area).saturating_sub(pixels.start)..pixels.end.min((image + 1) * area) - pixels.start;
                    // SAFETY: so do these channels of this band's sums.
                    add_rows(filter.isa, rows.row_range(part), unsafe {
                        band_sums.slice(own(piece.band * self.window.batch + image))
                    });
                }
            });
        });
        means.fill(0.0);
        sums.chunks_exact(means.len().max(1)).for_each(|sums| add_to(filter.isa, means, sums));
        means.iter_mut().for_each(|sum| *sum /= area as f32);
    }

    fn split(&self, threads: Threads) -> Split {
        let [depth, height, width] = self.window.axes;
        assert!(depth == crate::window::Axis::UNIT && self.input.strides()[1] == 1 && self.window.input_pixels() > 0);
        Split::new(threads, [self.window.batch * height.output, width.output, self.depthwise.filter.outputs])
    }

    /// Hands the consumer all of a piece, by rising channels.
    fn filter(&self, piece: &Piece, consume: Consumer) {
        let (lines, Range { start, end }) = (piece.lines.len(), piece.channels.clone());
        let step = lines.div_ceil(lines.div_ceil(PIXELS_PER_STEP.div_ceil(self.window.axes[2].output)));
        // The expansion's weights can be cut inside a panel only if the part ends with that panel.
        let cut = start.next_multiple_of(panel_width(self.depthwise.filter.isa)).min(end);
        for channels in [start..cut, cut..end].into_iter().filter(|channels| !channels.is_empty()) {
            self.filter_channels(piece.lines.clone(), step, channels, consume);
        }
    }

    fn filter_channels(&self, lines: Range<usize>, step: usize, channels: Range<usize>, consume: Consumer) {
        let ([_, height, width], Stage { filter, bias, activation }) = (self.window.axes, self.depthwise);
        let Weights::Depthwise(weights) = &filter.weights else { panic!("a bottleneck's middle filter is depthwise") };
        let ((clamp, activation), bias) = (activation.split(), bias.map(|bias| &bias[channels.clone()]));
        let (line_len, span) = (width.output * channels.len(), (height.kernel - 1) * height.dilation + 1);
        let capacity = (step - 1) * height.stride.min(height.input) + span.min(height.input);
        let mut filtered = Scratch::new(step * line_len);
        let mut ring = self.expand.map(|expand| Ring::new(expand, self.input, width.input, channels.clone(), capacity));
        let unexpanded = if ring.is_none() { self.input.column_range(channels.clone()) } else { self.input };
        let source_stride = if ring.is_none() { unexpanded.strides()[0] } else { channels.len() };
        // The taps of a line that fall inside the input, and the input lines from the first of them to the last.
        let reads = |line: usize| {
            let (image, y) = (line / height.output, line % height.output);
            let taps = height.taps(y);
            let source = |tap| image * height.input + height.source(y, tap);
            (if taps.is_empty() { 0..0 } else { source(taps.start)..source(taps.end - 1) + 1 }, taps)
        };

        for start in lines.clone().step_by(step) {
            let end = lines.end.min(start + step);
            let (wanted, filtered) = (reads(end - 1).0.end, &mut filtered[..(end - start) * line_len]);
            for (line, out) in (start..).zip(filtered.chunks_exact_mut(line_len)) {
                let (needed, taps) = reads(line);
                if let Some(ring) = ring.as_mut().filter(|_| !needed.is_empty()) {
                    ring.fill(needed.clone(), wanted);
                }
                let source = |line: usize| match &ring {
                    Some(ring) => ring.line(line),
                    None => unexpanded.row_range(line * width.input..(line + 1) * width.input).data(),
                };
                let mut sources = Sources::new();
                taps.clone()
                    .for_each(|tap| sources.push((tap, source(needed.start + (tap - taps.start) * height.dilation))));
                let (sources, out_stride, channels) = (&sources, channels.len(), channels.clone());
                weights.convolve_line(
                    filter.isa,
                    Line { axis: &width, channels, sources, source_stride, out, out_stride, bias, clamp },
                );
                activation.apply(out);
            }
            consume(start * width.output..end * width.output, channels.clone(), filtered);
        }
    }
}

/// The latest lines of some channels of the expanded image.
struct Ring<'a> {
    expand: Stage<'a>,
    /// None if the expansion is pointwise.
    patches: Option<Patches<'a>>,
    input: Matrix<'a>,
    width: usize,
    channels: Range<usize>,
    capacity: usize,
    lines: Scratch<f32>,
    held: Range<usize>,
}

impl<'a> Ring<'a> {
    fn new(
        (expand, window): (Stage<'a>, &'a Window),
        input: Matrix<'a>,
        width: usize,
        channels: Range<usize>,
        capacity: usize,
    ) -> Self {
        Self {
            expand,
            patches: (!window.is_pointwise()).then(|| Patches::new(window, input)),
            input,
            width,
            capacity,
            lines: Scratch::new(capacity * width * channels.len()),
            channels,
            held: 0..0,
        }
    }

    /// Makes sure that it holds the `needed` lines. While at it, it expands those below `wanted` that fit.
    fn fill(&mut self, needed: Range<usize>, wanted: usize) {
        if !self.held.contains(&needed.start) {
            self.held = needed.start..needed.start;
        }
        let end = if needed.end <= self.held.end { 0 } else { wanted.clamp(needed.end, needed.start + self.capacity) };
        while self.held.end < end {
            let (first, slot, Stage { filter, bias, activation }) =
                (self.held.end, self.held.end % self.capacity, self.expand);
            let (count, stride) = ((end - first).min(self.capacity - slot), self.channels.len());
            let epilogue =
                Epilogue { bias: bias.map(|bias| &bias[self.channels.clone()]), activation, ..Epilogue::default() };
            let (input, pixels) = (self.input, first * self.width..(first + count) * self.width);
            let (weights, out) =
                (filter.ungrouped().column_range(self.channels.clone()), &mut self.lines[slot * self.width * stride..]);
            if let Some(patches) = &self.patches {
                let grid = Grid::new(filter.isa, Threads::ONE, [pixels.len(), weights.depth(), stride], 1, true);
                let output = Output::new(out, stride, pixels.len(), stride, &epilogue);
                output.multiply(filter.isa, &grid, &|_| weights.into(), &|_, rows, multiply| {
                    patches.with_table(input, pixels.start + rows.start..pixels.start + rows.end, multiply);
                });
            } else {
                gemm(Threads::ONE, input.row_range(pixels), weights, out, stride, &epilogue);
            }
            self.held = self.held.start.max((first + count).saturating_sub(self.capacity))..first + count;
        }
    }

    fn line(&self, line: usize) -> &[f32] {
        &self.lines[line % self.capacity * self.width * self.channels.len()..]
    }
}
