//! How a kernel slides over a batch of channels-last images, for convolution and pooling.

use std::ops::Range;

/// One spatial axis. Tap `t` of output `o` reads input `o * stride + t * dilation - padding`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    pub input: usize,
    pub output: usize,
    pub kernel: usize,
    pub stride: usize,
    pub dilation: usize,
    pub padding: usize,
}

impl Axis {
    /// Stands in for an axis that the image does not have.
    pub const UNIT: Self = Self { input: 1, output: 1, kernel: 1, stride: 1, dilation: 1, padding: 0 };

    /// The taps of an output that fall inside the input.
    #[inline]
    pub fn taps(&self, output: usize) -> Range<usize> {
        let start = output * self.stride;
        let (before, room) = (self.padding.saturating_sub(start), (self.input + self.padding).saturating_sub(start));
        let (first, end) = if self.dilation == 1 {
            (before, room)
        } else {
            (before.div_ceil(self.dilation), room.div_ceil(self.dilation))
        };
        first.min(self.kernel)..end.min(self.kernel)
    }

    /// The input that one of [`Self::taps`] reads.
    #[inline]
    pub fn source(&self, output: usize, tap: usize) -> usize {
        output * self.stride + tap * self.dilation - self.padding
    }

    /// The outputs whose taps all fall inside the input.
    pub fn interior(&self) -> Range<usize> {
        let last_start = (self.input + self.padding).checked_sub((self.kernel - 1) * self.dilation + 1);
        self.padding.div_ceil(self.stride)..last_start.map_or(0, |start| start / self.stride + 1).min(self.output)
    }

    fn is_identity(&self) -> bool {
        self.kernel == 1 && self.stride == 1 && self.padding == 0 && self.input == self.output
    }
}

/// Depth, height and width. Pixels are numbered by image and then by these axes; a line is one run along the width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub batch: usize,
    pub axes: [Axis; 3],
}

impl Window {
    /// From the last one to three axes.
    pub fn new(batch: usize, axes: &[Axis]) -> Self {
        let mut all = [Axis::UNIT; 3];
        all[3 - axes.len()..].copy_from_slice(axes);
        Self { batch, axes: all }
    }

    pub fn input_pixels(&self) -> usize {
        self.axes.iter().fold(self.batch, |pixels, axis| pixels * axis.input)
    }

    pub fn output_pixels(&self) -> usize {
        self.axes.iter().fold(self.batch, |pixels, axis| pixels * axis.output)
    }

    pub fn taps(&self) -> usize {
        self.axes.iter().map(|axis| axis.kernel).product()
    }

    /// Whether each output pixel reads just the input pixel of the same number.
    pub fn is_pointwise(&self) -> bool {
        self.axes.iter().all(Axis::is_identity)
    }

    /// Calls `visit(kernel_line, input_line)` for each line of the kernel that falls inside the input.
    #[inline(always)]
    pub fn for_source_lines(&self, output_line: usize, mut visit: impl FnMut(usize, usize)) {
        let [depth, height, _] = &self.axes;
        let (plane, y) = (output_line / height.output, output_line % height.output);
        let (image, z) = (plane / depth.output, plane % depth.output);
        for i in depth.taps(z) {
            let first_line = (image * depth.input + depth.source(z, i)) * height.input;
            for j in height.taps(y) {
                visit(i * height.kernel + j, first_line + height.source(y, j));
            }
        }
    }
}
