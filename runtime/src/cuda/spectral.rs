//! Short-time Fourier transforms.

use unjit_graph::DType;
use unjit_kernels::fft::{Padding, SMALLEST_OVERLAP, Transform};

use super::fft::{FRAMING, ROWS, STOCKHAM, TILE, Tiling};
use super::launch::{Out, items, tasks};
use super::source::Source;
use super::{Cuda, real_variant};
use crate::backend::{Framing, SpectralKernels, WindowedClips};
use crate::{Result, Tensor};

pub(super) static FRAMES: Source = Source {
    name: "frames",
    files: &[FRAMING, include_str!("kernels/frames.cu")],
    variants: &["Real=float", "Real=double"],
};

pub(super) static ISTFT: Source = Source {
    name: "istft",
    files: &[STOCKHAM, FRAMING, TILE, include_str!("kernels/istft.cu")],
    variants: &["Real=float"],
};

/// As in `kernels/istft.cu`.
const STRETCH: usize = 4096;

/// The kernels' `Framing`, for clips of so many samples.
pub(super) fn framing_of(Framing { len, hop, count, lead, padding }: Framing, samples: usize) -> [usize; 6] {
    let padding = match padding {
        Padding::Zeros => 0,
        Padding::Reflect => 1,
        Padding::Replicate => 2,
        Padding::Circular => 3,
    };
    [samples, len, hop, count, lead, padding]
}

pub(super) fn tiling_of(framing: Framing) -> Result<Tiling> {
    Tiling::new(framing.len, true, DType::F32).ok_or_else(|| invalid!("frames of {} fit in no tile", framing.len))
}

impl SpectralKernels for Cuda {
    fn fft(&self, x: &Tensor, transform: Transform, scale: f64) -> Result<Tensor> {
        self.transform_rows(x, transform, scale)
    }

    fn frames(&self, clips: &Tensor, framing: Framing) -> Result<Tensor> {
        let sizes = [clips.size(0)?, framing.count, framing.len];
        self.rearrange("cut_frames", clips, &sizes, framing_of(framing, clips.size(1)?))
    }

    fn overlap_add(&self, frames: &Tensor, hop: usize) -> Result<Tensor> {
        let framing = Framing { len: frames.size(2)?, hop, count: frames.size(1)?, lead: 0, padding: Padding::Zeros };
        let samples = framing.len + (framing.count - 1) * hop;
        self.rearrange("overlap_add", frames, &[frames.size(0)?, samples], framing_of(framing, samples))
    }

    fn tiles_frames_of(&self, len: usize) -> bool {
        Tiling::new(len, true, DType::F32).is_some()
    }

    fn stft(&self, &WindowedClips { ref clips, ref window, framing, scale }: &WindowedClips) -> Result<Tensor> {
        let out = self.output(DType::C64, &[clips.size(0)?, framing.count, framing.len / 2 + 1])?;
        let (tiling, roots) = (tiling_of(framing)?, self.roots(framing.len, DType::F32)?);
        let (frames, framing) = (clips.size(0)? * framing.count, framing_of(framing, clips.size(1)?));
        self.launch(
            self.kernel(&ROWS, real_variant(DType::F32), "stft")?,
            tiling.grid(frames),
            &[&Out(&out), clips, window, &roots, &tiling.plan, &framing, &scale, &frames],
        )?;
        Ok(out)
    }

    fn istft(
        &self,
        x: &Tensor,
        window: &Tensor,
        framing: Framing,
        scale: f64,
        samples: usize,
    ) -> Result<Option<Tensor>> {
        let (out, stretches) = (self.output(DType::F32, &[x.size(0)?, samples])?, samples.div_ceil(STRETCH));
        let (plan, roots) = (tiling_of(framing)?.plan, self.roots(framing.len, DType::F32)?);
        let (framing, count) = (framing_of(framing, samples), x.size(0)? * stretches);
        let fault = self.fault_word()?;
        self.launch(
            self.kernel(&ISTFT, real_variant(DType::F32), "istft")?,
            tasks(count),
            &[
                &Out(&out),
                x,
                window,
                &roots,
                &plan,
                &framing,
                &scale,
                &SMALLEST_OVERLAP,
                &Out(&fault),
                &stretches,
                &count,
            ],
        )?;
        Ok(Some(out))
    }
}

impl Cuda {
    fn rearrange(&self, name: &'static str, x: &Tensor, sizes: &[usize], framing: [usize; 6]) -> Result<Tensor> {
        let (out, parts) = (self.output(x.dtype(), sizes)?, 1 + usize::from(x.dtype().is_complex()));
        let (kernel, count) = (self.kernel(&FRAMES, real_variant(x.dtype()), name)?, out.numel() * parts);
        self.launch(kernel, items(count), &[&Out(&out), x, &framing, &parts, &count])?;
        Ok(out)
    }
}
