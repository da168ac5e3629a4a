//! A convolution's input as its kernels read it: padded, so that a tap is at the same offset from every output's place.

use std::ops::Range;

use super::Images;
use super::lanes::MAX_BLOCK;
use crate::scratch::Scratch;

/// How a convolution moves along one axis. Its output `i` reads input `start + i * stride + tap * dilation`, and is
/// written at `first_output + i * output_step`.
#[derive(Clone, Copy, Debug)]
pub struct Walk {
    pub taps: usize,
    pub start: isize,
    pub stride: usize,
    pub dilation: usize,
    pub first_output: usize,
    pub output_step: usize,
}

/// One axis of a frame.
#[derive(Clone, Copy)]
struct Side {
    walk: Walk,
    outputs: usize,
    extent: usize,
    /// Whether each output has its own copy of its taps. That is shorter if strides or dilations leave gaps.
    unfolded: bool,
}

impl Side {
    fn new(walk: Walk, outputs: usize) -> Self {
        let span = (outputs - 1).saturating_mul(walk.stride).saturating_add((walk.taps - 1) * walk.dilation + 1);
        let copies = outputs * walk.taps;
        Self { walk, outputs, extent: span.min(copies), unfolded: copies < span }
    }

    /// The distances between outputs and between taps.
    fn steps(&self) -> (usize, usize) {
        if self.unfolded { (self.walk.taps, 1) } else { (self.walk.stride, self.walk.dilation) }
    }

    /// The input position of a position in the frame. One before the input wraps to a huge number.
    fn source(&self, at: usize) -> usize {
        let Walk { taps, start, stride, dilation, .. } = self.walk;
        let offset = if self.unfolded { at / taps * stride + at % taps * dilation } else { at };
        offset.wrapping_add_signed(start)
    }
}

/// Where one output pixel's first tap is in the data of its [`Band`], and where its first channel is in the output.
pub type Place = [usize; 2];

pub struct Frame<'a> {
    x: Images<'a>,
    sides: [Side; 3],
    /// Whether the input serves as it is.
    borrowed: bool,
    output_sizes: [usize; 3],
    output_channels: usize,
}

/// The part of a frame that a range of output pixels reads.
pub struct Band<'a> {
    input: &'a [u8],
    copy: Option<Scratch<u8>>,
    pub places: Scratch<Place>,
}

impl Band<'_> {
    pub fn data(&self) -> &[u8] {
        self.copy.as_deref().unwrap_or(self.input)
    }
}

impl<'a> Frame<'a> {
    /// None if the walks reach no output. A kernel that `overreads` may go [`MAX_BLOCK`] bytes past its last tap.
    pub fn new(x: Images<'a>, walks: [Walk; 3], output: ([usize; 3], usize), overreads: bool) -> Option<Self> {
        let (output_sizes, output_channels) = output;
        let count =
            |axis: usize| output_sizes[axis].saturating_sub(walks[axis].first_output).div_ceil(walks[axis].output_step);
        let counts = [0, 1, 2].map(count);
        if counts.contains(&0) {
            return None;
        }
        let mut sides = [0, 1, 2].map(|axis| Side::new(walks[axis], counts[axis]));
        let inside = |(side, size): (&Side, usize)| side.walk.start == 0 && side.source(side.extent - 1) < size;
        let borrowed = !overreads && sides.iter().zip(x.sizes).all(inside);
        if borrowed {
            sides.iter_mut().zip(x.sizes).for_each(|(side, size)| (side.extent, side.unfolded) = (size, false));
        }
        Some(Self { x, sides, borrowed, output_sizes, output_channels })
    }

    pub fn pixels(&self) -> usize {
        self.x.batch * self.sides.iter().map(|side| side.outputs).product::<usize>()
    }

