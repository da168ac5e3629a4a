//! One transform at a time, by rustfft.

use std::sync::Arc;

use bytemuck::{Pod, cast_slice_mut};
use num_complex::Complex;
use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};
use rustfft::{Fft, FftDirection, FftNum, FftPlanner};

use super::Transform;
use super::plan::Cache;
use crate::limits::{abandon, check_room};
use crate::scratch::Scratch;

pub static PLANS: Cache<Serial<f64>> = Cache::new();

pub struct Serial<T> {
    transform: Transform,
    algorithm: Algorithm<T>,
}

enum Algorithm<T> {
    Complex(Arc<dyn Fft<T>>),
    FromReal(Arc<dyn RealToComplex<T>>),
    ToReal(Arc<dyn ComplexToReal<T>>),
}

impl Serial<f64> {
    pub fn cached(transform: Transform) -> Arc<Self> {
        PLANS.get(transform, Self::new)
    }
}

impl<T: FftNum + Pod> Serial<T> {
    pub fn new(transform: Transform) -> Self {
        let Transform { len, real, inverse } = transform;
        check_room(table_len(len).saturating_mul(size_of::<Complex<T>>())).unwrap_or_else(|why| abandon(why));
        let direction = if inverse { FftDirection::Inverse } else { FftDirection::Forward };
        let algorithm = match (real, inverse) {
            (false, _) => Algorithm::Complex(FftPlanner::new().plan_fft(len, direction)),
            (true, false) => Algorithm::FromReal(RealFftPlanner::new().plan_fft_forward(len)),
            (true, true) => Algorithm::ToReal(RealFftPlanner::new().plan_fft_inverse(len)),
        };
        Self { transform, algorithm }
    }

    /// Fills each row of `output` with the transform of `row * window * scale`.
    pub fn run<'a>(&self, rows: impl Iterator<Item = &'a [T]>, window: Option<&[T]>, scale: T, output: &mut [T]) {
        let (from, to) = self.transform.widths();
        let mut input = Scratch::<T>::new(from);
        let mut scratch = Scratch::<Complex<T>>::new(match &self.algorithm {
            Algorithm::Complex(fft) => fft.get_outofplace_scratch_len(),
            Algorithm::FromReal(fft) => fft.get_scratch_len(),
            Algorithm::ToReal(fft) => fft.get_scratch_len(),
        });
        let (input, scratch) = (&mut *input, &mut *scratch);
        for (row, output) in rows.zip(output.chunks_exact_mut(to)) {
            let pairs = input.iter_mut().zip(row);
            match window {
                Some(window) => pairs.zip(window).for_each(|((to, &x), &weight)| *to = x * weight * scale),
                None => pairs.for_each(|(to, &x)| *to = x * scale),
            }
            let outcome = match &self.algorithm {
                Algorithm::Complex(fft) => {
                    fft.process_outofplace_with_scratch(cast_slice_mut(input), cast_slice_mut(output), scratch);
                    Ok(())
                }
                Algorithm::FromReal(fft) => fft.process_with_scratch(input, cast_slice_mut(output), scratch),
                Algorithm::ToReal(fft) => {
                    // A real signal has no imaginary part in these bins.
                    input[1] = T::zero();
                    if self.transform.len.is_multiple_of(2) {
                        input[from - 1] = T::zero();
                    }
                    fft.process_with_scratch(cast_slice_mut(input), output, scratch)
                }
            };
            outcome.expect("the buffers have the lengths of the plan");
        }
    }
}

/// The most complex numbers that rustfft holds while it plans a transform. It aborts if it cannot have them.
fn table_len(len: usize) -> usize {
    let without = |len: usize, factor: usize| {
        std::iter::successors(Some(len), |rest| (rest % factor == 0 && *rest > 1).then(|| rest / factor))
            .last()
            .unwrap_or(len)
    };
    // A large prime factor takes a convolution of up to four times its length, with three tables.
    len.saturating_mul(2).saturating_add([2, 3, 5, 7, 11].into_iter().fold(len, without).saturating_mul(12))
}
