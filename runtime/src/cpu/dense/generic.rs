//! Products and convolution for float64, complex numbers and integers.

use num_complex::Complex64;
use unjit_kernels::Threads;
use unjit_kernels::scratch::Scratch;
use unjit_kernels::window::Axis;
use unjit_linalg::product::{self, Strided};

use super::matrix_offset;
use super::small::Summand;
use crate::backend::ConvShape;
use crate::{Buffer, Result, Tensor, channels_last_strides};

const PRODUCTS_PER_THREAD: usize = 1 << 16;
/// Each task packs the right operand anew, which this many rows pay for.
const ROWS_PER_TASK: usize = 96;
/// How many elements of patches a convolution lays out at a time.
const PATCH_ELEMENTS: usize = 32 << 10;

pub(super) trait Multiply: Summand {
    /// See [`product::Product`].
    fn multiply(a: Strided<Self>, b: Strided<Self>, out: &mut [Self], stride: usize, accumulate: bool);
}

impl Multiply for f64 {
    fn multiply(a: Strided<Self>, b: Strided<Self>, out: &mut [Self], stride: usize, accumulate: bool) {
        product::real(a, b, out, stride, accumulate);
    }
}

impl Multiply for Complex64 {
    fn multiply(a: Strided<Self>, b: Strided<Self>, out: &mut [Self], stride: usize, accumulate: bool) {
        product::complex(a, b, out, stride, accumulate);
    }
}

impl Multiply for i64 {
    fn multiply(a: Strided<Self>, b: Strided<Self>, out: &mut [Self], stride: usize, accumulate: bool) {
        for (row, sums) in out.chunks_mut(stride).take(a.sizes[0]).enumerate() {
            let sums = &mut sums[..b.sizes[1]];
            if !accumulate {
                sums.fill(0);
            }
            for step in 0..a.sizes[1] {
                let (factor, line) =
                    (a.elements[row * a.strides[0] + step * a.strides[1]], &b.elements[step * b.strides[0]..]);
                sums.iter_mut()
                    .enumerate()
                    .for_each(|(at, sum)| *sum = sum.plus_product(factor, line[at * b.strides[1]]));
            }
        }
    }
}

fn fill_rows<T: Copy>(rows: &mut [T], bias: Option<&[T]>) {
    bias.into_iter().for_each(|bias| rows.chunks_exact_mut(bias.len()).for_each(|row| row.copy_from_slice(bias)));
}

/// Matrix `index` of a batch.
fn matrix<'a, T>(x: &Tensor, elements: &'a [T], index: usize) -> Strided<'a, T> {
    let [rows, columns] = [x.rank() - 2, x.rank() - 1];
    let (sizes, strides) = ([x.sizes()[rows], x.sizes()[columns]], [x.strides()[rows], x.strides()[columns]]);
    Strided { elements: &elements[matrix_offset(x, index)..], sizes, strides }
}

/// No size is zero.
pub(super) fn matmul<T: Multiply>(
    threads: Threads,
    a: &Tensor,
    b: &Tensor,
    bias: Option<&Tensor>,
    sizes: &[usize],
) -> Result<Tensor> {
    let (rows, depth, columns) = (sizes[sizes.len() - 2], a.sizes()[a.rank() - 1], sizes[sizes.len() - 1]);
    let (left, right, mut out) = (a.elements::<T>()?, b.elements::<T>()?, Buffer::<T>::new(sizes)?);
    let bias = bias.map(Tensor::elements::<T>).transpose()?;
    let threads = threads.limit(out.len().saturating_mul(depth), PRODUCTS_PER_THREAD);
    if out.len() == columns {
        // One row reads each weight once, so threads share out the columns.
        fill_rows(&mut out, bias);
        threads.for_rows(&mut out, 1, 16, |first, out| {
            let whole = matrix(b, right, 0);
            let some =
                Strided { elements: &whole.elements[first * whole.strides[1]..], sizes: [depth, out.len()], ..whole };
            T::multiply(matrix(a, left, 0), some, out, out.len(), bias.is_some());
        });
        return Tensor::new(out, sizes);
    }
    let (whole_a, whole_b) = (matrix(a, left, 0), matrix(b, right, 0));
    let is_transpose = left.as_ptr() == right.as_ptr() && whole_a.strides == [whole_b.strides[1], whole_b.strides[0]];
    if is_transpose && rows == columns && out.len() == rows * rows && rows > 2 * ROWS_PER_TASK && bias.is_none() {
        symmetric(threads, whole_a, whole_b, &mut out);
        return Tensor::new(out, sizes);
    }
    let grain = ROWS_PER_TASK.min(out.len() / columns / threads.count());
    threads.for_rows(&mut out, columns, grain, |mut first, mut out| {
        while !out.is_empty() {
            let (whole, count) = (matrix(a, left, first / rows), (out.len() / columns).min(rows - first % rows));
            let some = Strided {
                elements: &whole.elements[first % rows * whole.strides[0]..],
                sizes: [count, depth],
                ..whole
            };
            let sums = out.split_off_mut(..count * columns).unwrap_or_default();
            fill_rows(sums, bias);
            T::multiply(some, matrix(b, right, first / rows), sums, columns, bias.is_some());
            first += count;
        }
    });
    Tensor::new(out, sizes)
}

