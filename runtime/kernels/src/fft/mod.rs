//! Fourier transforms, and the short-time transforms that are built on them.
//!
//! Complex numbers are pairs of floats. Batches of `f32` transforms run one to a SIMD lane, in a *tile*: a buffer whose
//! vector `i` holds float `i` of every transform. Butterflies then need no shuffles, and each later stage of a
//! spectrogram is a loop over whole vectors. rustfft takes `f64`, lone rows, and the lengths that tiles do not suit.

mod ahead;
mod bands;
mod butterflies;
mod frames;
mod istft;
mod lanes;
mod plan;
mod serial;
mod spectrogram;
#[cfg(test)]
mod tests;
mod tile;

pub use bands::Bands;
pub use frames::{Frames, Padding};
pub use istft::{Overlap, SMALLEST_OVERLAP, istft};
use plan::{Batch, Plan, Rows};
use serial::Serial;
pub use spectrogram::{Level, Order, Spectrogram, TileMap, stft};

use crate::Threads;
use crate::simd::Isa;

/// The floats of input that are worth a thread.
const GRAIN: usize = 1 << 14;

/// A discrete Fourier transform, with no normalization.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transform {
    /// The length of the signal, which is at least 1.
    pub len: usize,
    /// Whether the signal is real, so that the spectrum has only its first `len / 2 + 1` bins.
    pub real: bool,
    /// Whether it goes from the spectrum to the signal.
    pub inverse: bool,
}

impl Transform {
    /// The floats in a row of input, and in a row of output.
    fn widths(self) -> (usize, usize) {
        let (signal, spectrum) =
            if self.real { (self.len, self.len / 2 * 2 + 2) } else { (2 * self.len, 2 * self.len) };
        if self.inverse { (spectrum, signal) } else { (signal, spectrum) }
    }

    /// Transforms each row of `input`, and multiplies it by `scale`.
    pub fn run_f32(self, threads: Threads, input: &[f32], scale: f32, output: &mut [f32]) {
        self.run_with(Isa::best(), threads, input, scale, output);
    }

    /// Like [`Self::run_f32`].
    pub fn run_f64(self, threads: Threads, input: &[f64], scale: f64, output: &mut [f64]) {
        let (serial, (from, to)) = (Serial::cached(self), self.widths());
        threads.for_rows(output, to, GRAIN.div_ceil(from), |first, output| {
            serial.run(input[first * from..].chunks_exact(from), None, scale, output);
        });
    }

    fn run_with(self, isa: Isa, threads: Threads, input: &[f32], scale: f32, output: &mut [f32]) {
        let (plan, (from, to)) = (Plan::cached(self), self.widths());
        let batch = if plan.has_tiles() { isa.lanes() } else { 1 };
        threads.for_rows(output, batch * to, GRAIN.div_ceil(batch * from), |first, output| {
            let mut input = input[first * batch * from..].chunks(batch * from).peekable();
            for output in output.chunks_mut(batch * to) {
                let rows: Rows = input.next().unwrap_or_default().chunks_exact(from).collect();
                let next = input.peek().copied().unwrap_or_default();
                plan.to_rows(isa, &Batch { rows: &rows, window: None, scale, next }, output);
            }
        });
    }
}

pub(crate) fn release_plans() {
    plan::PLANS.clear();
    serial::PLANS.clear();
}
