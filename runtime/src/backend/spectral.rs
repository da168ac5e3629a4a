use unjit_kernels::fft::{Padding, Transform};

use crate::backend::WindowedClips;
use crate::{Result, Tensor};

/// How clips are cut into frames.
#[derive(Clone, Copy)]
pub(crate) struct Framing {
    pub len: usize,
    pub hop: usize,
    /// How many frames each clip has.
    pub count: usize,
    /// How many samples of padding the first frame starts with.
    pub lead: usize,
    pub padding: Padding,
}

/// All arguments are contiguous, and none is empty. Elements are real or complex floats of 32 or 64 bits.
pub(crate) trait SpectralKernels {
    /// Transforms the last dimension, and multiplies by `scale`.
    fn fft(&self, x: &Tensor, transform: Transform, scale: f64) -> Result<Tensor>;

    /// From `[clips, samples]` to `[clips, frames, len]`.
    fn frames(&self, clips: &Tensor, framing: Framing) -> Result<Tensor>;

    /// Adds up `[clips, frames, len]` to `[clips, len + (frames - 1) * hop]`.
    fn overlap_add(&self, frames: &Tensor, hop: usize) -> Result<Tensor>;

    /// Whether `stft` and `istft` take frames of this length. Others go through the plain ops.
    fn tiles_frames_of(&self, len: usize) -> bool;

    /// From float32 `[clips, samples]` to `[clips, frames, len / 2 + 1]`, with no frames in memory.
    fn stft(&self, input: &WindowedClips) -> Result<Tensor>;

    /// The reverse, to `[clips, samples]`. None if the squared windows sum to almost nothing at some sample.
    fn istft(
        &self,
        x: &Tensor,
        window: &Tensor,
        framing: Framing,
        scale: f64,
        samples: usize,
    ) -> Result<Option<Tensor>>;
}
