//! Fourier transforms.

use unjit_cpu::fft::Transform;

use super::Cuda;
use crate::backend::{Framing, SpectralKernels};
use crate::{Result, Tensor};

impl SpectralKernels for Cuda {
    fn fft(&self, x: &Tensor, transform: Transform, scale: f64) -> Result<Tensor> {
        self.host.fft(x, transform, scale)
    }

    fn frames(&self, clips: &Tensor, framing: Framing) -> Result<Tensor> {
        self.host.frames(clips, framing)
    }

    fn overlap_add(&self, frames: &Tensor, hop: usize) -> Result<Tensor> {
        self.host.overlap_add(frames, hop)
    }

    fn stft(&self, clips: &Tensor, window: &Tensor, framing: Framing, scale: f64) -> Result<Tensor> {
        self.host.stft(clips, window, framing, scale)
    }

    fn istft(
        &self,
        x: &Tensor,
        window: &Tensor,
        framing: Framing,
        scale: f64,
        samples: usize,
    ) -> Result<Option<Tensor>> {
        self.host.istft(x, window, framing, scale, samples)
    }
}
