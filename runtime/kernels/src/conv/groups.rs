//! The packed weights of a convolution in one or more groups.

use crate::Threads;
use crate::gemm::{Matrix, PackedMatrix};
use crate::simd::{Floats, Isa, Mask, Simd, dispatch};

/// Each group has a matrix whose rows go by tap and then by input channel.
pub struct Groups {
    pub exact: Vec<PackedMatrix>,
    /// If a group's outputs leave most of a vector empty: several groups as one, with zeros between their weights.
    merged: Option<Vec<PackedMatrix>>,
}

impl Groups {
    /// `weight` has a row for each output.
    pub fn new(isa: Isa, threads: Threads, weight: Matrix, taps: usize, groups: usize, scales: Option<&[f32]>) -> Self {
        let pack = |weight: Matrix, groups: usize| {
            let group = |group: usize| {
                let outputs = group * weight.rows() / groups..(group + 1) * weight.rows() / groups;
                PackedMatrix::with(
                    isa,
                    threads,
                    weight.row_range(outputs.clone()).transposed(),
                    taps,
                    scales.map(|all| &all[outputs]),
                )
            };
            (0..groups).map(group).collect()
        };
        let (depth, outputs) = (weight.columns(), weight.rows() / groups);
        let merged = (2..=isa.lanes() / outputs).rev().find(|&count| groups.is_multiple_of(count)).map(|count| {
            let mut blocks = vec![0.0; weight.rows() * count * depth];
            for (output, row) in blocks.chunks_exact_mut(count * depth).enumerate() {
                row[output / outputs % count * depth..][..depth].copy_from_slice(weight.row(output));
            }
            pack(Matrix::new(&blocks, weight.rows(), count * depth, count * depth), groups / count)
        });
        Self { exact: pack(weight, groups), merged }
    }

    /// The quickest form that is right for this input: the zeros would carry an infinity into other groups, as NaN.
    pub fn for_input(&self, isa: Isa, input: Matrix) -> &[PackedMatrix] {
        self.merged.as_ref().filter(|_| dispatch!(isa, s => is_finite(s, input))).unwrap_or(&self.exact)
    }
}

#[inline(always)]
fn is_finite<S: Simd>(s: S, input: Matrix) -> bool {
    let mut spoiled = s.first_lanes(0);
    for row in 0..input.rows() {
        for values in input.row(row).chunks(S::LANES) {
            spoiled = spoiled | (s.load_partial(values) * s.zero()).is_nan();
        }
    }
    !spoiled.any()
}
