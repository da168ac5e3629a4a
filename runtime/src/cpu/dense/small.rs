//! Batches of matrices so small that setting up a tiled product would take longer than their arithmetic.

use num_complex::Complex64;
use unjit_kernels::Threads;
use unjit_kernels::simd::with_vectors;

use crate::tensor::Walk;
use crate::{Buffer, Element, Result, Tensor};

const PRODUCTS_PER_THREAD: usize = 1 << 14;

pub(super) trait Summand: Element {
    fn plus_product(self, a: Self, b: Self) -> Self;
}

macro_rules! summands {
    ($($type:ty: |$sum:ident, $a:ident, $b:ident| $value:expr;)*) => {$(
        impl Summand for $type {
            #[inline(always)]
            fn plus_product(self, $a: Self, $b: Self) -> Self {
                let $sum = self;
                $value
            }
        }
    )*};
}

summands! {
    i64: |sum, a, b| sum.wrapping_add(a.wrapping_mul(b));
    f32: |sum, a, b| sum + a * b;
    f64: |sum, a, b| sum + a * b;
    Complex64: |sum, a, b| sum + a * b;
}

#[derive(Clone, Copy)]
struct Shape {
    depth: usize,
    columns: usize,
    left_strides: [usize; 2],
    right_strides: [usize; 2],
}

/// The operands have elements.
pub(super) fn matmul<T: Summand>(threads: Threads, a: &Tensor, b: &Tensor, sizes: &[usize]) -> Result<Tensor> {
    let batch = sizes.len() - 2;
    let strides = |x: &Tensor| [x.strides()[batch], x.strides()[batch + 1]];
    let shape = Shape {
        depth: b.sizes()[batch],
        columns: sizes[batch + 1],
        left_strides: strides(a),
        right_strides: strides(b),
    };
    let (walk, each) = (Walk::new(&sizes[..batch], [a.strides(), b.strides()]), sizes[batch] * shape.columns);
    let (left, right, mut out) = (a.elements::<T>()?, b.elements::<T>()?, Buffer::<T>::new(sizes)?);
    let [left_step, right_step] = walk.steps();
    threads.for_rows(&mut out, each, PRODUCTS_PER_THREAD / (each * shape.depth), |first, mut out| {
        walk.runs(first..first + out.len() / each, |[left_start, right_start], count| {
            let products = out.split_off_mut(..count * each).unwrap_or_default().chunks_exact_mut(each).enumerate();
            with_vectors(
                #[inline(always)]
                || {
                    for (at, out) in products {
                        multiply(
                            shape,
                            &left[left_start + at * left_step..],
                            &right[right_start + at * right_step..],
                            out,
                        );
                    }
                },
            );
        });
    });
    Tensor::new(out, sizes)
}

#[inline(always)]
fn multiply<T: Summand>(shape: Shape, a: &[T], b: &[T], out: &mut [T]) {
    let mut first = 0;
    while first < shape.columns {
        first += match shape.columns - first {
            1 => strip::<T, 1>(shape, a, b, first, out),
            2 => strip::<T, 2>(shape, a, b, first, out),
            3 => strip::<T, 3>(shape, a, b, first, out),
            5 => strip::<T, 5>(shape, a, b, first, out),
            4 | 6 | 7 => strip::<T, 4>(shape, a, b, first, out),
            _ => strip::<T, 8>(shape, a, b, first, out),
        };
    }
}

/// Writes `WIDTH` columns from `first` on, whose sums stay in registers. Returns how many that is.
#[inline(always)]
fn strip<T: Summand, const WIDTH: usize>(shape: Shape, a: &[T], b: &[T], first: usize, out: &mut [T]) -> usize {
    let (mut row_start, mut out_start, b) = (0, first, &b[first * shape.right_strides[1]..]);
    while out_start < out.len() {
        let mut sums = [T::zeroed(); WIDTH];
        for step in 0..shape.depth {
            let (factor, line) = (a[row_start + step * shape.left_strides[1]], &b[step * shape.right_strides[0]..]);
            let line: [T; WIDTH] = match line.first_chunk() {
                Some(adjacent) if shape.right_strides[1] == 1 => *adjacent,
                _ => std::array::from_fn(|column| line[column * shape.right_strides[1]]),
            };
            for (sum, value) in sums.iter_mut().zip(line) {
                *sum = sum.plus_product(factor, value);
            }
        }
        out[out_start..][..WIDTH].copy_from_slice(&sums);
        (row_start, out_start) = (row_start + shape.left_strides[0], out_start + shape.columns);
    }
    WIDTH
}
