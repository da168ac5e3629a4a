//! Weights that are packed in 16 bits. They take half the memory, and half the time to read.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::matrix::COPIES_PER_THREAD;
use super::pack::{scale_columns, whole_vectors};
use super::{Matrix, Panels, panel_width};
use crate::Threads;
use crate::aligned::{Aligned, CACHE_LINE};
use crate::halves::Half;
use crate::scratch::Scratch;
use crate::simd::{Isa, dispatch, prefetch};

/// How many weights are widened between two requests for those that follow.
const RUN: usize = 256;
/// How many weights ahead those are.
const LEAD: usize = 1024;

/// It has the layout of a [`PackedMatrix`](super::PackedMatrix).
pub struct NarrowMatrix {
    isa: Isa,
    format: Half,
    bits: Aligned<u16>,
    depth: usize,
    columns: usize,
}

impl NarrowMatrix {
    /// Rounds a matrix that has one column for each output, times its `scales`. None if a finite weight is too large for the format.
    pub fn new(threads: Threads, matrix: Matrix, scales: Option<&[f32]>, format: Half) -> Option<Self> {
        let (isa, depth, columns) = (Isa::best(), matrix.rows(), matrix.columns());
        let (step, largest, overflows) = (panel_width(isa), format.largest(), AtomicBool::new(false));
        let mut bits = Aligned::zeroed(depth * whole_vectors(isa, columns));
        threads.limit(bits.len(), COPIES_PER_THREAD).for_chunks(&mut bits, step * depth, |index, bits| {
            let mut panel = Scratch::new(bits.len());
            let columns = index * step..columns.min((index + 1) * step);
            Panels::pack_with(isa, matrix.column_range(columns.clone()), 1, &mut panel);
            if let Some(scales) = scales {
                dispatch!(isa, s => scale_columns(s, &mut panel, &scales[columns]));
            }
            if panel.iter().fold(false, |any, weight| any | ((weight.abs() > largest) & weight.is_finite())) {
                overflows.store(true, Relaxed);
            }
            format.narrow(&panel, bits);
        });
        (!overflows.into_inner()).then_some(Self { isa, format, bits, depth, columns })
    }

    pub(super) fn isa(&self) -> Isa {
        self.isa
    }

    /// Its depth and its columns.
    pub(super) fn shape(&self) -> (usize, usize) {
        (self.depth, self.columns)
    }

    /// Some rows of the panel that starts at `column`, as floats in `storage`.
    pub(super) fn widen<'a>(&self, rows: Range<usize>, column: usize, storage: &'a mut [f32]) -> Matrix<'a> {
        let width = panel_width(self.isa).min(whole_vectors(self.isa, self.columns - column));
        let bits = &self.bits[column * self.depth..][rows.start * width..rows.end * width];
        for (run, floats) in bits.chunks(RUN).zip(storage[..bits.len()].chunks_mut(RUN)) {
            for line in (0..RUN).step_by(CACHE_LINE / size_of::<u16>()) {
                prefetch::<1>(run.as_ptr().wrapping_add(LEAD + line).cast());
            }
            self.format.widen(run, floats);
        }
        Matrix::new(storage, rows.len(), width, width)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gemm::{Epilogue, gemm};

    #[test]
    fn a_product_is_that_of_the_rounded_weights() {
        for format in [Half::Float16, Half::BFloat16] {
            for [rows, depth, columns] in [[1, 300, 70], [5, 7, 3], [40, 1100, 33]] {
                let left: Vec<f32> = (0..rows * depth).map(|at| (at % 7) as f32 - 3.0).collect();
                let right: Vec<f32> = (0..depth * columns).map(|at| (at % 101) as f32 / 97.0 - 0.5).collect();
                let mut rounded = right.clone();
                format.round(&right, &mut rounded);
                let (a, b) =
                    (Matrix::new(&left, rows, depth, depth), |data| Matrix::new(data, depth, columns, columns));
                let (mut got, mut want) = (vec![0.0; rows * columns], vec![0.0; rows * columns]);
                let narrow = NarrowMatrix::new(Threads::new(2), b(&right), None, format).unwrap();
                gemm(Threads::new(2), a, &narrow, &mut got, columns, &Epilogue::default());
                gemm(Threads::ONE, a, b(&rounded), &mut want, columns, &Epilogue::default());
                assert!(got.iter().zip(want).all(|(got, want)| (got - want).abs() < 1e-4), "{format:?} {rows}");
            }
        }
    }

    #[test]
    fn a_weight_that_would_become_infinite_is_refused() {
        let pack = |format| NarrowMatrix::new(Threads::ONE, Matrix::new(&[1.0, 7e4], 1, 2, 2), None, format);
        assert!(pack(Half::Float16).is_none() && pack(Half::BFloat16).is_some());
    }
}
