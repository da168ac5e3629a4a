//! Convolution in groups that are one vector wide, as a ResNeXt's first layers are.
//!
//! A product for each group would read a sliver of every pixel on each pass. Here a few pixels go through all the groups.
// Indices that the compiler unrolls are what keeps the sums in registers.
#![allow(clippy::needless_range_loop)]

use smallvec::SmallVec;

use crate::Threads;
use crate::gemm::{Epilogue, Matrix, PackedMatrix, extent};
use crate::scratch::Scratch;
use crate::simd::{Floats, Isa, Simd, dispatch};
use crate::window::Window;

/// The pixels whose sums are in registers together.
const PIXELS: usize = 8;
const PRODUCTS_PER_THREAD: usize = 1 << 17;

pub struct NarrowGroups<'a> {
    isa: Isa,
    window: &'a Window,
    groups: &'a [PackedMatrix],
}

impl<'a> NarrowGroups<'a> {
    /// None unless each group has one vector of inputs and one of outputs.
    pub fn new(isa: Isa, window: &'a Window, groups: &'a [PackedMatrix]) -> Option<Self> {
        let is_narrow = [groups[0].depth(), groups[0].columns()] == [window.taps() * isa.lanes(), isa.lanes()];
        (groups.len() > 1 && is_narrow).then_some(Self { isa, window, groups })
    }

    pub fn convolve(&self, threads: Threads, input: Matrix, out: &mut [f32], out_stride: usize, epilogue: &Epilogue) {
        let (pixels, channels) = (self.window.output_pixels(), input.columns());
        epilogue.check(pixels, channels);
        let (zeros, out) = (Scratch::<f32>::zeroed(channels), &mut out[..extent([pixels, channels], [out_stride, 1])]);
        let weights: Vec<&[f32]> = self.groups.iter().map(|group| group.panels().panel(0).data()).collect();
        let grain = PRODUCTS_PER_THREAD / (PIXELS * channels * self.groups[0].depth());
        threads.for_rows(out, PIXELS * out_stride, grain, |first_tile, out| {
            let mut sources = SmallVec::<[_; 9]>::from_elem([&zeros[..]; PIXELS], self.window.taps());
            for (first, out) in (first_tile * PIXELS..).step_by(PIXELS).zip(out.chunks_mut(PIXELS * out_stride)) {
                let count = out.len().div_ceil(out_stride);
                sources.fill([&zeros[..]; PIXELS]);
                (0..count).for_each(|lane| {
                    self.find_sources(first + lane, |tap, pixel| sources[tap][lane] = input.row(pixel))
                });
                dispatch!(self.isa, s => multiply(s, &sources, &weights, out, out_stride));
                epilogue.apply(self.isa, first, [count, channels], out, out_stride);
            }
        });
    }

    /// Calls `found(tap, input_pixel)` for each tap of an output pixel that falls inside the input.
    fn find_sources(&self, pixel: usize, mut found: impl FnMut(usize, usize)) {
        let width = self.window.axes[2];
        let (line, x) = (pixel / width.output, pixel % width.output);
        self.window.for_source_lines(line, |kernel_line, source| {
            width
                .taps(x)
                .for_each(|tap| found(kernel_line * width.kernel + tap, source * width.input + width.source(x, tap)));
        });
    }
}

#[inline(always)]
fn multiply<S: Simd>(s: S, sources: &[[&[f32]; PIXELS]], groups: &[&[f32]], out: &mut [f32], out_stride: usize) {
    for (first, weights) in (0..).step_by(S::LANES).zip(groups) {
        let mut sums = [s.zero(); PIXELS];
        for (pixels, weights) in sources.iter().zip(weights.chunks_exact(S::LANES * S::LANES)) {
            let mut inputs = *pixels;
            for pixel in 0..PIXELS {
                inputs[pixel] = &pixels[pixel][first..first + S::LANES];
            }
            for channel in 0..S::LANES {
                let weight = s.load(&weights[channel * S::LANES..]);
                for pixel in 0..PIXELS {
                    sums[pixel] = s.splat(inputs[pixel][channel]).mul_add(weight, sums[pixel]);
                }
            }
        }
        for pixel in 0..PIXELS {
            if let Some(to) = out.get_mut(pixel * out_stride + first..).filter(|to| !to.is_empty()) {
                sums[pixel].store(to);
            }
        }
    }
}
