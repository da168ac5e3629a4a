//! Transposed convolution: one product gives what each input pixel sends through each tap, and each output sums its own.

use smallvec::SmallVec;

use crate::Threads;
use crate::gemm::{Epilogue, Matrix, PackedMatrix, extent, gemm};
use crate::simd::{Floats, Isa, Simd, dispatch};
use crate::window::{Axis, Window};

const SUMS_PER_THREAD: usize = 1 << 13;

pub struct TransposedFilter {
    /// For each group, a matrix whose columns go by tap and then by output channel.
    groups: Vec<PackedMatrix>,
    taps: usize,
}

impl TransposedFilter {
    /// `weight` is dense, with the sizes `[inputs, outputs / groups, taps]`; none is zero. Each output channel's weights
    /// are multiplied by its entry in `scales`.
    pub fn new(
        threads: Threads,
        weight: &[f32],
        [inputs, outputs, taps]: [usize; 3],
        groups: usize,
        scales: Option<&[f32]>,
    ) -> Self {
        let (depth, columns) = (inputs / groups, outputs * taps);
        let mut reordered = vec![0.0; depth * columns];
        let pack = |(group, weight): (usize, &[f32])| {
            for (from, to) in weight.chunks_exact(columns).zip(reordered.chunks_exact_mut(columns)) {
                Matrix::new(from, outputs, taps, taps).transposed().copy_to(to, outputs);
            }
            let scales = scales.map(|all| all[group * outputs..][..outputs].repeat(taps));
            PackedMatrix::with(
                Isa::best(),
                threads,
                Matrix::new(&reordered, depth, columns, columns),
                1,
                scales.as_deref(),
            )
        };
        Self { groups: weight.chunks_exact(depth * columns).enumerate().map(pack).collect(), taps }
    }

    fn outputs(&self) -> usize {
        self.groups.len() * self.groups[0].columns() / self.taps
    }

    /// Like [`super::Filter::convolve`]. `window` is that of the convolution which this one transposes, so its input is
    /// this one's output. `products` is working space for each input pixel, tap and output channel.
    #[allow(clippy::too_many_arguments)]
    pub fn convolve(
        &self,
        threads: Threads,
        window: &Window,
        input: Matrix,
        products: &mut [f32],
        out: &mut [f32],
        out_stride: usize,
        epilogue: &Epilogue,
    ) {
        let (isa, outputs, pixels) = (Isa::best(), self.outputs(), window.input_pixels());
        let (depth, columns, group_outputs) =
            (self.groups[0].depth(), self.groups[0].columns(), outputs / self.groups.len());
        assert!(!epilogue.accumulate && window.taps() == self.taps && input.rows() == window.output_pixels());
        epilogue.check(pixels, outputs);
        if pixels == 0 {
            return;
        }
        let stride = self.groups.len() * columns;
        for (group, weights) in self.groups.iter().enumerate().filter(|_| input.rows() > 0) {
            let input = input.column_range(group * depth..(group + 1) * depth);
            gemm(threads, input, weights, &mut products[group * columns..], stride, &Epilogue::default());
        }

        let [depth, height, width] = window.axes;
        let out = &mut out[..extent([pixels, outputs], [out_stride, 1])];
        // Each column's senders are the same on every line. These are where their products lie in a line's.
        let place = |(tap, x): (usize, usize)| x * stride + tap * group_outputs;
        let across: Vec<SmallVec<[usize; 4]>> =
            (0..width.input).map(|x| senders(width, x).map(place).collect()).collect();
        threads.for_rows(out, out_stride, SUMS_PER_THREAD.div_ceil(outputs), |first, out| {
            let mut rest = &mut *out;
            for line in first / width.input..(first + rest.len().div_ceil(out_stride)).div_ceil(width.input) {
                let (plane, y, mut down) = (line / height.input, line % height.input, SmallVec::<[usize; 16]>::new());
                for (i, z) in senders(depth, plane % depth.input) {
                    let first_line = (plane / depth.input * depth.output + z) * height.output;
                    down.extend(senders(height, y).map(|(j, y)| {
                        (first_line + y) * width.output * stride
                            + (i * height.kernel + j) * width.kernel * group_outputs
                    }));
                }
                let across = &across[first.saturating_sub(line * width.input)..];
                let pixels = rest.split_off_mut(..rest.len().min(across.len() * out_stride)).unwrap_or_default();
                dispatch!(isa, s => for (pixel, across) in pixels.chunks_mut(out_stride).zip(across) {
                    for group in 0..self.groups.len() {
                        let bias = epilogue.bias.map_or(&[][..], |bias| &bias[group * group_outputs..]);
                        let sums = &mut pixel[group * group_outputs..][..group_outputs];
                        sum_runs(s, bias, products.get(group * columns..).unwrap_or_default(), [&down, across], sums);
                    }
                });
            }
            Epilogue { bias: None, ..*epilogue }.apply(
                isa,
                first,
                [out.len().div_ceil(out_stride), outputs],
                out,
                out_stride,
            );
        });
    }
}

/// Writes the sum of the bias, which may be empty, and of the runs in `data` that start at each of `down` plus each of `across`.
#[inline(always)]
fn sum_runs<S: Simd>(s: S, bias: &[f32], data: &[f32], [down, across]: [&[usize]; 2], sums: &mut [f32]) {
    for (first, sums) in (0..).step_by(S::LANES).zip(sums.chunks_mut(S::LANES)) {
        let mut total = if bias.is_empty() { s.zero() } else { s.load_partial(&bias[first..]) };
        for line in down {
            for column in across {
                total = total + s.load_partial(&data[line + column + first..]);
            }
        }
        total.store_partial(sums);
    }
}

/// Each `(tap, output)` of the axis that reads this input.
fn senders(axis: Axis, input: usize) -> impl Iterator<Item = (usize, usize)> {
    let position = input + axis.padding;
    let first = position.saturating_sub((axis.kernel - 1) * axis.dilation).div_ceil(axis.stride);
    (first..axis.output.min(position / axis.stride + 1)).filter_map(move |output| {
        let offset = position - output * axis.stride;
        if axis.dilation == 1 {
            Some((offset, output))
        } else {
            offset.is_multiple_of(axis.dilation).then(|| (offset / axis.dilation, output))
        }
    })
}
