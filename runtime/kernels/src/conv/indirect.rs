//! Convolution as a product whose left operand is a table of where each output pixel's inputs lie.

use std::ops::Range;

use smallvec::SmallVec;

use crate::gemm::{Left, Matrix, Table};
use crate::scratch::Scratch;
use crate::window::Window;

/// With fewer channels than this, one tap is too short a run for the kernel.
const MIN_RUN: usize = 16;

pub struct Patches<'a> {
    window: &'a Window,
    /// Whether a run is a whole line of the kernel, rather than one tap.
    merged: bool,
    zeros: Scratch<f32>,
    /// Where each run starts, from the first, in a patch that lies inside the image.
    offsets: SmallVec<[usize; 32]>,
}

impl<'a> Patches<'a> {
    pub fn new(window: &'a Window, input: Matrix) -> Self {
        let ([depth, height, width], stride) = (window.axes, input.strides()[0]);
        let merged = input.columns() < MIN_RUN && stride == input.columns() && width.dilation == 1;
        let (runs, run_taps) = if merged { (1, width.kernel) } else { (width.kernel, 1) };
        let mut offsets = SmallVec::new();
        if window.axes.iter().all(|axis| !axis.interior().is_empty()) {
            for (i, j) in (0..depth.kernel).flat_map(|i| (0..height.kernel).map(move |j| (i, j))) {
                let line = i * depth.dilation * height.input + j * height.dilation;
                offsets.extend((0..runs).map(|k| (line * width.input + k * width.dilation) * stride));
            }
        }
        Self { window, merged, zeros: Scratch::zeroed(run_taps * input.columns()), offsets }
    }

    /// Calls `multiply` with the table of these output pixels.
    pub fn with_table(&self, input: Matrix, pixels: Range<usize>, multiply: &dyn Fn(Left)) {
        let ([depth, height, width], zeros) = (self.window.axes, &self.zeros[..]);
        let (data, stride, interior) = (input.data(), input.strides()[0], width.interior());
        let (kernel_lines, runs) = (depth.kernel * height.kernel, if self.merged { 1 } else { width.kernel });
        let lines = pixels.start / width.output..pixels.end.div_ceil(width.output);

        // A merged run that crosses the image's edge is a copy, with zeros for what lies outside.
        let edge_pixels = pixels.len().min(lines.len() * (width.output - interior.len()));
        let mut copies = Scratch::new(if self.merged { edge_pixels * kernel_lines * zeros.len() } else { 0 });
        let mut copies = copies.chunks_exact_mut(zeros.len());
        let mut table = Table::new(pixels.len(), kernel_lines * runs, zeros);

        let mut sources = SmallVec::<[Option<usize>; 16]>::from_elem(None, kernel_lines);
        for line in lines {
            sources.fill(None);
            self.window.for_source_lines(line, |kernel_line, source| sources[kernel_line] = Some(source * width.input));
            let inside = sources[0].filter(|_| !sources.contains(&None));
            let first = line * width.output;
            let mut remaining = pixels.start.saturating_sub(first)..width.output.min(pixels.end - first);
            while let Some(x) = remaining.next() {
                if let Some(source) = inside.filter(|_| interior.contains(&x)) {
                    remaining.start = interior.end.min(remaining.end);
                    let data = &data[(source + width.source(x, 0)) * stride..];
                    table.push_all(data, &self.offsets, remaining.start - x, width.stride * stride);
                    continue;
                }
                let taps = width.taps(x);
                for source in &sources {
                    let Some(source) = source.filter(|_| !taps.is_empty()) else {
                        table.push_all(zeros, &[0], runs, 0);
                        continue;
                    };
                    let run = |tap| &data[(source + width.source(x, tap)) * stride..];
                    if !self.merged {
                        table.push_all(zeros, &[0], taps.start, 0);
                        table.push_all(run(taps.start), &[0], taps.len(), width.dilation * stride);
                        table.push_all(zeros, &[0], runs - taps.end, 0);
                    } else if taps.len() == width.kernel {
                        table.push(run(0));
                    } else if let Some(copy) = copies.next() {
                        copy.fill(0.0);
                        copy[taps.start * stride..taps.end * stride]
                            .copy_from_slice(&run(taps.start)[..taps.len() * stride]);
                        table.push(copy);
                    }
                }
            }
        }
        multiply(Left::Table(&table));
    }
}
