//! The fused spectrogram, whose kernel is generated with a model's own elementwise stages in it.

use unjit_cpu::fft::{Level, Order};
use unjit_cuda::Kernel;
use unjit_graph::DType;
use unjit_graph::ops::ElementwiseOp;

use super::fft::{FRAMING, STOCKHAM, TILE};
use super::launch::Out;
use super::source::complete;
use super::spectral::{framing_of, tiling_of};
use super::{Cuda, map};
use crate::backend::Framing;
use crate::map::Map;
use crate::{Result, Tensor};

/// What follows the transform, ready on one device.
pub(crate) struct SpectrogramKernel {
    kernel: Kernel,
    level: Level,
    /// A matrix with a row for each filter, and the bins between which each row is not zero.
    filters: Option<(Tensor, Tensor)>,
}

/// None if a map needs the host.
fn source(maps: [Option<&Map>; 2]) -> Option<String> {
    let functions = map::float_functions(["map_level", "map_band"].into_iter().zip(maps))?;
    let kernel = include_str!("kernels/spectrogram.cu");
    Some(complete(&["#define Real float\n", &functions, STOCKHAM, FRAMING, TILE, kernel].concat()))
}

pub(super) fn sample_source() -> Option<(String, String)> {
    let maps = [ElementwiseOp::Sqrt, ElementwiseOp::Log10].map(|op| Some(Map::single(op)));
    Some(("spectrogram".to_owned(), source(maps)?))
}

fn spans_of(matrix: &Tensor) -> Result<Vec<usize>> {
    let (weights, bins, strides) = (matrix.elements::<f32>()?, matrix.size(1)?, matrix.strides());
    let span = |filter: usize| {
        let used = |bin: &usize| weights[filter * strides[0] + bin * strides[1]] != 0.0;
        // A row of zeros still reads one bin, so that a frame of NaN gives NaN as the full product does.
        [(0..bins).find(used).unwrap_or(0), (0..bins).rfind(used).unwrap_or(0) + 1]
    };
    Ok((0..matrix.size(0)?).flat_map(span).collect())
}

impl Cuda {
    /// `maps` come before and after the filters, whose `matrix` is a constant.
    pub(crate) fn spectrogram_kernel(
        &self,
        level: Level,
        maps: [Option<&Map>; 2],
        matrix: Option<&Tensor>,
    ) -> Result<SpectrogramKernel> {
        let Some(source) = source(maps) else { unsupported!("this spectrogram as one kernel on CUDA") };
        let filters = matrix.map(|matrix| self.table_of(&spans_of(matrix)?).map(|spans| (matrix.clone(), spans)));
        Ok(SpectrogramKernel {
            kernel: self.generated_kernel(&source, "spectrogram")?,
            level,
            filters: filters.transpose()?,
        })
    }

    /// From `[clips, samples]` to `[clips, elements]`.
    pub(crate) fn spectrogram(
        &self,
        SpectrogramKernel { kernel, level, filters }: &SpectrogramKernel,
        (clips, window): &(Tensor, Tensor),
        framing: Framing,
        scale: f64,
        order: Order,
    ) -> Result<Tensor> {
        let (matrix, spans) = filters.as_ref().map(|(matrix, spans)| (matrix, spans)).unzip();
        let height = matrix.map_or(framing.len / 2 + 1, |matrix| matrix.sizes()[0]);
        let strides = matrix.map_or([0; 2], |matrix| [matrix.strides()[0], matrix.strides()[1]]);
        let out = self.output(DType::F32, &[clips.size(0)?, crate::checked_numel(&[framing.count, height])?])?;
        let (tiling, roots) = (tiling_of(framing)?, self.roots(framing.len, DType::F32)?);
        let (frames, framing) = (clips.size(0)? * framing.count, framing_of(framing, clips.size(1)?));
        let (is_power, frames_are_inner) = (*level == Level::Power, order == Order::BinsByFrames);
        let bank = ((matrix, spans), strides);
        self.launch(
            *kernel,
            tiling.grid(frames),
            &[
                &Out(&out),
                clips,
                window,
                &roots,
                &bank,
                &tiling.plan,
                &framing,
                &scale,
                &is_power,
                &frames_are_inner,
                &height,
                &frames,
            ],
        )?;
        Ok(out)
    }
}
