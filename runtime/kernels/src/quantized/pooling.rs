//! Maximum and average pooling over any windows.

use super::Images;
use super::affine::Rounding;
use crate::Threads;
use crate::pooling::{Pooling, Span};
use crate::scratch::Scratch;
use crate::simd::dispatch;

/// PyTorch has three averages, which round ties differently. An `offset` of 128 makes the bytes signed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reduction {
    Max,
    /// Of the distances from the zero point.
    Average,
    /// As `Average`, but the zero point, less `offset`, is added before the rounding.
    ShiftedAverage {
        offset: i32,
    },
    /// Of the stored bytes, less `offset`.
    StoredAverage {
        offset: i32,
    },
}

/// The output has one position for each span of each axis, and the input's quantization.
pub fn pool(threads: Threads, x: Images, pooling: &Pooling, reduction: Reduction, out: &mut [u8]) {
    let [depths, rows, columns] = &pooling.spans;
    let line = columns.len() * x.channels;
    assert_eq!(out.len(), x.batch * depths.len() * rows.len() * line);
    if out.is_empty() {
        return;
    }
    let threads = threads.limit(x.data.len().max(out.len()), 1 << 16);
    threads.for_rows(out, line, 1, |first, out| {
        for (index, out) in (first..).zip(out.chunks_exact_mut(line)) {
            let (plane, row) = (index / rows.len(), rows[index % rows.len()]);
            let line = Line { x, image: plane / depths.len(), depth: depths[plane % depths.len()], row, columns };
            match reduction {
                Reduction::Max => dispatch!(_s => line.max(out)),
                _ => dispatch!(_s => line.average(reduction, out)),
            }
        }
    });
}

/// One line of the output. It first reduces whole input lines, which vectorizes for any number of channels.
struct Line<'a> {
    x: Images<'a>,
    image: usize,
    depth: Span,
    row: Span,
    columns: &'a [Span],
}

impl Line<'_> {
    #[inline(always)]
    fn reduce<T: bytemuck::Pod + From<u8>>(
        &self,
        merge: impl Fn(T, T) -> T,
        mut finish: impl FnMut(usize, Span, &[T]),
    ) {
        let ([depth, height, width], channels) = (self.x.sizes, self.x.channels);
        let mut merged = Scratch::<T>::zeroed((width + 1) * channels);
        let (pixel, merged) = merged.split_at_mut(channels);
        for z in self.depth.inputs() {
            for y in self.row.inputs() {
                let line = &self.x.data[((self.image * depth + z) * height + y) * merged.len()..][..merged.len()];
                for (merged, &byte) in merged.iter_mut().zip(line) {
                    *merged = merge(*merged, byte.into());
                }
            }
        }
        for (index, &window) in self.columns.iter().enumerate() {
            pixel.fill(T::zeroed());
            for x in window.inputs() {
                for (pixel, &value) in pixel.iter_mut().zip(&merged[x * channels..][..channels]) {
                    *pixel = merge(*pixel, value);
                }
            }
            finish(index * channels, window, pixel);
        }
    }

    #[inline(always)]
    fn max(&self, out: &mut [u8]) {
        self.reduce(u8::max, |at, _, pixel| out[at..][..pixel.len()].copy_from_slice(pixel));
    }

    #[inline(always)]
    fn average(&self, reduction: Reduction, out: &mut [u8]) {
        self.reduce(
            i32::wrapping_add,
            #[inline(always)]
            |at, column, sums| {
                let [a, b, c] = [self.depth.divisor as f32, self.row.divisor as f32, column.divisor as f32];
                let (zero, factor) = match reduction {
                    Reduction::StoredAverage { offset } => (offset, 1.0 / a / b / c),

                    _ => (self.x.affine.zero_point, (a * b * c).recip()),
                };
                let offset = zero.wrapping_mul((self.depth.count * self.row.count * column.count) as i32);
                let shift = if let Reduction::ShiftedAverage { offset } = reduction { zero - offset } else { 0 };
                let rounding = Rounding::new(zero - shift, false);
                for (out, &sum) in out[at..].iter_mut().zip(sums) {
                    *out = rounding.apply(sum.wrapping_sub(offset) as f32 * factor + shift as f32);
                }
            },
        );
    }
}
