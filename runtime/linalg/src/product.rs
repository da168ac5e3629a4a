//! Matrix products in double precision, on the calling thread.
#![allow(unsafe_code)]

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};
use num_complex::Complex64;

use crate::Number;

/// A matrix with any strides.
#[derive(Clone, Copy)]
pub struct Strided<'a, T> {
    pub elements: &'a [T],
    pub sizes: [usize; 2],
    pub strides: [usize; 2],
}

impl<'a, T> Strided<'a, T> {
    /// Panics if it is empty, or if an element would lie outside the slice.
    fn view(self) -> MatRef<'a, T> {
        let Strided { elements, sizes: [rows, columns], strides } = self;
        let reach = |size: usize, stride: usize| size.checked_sub(1)?.checked_mul(stride);
        let last = || reach(rows, strides[0])?.checked_add(reach(columns, strides[1])?);
        assert!(last().is_some_and(|last| last < elements.len()));
        // SAFETY: the last element was just checked to lie in the slice, which stays borrowed.
        unsafe { MatRef::from_raw_parts(elements.as_ptr(), rows, columns, strides[0] as isize, strides[1] as isize) }
    }
}

/// Writes `a × b`, or adds it if `accumulate` is set, to rows that start `stride` apart. No size may be zero.
pub type Product<T> = fn(a: Strided<T>, b: Strided<T>, out: &mut [T], stride: usize, accumulate: bool);

fn multiply<T: Number>(a: Strided<T>, b: Strided<T>, out: &mut [T], stride: usize, accumulate: bool) {
    // faer's own row-major constructor mixes up its strides.
    let out = MatMut::from_column_major_slice_with_stride_mut(out, b.sizes[1], a.sizes[0], stride).transpose_mut();
    matmul(out, if accumulate { Accum::Add } else { Accum::Replace }, a.view(), b.view(), T::one(), Par::Seq);
}

/// A [`Product`].
pub fn real(a: Strided<f64>, b: Strided<f64>, out: &mut [f64], stride: usize, accumulate: bool) {
    multiply(a, b, out, stride, accumulate);
}

/// A [`Product`].
pub fn complex(a: Strided<Complex64>, b: Strided<Complex64>, out: &mut [Complex64], stride: usize, accumulate: bool) {
    multiply(a, b, out, stride, accumulate);
}