/// The product of a matrix and its transpose, of which only the lower half is computed.
fn symmetric<T: Multiply>(threads: Threads, a: Strided<T>, b: Strided<T>, out: &mut [T]) {
    let [side, depth] = a.sizes;
    threads.for_chunks(out, ROWS_PER_TASK * side, |block, out| {
        let (first, count) = (block * ROWS_PER_TASK, out.len() / side);
        let some = Strided { elements: &a.elements[first * a.strides[0]..], sizes: [count, depth], ..a };
        T::multiply(some, Strided { sizes: [depth, first + count], ..b }, out, side, false);
    });
    // A few rows at a time, so that the columns are read in whole cache lines.
    for first in (0..side).step_by(8) {
        for column in first + 1..side {
            (first..column.min(first + 8)).for_each(|row| out[row * side + column] = out[column * side + row]);
        }
    }
}

/// Along one axis of the result, the place in `x` that each tap reads, if that is inside it.
fn sources(axis: Axis, transposed: bool, at: usize) -> impl Iterator<Item = Option<usize>> + Clone {
    (0..axis.kernel).map(move |tap| match transposed {
        false => {
            (at * axis.stride + tap * axis.dilation).checked_sub(axis.padding).filter(|&source| source < axis.input)
        }
        true => {
            let spread = (at + axis.padding).checked_sub(tap * axis.dilation)?;
            Some(spread / axis.stride).filter(|&source| spread.is_multiple_of(axis.stride) && source < axis.output)
        }
    })
}

/// Lays out what one pixel of the result reads, by channel and then by tap.
fn gather_patch<T: Summand>(x: &[T], shape: &ConvShape, pixel: usize, patch: &mut [T]) {
    let (axes, taps, transposed) = (shape.window.axes, shape.window.taps(), shape.transposed);
    let [_, height, width] = axes.map(|axis| if transposed { axis.input } else { axis.output });
    let [planes, lines, columns] = axes.map(|axis| if transposed { axis.output } else { axis.input });
    let depth = if transposed { axes[0].input } else { axes[0].output };
    let (image, channels, mut tap) = (pixel / width / height / depth, patch.len() / taps, 0);
    for z in sources(axes[0], transposed, pixel / width / height % depth) {
        for y in sources(axes[1], transposed, pixel / width % height) {
            for column in sources(axes[2], transposed, pixel % width) {
                let slots = patch[tap..].iter_mut().step_by(taps);
                match (z, y, column) {
                    (Some(z), Some(y), Some(column)) => {
                        let source = ((image * planes + z) * lines + y) * columns + column;
                        slots.zip(&x[source * channels..]).for_each(|(slot, &value)| *slot = value);
                    }
                    _ => slots.for_each(|slot| *slot = T::zeroed()),
                }
                tap += 1;
            }
        }
    }
}

/// `x` is channels-last. The weight is contiguous, and has a row for each output even if the convolution is transposed.
pub(super) fn convolution<T: Multiply>(
    threads: Threads,
    x: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    shape: &ConvShape,
) -> Result<Tensor> {
    let (outputs, patch_len) = (shape.sizes[1], x.sizes()[1] * shape.window.taps());
    let (depth, group_outputs) = (patch_len / shape.groups, outputs / shape.groups);
    let (x, weight, mut out) = (x.elements::<T>()?, weight.elements::<T>()?, Buffer::<T>::new(&shape.sizes)?);
    let (bias, pixels) =
        (bias.map(Tensor::elements::<T>).transpose()?, (PATCH_ELEMENTS / patch_len).max(ROWS_PER_TASK / 2));
    let threads = threads.limit(out.len().saturating_mul(depth), PRODUCTS_PER_THREAD);
    threads.for_chunks(&mut out, pixels * outputs, |block, out| {
        let rows = out.len() / outputs;
        let mut patches = Scratch::<T>::new(rows * patch_len);
        for (pixel, patch) in (block * pixels..).zip(patches.chunks_exact_mut(patch_len)) {
            gather_patch(x, shape, pixel, patch);
        }
        fill_rows(out, bias);
        for (group, weight) in weight.chunks_exact(group_outputs * depth).enumerate() {
            let a = Strided { elements: &patches[group * depth..], sizes: [rows, depth], strides: [patch_len, 1] };
            let b = Strided { elements: weight, sizes: [depth, group_outputs], strides: [1, depth] };
            T::multiply(a, b, &mut out[group * group_outputs..], outputs, bias.is_some());
        }
    });
    Tensor::from_buffer(out, T::DTYPE, &shape.sizes, channels_last_strides(&shape.sizes))
}
