//! Plain loops for the dtypes that have no SIMD kernel.

use num_complex::Complex64;
use unjit_kernels::Threads;

use crate::backend::ConvShape;
use crate::{Buffer, Element, Result, Tensor, channels_last_strides};

const PRODUCTS_PER_THREAD: usize = 1 << 14;

pub(super) trait Summand: Element {
    fn add_product(&mut self, a: Self, b: Self);
}

impl Summand for i64 {
    fn add_product(&mut self, a: Self, b: Self) {
        *self = self.wrapping_add(a.wrapping_mul(b));
    }
}

impl Summand for f64 {
    fn add_product(&mut self, a: Self, b: Self) {
        *self += a * b;
    }
}

impl Summand for Complex64 {
    fn add_product(&mut self, a: Self, b: Self) {
        *self += a * b;
    }
}

/// Sums whose every row starts as the bias.
fn initial_sums<T: Summand>(sizes: &[usize], bias: Option<&Tensor>) -> Result<Buffer<T>> {
    let mut sums = Buffer::zeros(sizes)?;
    if let Some(bias) = bias {
        let bias = bias.elements()?;
        sums.chunks_exact_mut(bias.len()).for_each(|row| row.copy_from_slice(bias));
    }
    Ok(sums)
}

/// The operands are contiguous.
pub(super) fn matmul<T: Summand>(
    threads: Threads,
    a: &Tensor,
    b: &Tensor,
    bias: Option<&Tensor>,
    sizes: &[usize],
) -> Result<Tensor> {
    let (rows, depth, columns) = (sizes[sizes.len() - 2], a.sizes()[a.rank() - 1], sizes[sizes.len() - 1]);
    let (a, b, mut out) = (a.elements::<T>()?, b.elements::<T>()?, initial_sums::<T>(sizes, bias)?);
    threads.for_rows(&mut out, columns, PRODUCTS_PER_THREAD / (depth * columns + 1), |first, out| {
        for (row, sums) in (first..).zip(out.chunks_exact_mut(columns)) {
            let b = b[row / rows * depth * columns..].chunks_exact(columns);
            for (&a, b) in a[row * depth..][..depth].iter().zip(b) {
                sums.iter_mut().zip(b).for_each(|(sum, &b)| sum.add_product(a, b));
            }
        }
    });
    Tensor::new(out, sizes)
}

/// `x` is channels-last, and the weight is contiguous.
pub(super) fn convolution<T: Summand>(
    threads: Threads,
    x: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    shape: &ConvShape,
) -> Result<Tensor> {
    let (window, inputs, outputs) = (&shape.window, x.sizes()[1], shape.sizes[1]);
    let ([depth, height, width], taps) = (window.axes, window.taps());
    let (group_inputs, group_outputs) = (inputs / shape.groups, outputs / shape.groups);
    let (x, weight, mut out) = (x.elements::<T>()?, weight.elements::<T>()?, initial_sums::<T>(&shape.sizes, bias)?);
    let add_tap = |sums: &mut [T], pixel: &[T], tap: usize| {
        for (output, sum) in sums[..outputs].iter_mut().enumerate() {
            let first = output / group_outputs * group_inputs;
            let (start, step) = if shape.transposed {
                (first * group_outputs + output % group_outputs, group_outputs)
            } else {
                (output * group_inputs, 1)
            };
            for (input, &value) in pixel[first..][..group_inputs].iter().enumerate() {
                sum.add_product(value, weight[(start + input * step) * taps + tap]);
            }
        }
    };
    let (input_len, output_len) = (x.len() / window.batch, out.len() / window.batch);
    threads.for_chunks(&mut out, output_len, |image, out| {
        for line in 0..depth.output * height.output {
            window.for_source_lines(line, |kernel_line, source_line| {
                for (at, tap) in (0..width.output).flat_map(|at| width.taps(at).map(move |tap| (at, tap))) {
                    let ends = (line * width.output + at, source_line * width.input + width.source(at, tap));
                    let (to, from) = if shape.transposed { (ends.1, ends.0) } else { ends };
                    add_tap(
                        &mut out[to * outputs..],
                        &x[image * input_len + from * inputs..],
                        kernel_line * width.kernel + tap,
                    );
                }
            });
        }
    });
    Tensor::from_buffer(out, T::DTYPE, &shape.sizes, channels_last_strides(&shape.sizes))
}
