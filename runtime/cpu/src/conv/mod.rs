//! Convolution of channels-last `f32` images, which are matrices with a row for each pixel.

mod bottleneck;
mod depthwise;
mod indirect;
#[cfg(test)]
mod tests;
mod transposed;
mod winograd;

pub use bottleneck::{Bottleneck, Stage};
pub use transposed::TransposedFilter;

use crate::Threads;
use crate::gemm::{Epilogue, Grid, Left, Matrix, Output, Packed};
use crate::scratch::Scratch;
use crate::simd::{Floats, Isa, Simd, dispatch};
use crate::window::Window;

/// A convolution's packed weights. They suit every image size, stride and algorithm.
pub struct Filter {
    isa: Isa,
    inputs: usize,
    outputs: usize,
    taps: usize,
    weights: Weights,
}

enum Weights {
    /// For each group, a matrix whose rows go by tap and then by input channel.
    Groups(Vec<Packed>),
    Depthwise(depthwise::Weights),
}

impl Filter {
    /// `weight` is dense, with the sizes `[outputs, inputs / groups, taps]`; none is zero. Each output channel's weights
    /// are multiplied by its entry in `scales`.
    pub fn new(threads: Threads, weight: &[f32], sizes: [usize; 3], groups: usize, scales: Option<&[f32]>) -> Self {
        Self::with(Isa::best(), threads, weight, sizes, groups, scales)
    }

    fn with(
        isa: Isa,
        threads: Threads,
        weight: &[f32],
        [outputs, group_inputs, taps]: [usize; 3],
        groups: usize,
        scales: Option<&[f32]>,
    ) -> Self {
        let (depth, group_outputs) = (group_inputs * taps, outputs / groups);
        let weight = Matrix::new(weight, outputs, depth, depth);
        let weights = if groups > 1 && group_inputs == 1 && group_outputs == 1 {
            Weights::Depthwise(depthwise::Weights::new(weight, scales))
        } else {
            let pack = |group: usize| {
                let outputs = group * group_outputs..(group + 1) * group_outputs;
                Packed::with(
                    isa,
                    threads,
                    weight.row_range(outputs.clone()).transposed(),
                    taps,
                    scales.map(|all| &all[outputs]),
                )
            };
            Weights::Groups((0..groups).map(pack).collect())
        };
        Self { isa, inputs: group_inputs * groups, outputs, taps, weights }
    }

    pub fn inputs(&self) -> usize {
        self.inputs
    }

    pub fn outputs(&self) -> usize {
        self.outputs
    }

    /// The matrix that a filter with one tap and one group multiplies each pixel by.
    fn pointwise(&self) -> Option<&Packed> {
        match &self.weights {
            Weights::Groups(groups) if self.taps == 1 && groups.len() == 1 => groups.first(),
            _ => None,
        }
    }

    /// Fills the dense `out` with the pointwise convolution of images whose channels are each multiplied by a gate.
    ///
    /// `gates` has a row for each image. Panics unless the filter has one tap and one group.
    pub fn convolve_gated(&self, threads: Threads, input: Matrix, gates: Matrix, out: &mut [f32], epilogue: &Epilogue) {
        let weights = self.pointwise().expect("only a pointwise filter can be gated");
        let (pixels, channels) = (input.rows(), self.inputs);
        assert!([input, gates].iter().all(|matrix| matrix.columns() == channels && matrix.strides()[1] == 1));
        let grid = Grid::new(self.isa, threads, [pixels, channels, self.outputs], 1, true);
        let output = Output::new(out, self.outputs, pixels, self.outputs, epilogue);
        output.multiply(self.isa, &grid, &|_| weights.into(), &|_, rows, multiply| {
            let (mut gated, area) = (Scratch::new(rows.len() * channels), pixels / gates.rows());
            dispatch!(self.isa, s => for (row, to) in rows.clone().zip(gated.chunks_exact_mut(channels)) {
                multiply_runs(s, input.row(row), gates.row(row / area), to);
            });
            multiply(Left::Matrix(Matrix::new(&gated, rows.len(), channels, channels)));
        });
    }

    /// Writes each output pixel to a row of `out`; the rows start `out_stride` apart.
    ///
    /// Panics if the sizes do not agree, or if the epilogue accumulates.
    pub fn convolve(
        &self,
        threads: Threads,
        window: &Window,
        input: Matrix,
        out: &mut [f32],
        out_stride: usize,
        epilogue: &Epilogue,
    ) {
        assert!(!epilogue.accumulate && window.taps() == self.taps);
        assert_eq!((input.rows(), input.columns()), (window.input_pixels(), self.inputs));
        let pixels = window.output_pixels();
        if pixels == 0 {
            return;
        }
        let mut copy = None;
        let input = input.with_dense_rows(&mut copy);
        let groups = match &self.weights {
            Weights::Depthwise(weights) => {
                return weights.convolve(self.isa, threads, window, input, out, out_stride, epilogue);
            }
            Weights::Groups(groups) => groups,
        };
        if let [weights] = &groups[..]
            && let Some(plan) = winograd::Plan::new(threads, window, weights.panels())
            && plan.convolve(input, out, out_stride, epilogue)
        {
            return;
        }

        let output = Output::new(out, out_stride, pixels, self.outputs, epilogue);
        let grid = Grid::new(self.isa, threads, [pixels, groups[0].depth(), groups[0].columns()], groups.len(), true);
        let right = |group: usize| (&groups[group]).into();
        let channels = self.inputs / groups.len();
        let group_input = |group: usize| input.column_range(group * channels..(group + 1) * channels);
        if window.is_pointwise() {
            output.multiply(self.isa, &grid, &right, &|group, rows, multiply| {
                multiply(Left::Matrix(group_input(group).row_range(rows)));
            });
        } else {
            let patches = indirect::Patches::new(window, group_input(0));
            output.multiply(self.isa, &grid, &right, &|group, rows, multiply| {
                patches.with_table(group_input(group), rows, multiply);
            });
        }
    }
}

#[inline(always)]
fn multiply_runs<S: Simd>(s: S, a: &[f32], b: &[f32], out: &mut [f32]) {
    let whole = out.len() / S::LANES * S::LANES;
    for ((out, a), b) in out.chunks_exact_mut(S::LANES).zip(a.chunks_exact(S::LANES)).zip(b.chunks_exact(S::LANES)) {
        (s.load(a) * s.load(b)).store(out);
    }
    if whole < out.len() {
        (s.load_partial(&a[whole..]) * s.load_partial(&b[whole..])).store_partial(&mut out[whole..]);
    }
}
