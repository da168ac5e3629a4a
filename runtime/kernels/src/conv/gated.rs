//! A pointwise convolution of images whose channels are each multiplied by a gate, as in a squeeze-and-excitation.

use super::Filter;
use super::split::Split;
use crate::Threads;
use crate::gemm::{Epilogue, Matrix, gemm};
use crate::scratch::Scratch;
use crate::simd::{Floats, Simd, dispatch};

/// The gated values that are made at a time, unless that is fewer than `FEWEST_PIXELS`.
const BLOCK_FLOATS: usize = 4 << 10;
const FEWEST_PIXELS: usize = 60;

impl Filter {
    /// Fills the dense `out`. `gates` has a row for each image. Panics unless the filter has one tap and one group.
    pub fn convolve_gated(&self, threads: Threads, input: Matrix, gates: Matrix, out: &mut [f32], epilogue: &Epilogue) {
        let (weights, area) = (self.pointwise(), input.rows() / gates.rows());
        assert!([input, gates].iter().all(|matrix| matrix.columns() == self.inputs && matrix.strides()[1] == 1));
        assert!(epilogue.finish.is_none() && !epilogue.accumulate);
        Split::new(threads, [input.rows(), 1, self.inputs]).sum(self.isa, out, self.outputs, epilogue, &|piece, out, epilogue| {
            let (channels, weights) = (piece.channels.len(), weights.row_range(piece.channels.clone()));
            let [input, gates] = [input, gates].map(|matrix| matrix.column_range(piece.channels.clone()));
            let step = piece.lines.len().div_ceil(piece.lines.len().div_ceil(FEWEST_PIXELS.max(BLOCK_FLOATS / channels)));
            let mut gated = Scratch::new(step * channels);
            for (first, out) in piece.lines.step_by(step).zip(out.chunks_mut(step * self.outputs)) {
                let pixels = first..first + out.len() / self.outputs;
                dispatch!(self.isa, s => for image in pixels.start / area..pixels.end.div_ceil(area) {
                    let own = pixels.start.max(image * area)..pixels.end.min((image + 1) * area);
                    apply_gates(s, input.row_range(own.clone()), gates.row(image), &mut gated[(own.start - first) * channels..]);
                });
                let gated = Matrix::new(&gated, pixels.len(), channels, channels);
                gemm(Threads::ONE, gated, weights, out, self.outputs, &epilogue.for_rows(pixels));
            }
        });
    }
}

#[inline(always)]
fn apply_gates<S: Simd>(s: S, pixels: Matrix, gates: &[f32], out: &mut [f32]) {
    let whole = gates.len() / S::LANES * S::LANES;
    for (pixel, out) in (0..pixels.rows()).zip(out.chunks_exact_mut(gates.len())) {
        let values = pixels.row(pixel);
        let vectors = values.chunks_exact(S::LANES).zip(gates.chunks_exact(S::LANES));
        for (out, (values, gates)) in out.chunks_exact_mut(S::LANES).zip(vectors) {
            (s.load(values) * s.load(gates)).store(out);
        }
        if whole < gates.len() {
            (s.load_partial(&values[whole..]) * s.load_partial(&gates[whole..])).store_partial(&mut out[whole..]);
        }
    }
}
