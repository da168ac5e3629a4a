//! Convolution of channels-last `f32` images, which are matrices with a row for each pixel.

mod bottleneck;
mod depthwise;
mod gated;
mod groups;
mod indirect;
mod narrow;
mod planar;
mod split;
#[cfg(test)]
mod tests;
mod transposed;
mod winograd;

pub use bottleneck::{Bottleneck, Stage};
pub use transposed::TransposedFilter;

use crate::Threads;
use crate::gemm::{Epilogue, Grid, Left, Matrix, Output, Panels};
use crate::simd::Isa;
use crate::window::Window;

/// A convolution's packed weights. They suit every image size, stride and algorithm.
pub struct Filter {
    isa: Isa,
    inputs: usize,
    outputs: usize,
    taps: usize,
    weights: Weights,
    /// A second form for long lines, if there are few outputs.
    planar: Option<planar::Weights>,
}

enum Weights {
    Groups(groups::Groups),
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
            Weights::Groups(groups::Groups::new(isa, threads, weight, taps, groups, scales))
        };
        Self {
            isa,
            inputs: group_inputs * groups,
            outputs,
            taps,
            weights,
            planar: planar::Weights::new(isa, weight, groups, scales),
        }
    }

    pub fn inputs(&self) -> usize {
        self.inputs
    }

    pub fn outputs(&self) -> usize {
        self.outputs
    }

    /// The matrix that each patch is multiplied by. Panics unless the filter has one group.
    fn ungrouped(&self) -> Panels<'_> {
        match &self.weights {
            Weights::Groups(groups) if groups.exact.len() == 1 => groups.exact[0].panels(),
            _ => panic!("the filter has groups"),
        }
    }

    /// Panics unless the filter has one tap too.
    fn pointwise(&self) -> Panels<'_> {
        assert_eq!(self.taps, 1);
        self.ungrouped()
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
        if let Some(planar) = self.planar.as_ref().filter(|_| planar::Weights::suits(self.isa, window)) {
            return planar.convolve(self.isa, threads, window, input, out, out_stride, epilogue);
        }
        let groups = match &self.weights {
            Weights::Depthwise(weights) => {
                return weights.convolve(self.isa, threads, window, input, out, out_stride, epilogue);
            }
            Weights::Groups(groups) => groups.for_input(self.isa, input),
        };
        if let Some(narrow) = narrow::NarrowGroups::new(self.isa, window, groups) {
            return narrow.convolve(threads, input, out, out_stride, epilogue);
        }
        if let [weights] = groups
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
