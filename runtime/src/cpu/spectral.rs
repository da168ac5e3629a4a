use std::ops::AddAssign;

use bytemuck::Pod;
use unjit_graph::DType;
use unjit_kernels::fft::{self, Frames, Overlap, Transform};

use super::Cpu;
use crate::backend::{Framing, SpectralKernels, WindowedClips};
use crate::{Buffer, Dims, Result, Tensor, contiguous_strides};

/// The elements that are worth a thread.
const GRAIN: usize = 1 << 15;
/// The tiled kernels hold a frame for each SIMD lane.
const LONGEST_TILED_FRAME: usize = 1 << 16;

/// A contiguous tensor that `fill` writes as plain `T`s, of which a complex number is two.
fn filled<T: Pod>(dtype: DType, sizes: &[usize], fill: impl FnOnce(&mut [T]) -> Result<()>) -> Result<Tensor> {
    let mut buffer = Buffer::<T>::new(&[crate::checked_numel(sizes)?, dtype.size() / size_of::<T>()])?;
    fill(&mut buffer)?;
    Tensor::from_buffer(buffer, dtype, sizes, contiguous_strides(sizes))
}

/// Float32 clips and their window, as the kernels take them.
pub(super) fn frames_of(input: &WindowedClips) -> Result<Frames<'_>> {
    let Framing { hop, count: per_clip, lead, padding, .. } = input.framing;
    let (signal, window, clips) = (input.clips.elements()?, input.window.elements()?, input.clips.sizes()[0]);
    Ok(Frames { signal, clips, per_clip, hop, lead, padding, window, scale: input.scale as f32 })
}

impl SpectralKernels for Cpu {
    fn fft(&self, x: &Tensor, transform: Transform, scale: f64) -> Result<Tensor> {
        let (dtype, len) = match transform {
            Transform { len, real: true, inverse: true } => (x.dtype().real(), len),
            Transform { len, real: true, .. } => (x.dtype().complex(), len / 2 + 1),
            Transform { len, .. } => (x.dtype(), len),
        };
        let sizes: Dims = x.sizes()[..x.rank() - 1].iter().copied().chain([len]).collect();
        if dtype.real() == DType::F64 {
            filled(dtype, &sizes, |output| x.raw().map(|x| transform.run_f64(self.threads, x, scale, output)))
        } else {
            filled(dtype, &sizes, |output| x.raw().map(|x| transform.run_f32(self.threads, x, scale as f32, output)))
        }
    }

    fn frames(&self, clips: &Tensor, framing: Framing) -> Result<Tensor> {
        match clips.dtype().size() {
            4 => self.frames_of_width::<u32>(clips, framing),
            8 => self.frames_of_width::<u64>(clips, framing),
            _ => self.frames_of_width::<[u64; 2]>(clips, framing),
        }
    }

    fn overlap_add(&self, frames: &Tensor, hop: usize) -> Result<Tensor> {
        match frames.dtype().real() {
            DType::F64 => self.overlap_add_of::<f64>(frames, hop),
            _ => self.overlap_add_of::<f32>(frames, hop),
        }
    }

    fn tiles_frames_of(&self, len: usize) -> bool {
        len <= LONGEST_TILED_FRAME
    }

    fn stft(&self, input: &WindowedClips) -> Result<Tensor> {
        let sizes = [input.clips.sizes()[0], input.framing.count, input.framing.len / 2 + 1];
        filled(DType::C64, &sizes, |output| frames_of(input).map(|frames| fft::stft(self.threads, &frames, output)))
    }

    fn istft(
        &self,
        x: &Tensor,
        window: &Tensor,
        framing: Framing,
        scale: f64,
        samples: usize,
    ) -> Result<Option<Tensor>> {
        let Framing { hop, count: per_clip, lead, .. } = framing;
        let overlap = Overlap { per_clip, hop, window: window.elements()?, scale: scale as f32, lead, samples };
        let sizes = [x.sizes()[0], samples];
        let mut output = Buffer::new(&sizes)?;
        fft::istft(self.threads, x.raw()?, &overlap, &mut output).then(|| Tensor::new(output, &sizes)).transpose()
    }
}

impl Cpu {
    fn frames_of_width<T: Pod + Send + Sync>(&self, clips: &Tensor, framing: Framing) -> Result<Tensor> {
        let Framing { len, hop, count, lead, padding } = framing;
        let (signal, samples) = (clips.raw::<T>()?, clips.sizes()[1]);
        filled(clips.dtype(), &[clips.sizes()[0], count, len], |output| {
            self.threads.for_rows(output, len, GRAIN.div_ceil(len), |first, frames| {
                for (index, frame) in (first..).zip(frames.chunks_exact_mut(len)) {
                    let start = (index % count * hop).cast_signed() - lead.cast_signed();
                    padding.copy(&signal[index / count * samples..][..samples], start, frame);
                }
            });
            Ok(())
        })
    }

    fn overlap_add_of<T: Pod + Send + Sync + AddAssign>(&self, frames: &Tensor, hop: usize) -> Result<Tensor> {
        let (clips, count, len) = (frames.sizes()[0], frames.sizes()[1], frames.sizes()[2]);
        let (span, parts, source) =
            (len + (count - 1) * hop, frames.dtype().size() / size_of::<T>(), frames.raw::<T>()?);
        filled::<T>(frames.dtype(), &[clips, span], |output| {
            self.threads.limit(source.len(), GRAIN).for_chunks(output, span * parts, |clip, sums| {
                sums.fill(T::zeroed());
                for (index, frame) in source.chunks_exact(len * parts).skip(clip * count).take(count).enumerate() {
                    sums[index * hop * parts..].iter_mut().zip(frame).for_each(|(sum, &sample)| *sum += sample);
                }
            });
            Ok(())
        })
    }
}