    /// Each tap's offset in bytes from the first, with the last axis innermost.
    pub fn taps(&self) -> impl Iterator<Item = usize> {
        let [depth, height, width] = self.sides;
        let along = |side: Side| (0..side.walk.taps).map(move |tap| tap * side.steps().1);
        let lines = along(depth).flat_map(move |z| along(height).map(move |y| z * height.extent + y));
        let channels = self.x.channels;
        lines.flat_map(move |line| along(width).map(move |x| (line * width.extent + x) * channels))
    }

    /// `pixels` must not be empty.
    pub fn band(&self, pixels: Range<usize>) -> Band<'a> {
        let mut places = Scratch::new(pixels.len());
        self.locate(pixels.start, &mut places);
        let copy = (!self.borrowed).then(|| {
            let (first, channels) = (places[0][0], self.x.channels);
            let reach =
                self.sides.iter().fold(0, |reach, side| reach * side.extent + (side.walk.taps - 1) * side.steps().1);
            let len = places[places.len() - 1][0] - first + (reach + 1) * channels;
            places.iter_mut().for_each(|place| place[0] -= first);
            let mut copy = Scratch::new(len + MAX_BLOCK);
            self.fill(first / channels, &mut copy[..len]);
            copy
        });
        Band { input: self.x.data, copy, places }
    }

    fn locate(&self, first: usize, mut places: &mut [Place]) {
        let [depth, height, width] = self.sides;
        let (mut line, mut column) = (first / width.outputs, first % width.outputs);
        let steps = [width.steps().0 * self.x.channels, width.walk.output_step * self.output_channels];
        while !places.is_empty() {
            let plane = line / height.outputs;
            let (mut input, mut output) = (plane / depth.outputs, plane / depth.outputs);
            for (axis, index) in [plane % depth.outputs, line % height.outputs, column].into_iter().enumerate() {
                let side = &self.sides[axis];
                input = input * side.extent + index * side.steps().0;
                output = output * self.output_sizes[axis] + side.walk.first_output + index * side.walk.output_step;
            }
            let (mut input, mut output) = (input * self.x.channels, output * self.output_channels);
            let (run, rest) = places.split_at_mut(places.len().min(width.outputs - column));
            for place in run {
                *place = [input, output];
                (input, output) = (input.wrapping_add(steps[0]), output.wrapping_add(steps[1]));
            }
            (line, column, places) = (line + 1, 0, rest);
        }
    }

    /// Writes the frame from its pixel `first` on.
    fn fill(&self, first: usize, mut out: &mut [u8]) {
        let ([depth, height, width], [planes, rows, columns]) = (self.sides, self.x.sizes);
        let (mut line, mut column) = (first / width.extent, first % width.extent);
        let line_len = columns * self.x.channels;
        while !out.is_empty() {
            let (run, rest) = out.split_at_mut(out.len().min((width.extent - column) * self.x.channels));
            let plane = line / height.extent;
            let (z, y) = (depth.source(plane % depth.extent), height.source(line % height.extent));
            if z < planes && y < rows {
                let start = ((plane / depth.extent * planes + z) * rows + y) * line_len;
                self.fill_line(&self.x.data[start..][..line_len], column, run);
            } else {
                run.fill(self.x.zero());
            }
            (line, column, out) = (line + 1, 0, rest);
        }
    }

    fn fill_line(&self, line: &[u8], first: usize, out: &mut [u8]) {
        let (width, channels) = (self.sides[2], self.x.channels);
        let copy_from = |column: usize, out: &mut [u8]| {
            let padding = column.cast_signed().min(0).unsigned_abs().saturating_mul(channels).min(out.len());
            let skipped = column.cast_signed().max(0).unsigned_abs().saturating_mul(channels).min(line.len());
            let len = (out.len() - padding).min(line.len() - skipped);
            out[..padding].fill(self.x.zero());
            out[padding..][..len].copy_from_slice(&line[skipped..][..len]);
            out[padding + len..].fill(self.x.zero());
        };
        if width.unfolded {
            (first..).zip(out.chunks_exact_mut(channels)).for_each(|(at, out)| copy_from(width.source(at), out));
        } else {
            copy_from(width.source(first), out);
        }
    }
}
