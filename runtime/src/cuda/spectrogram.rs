//! The fused spectrogram, whose kernel is generated with a model's own elementwise stages in it.

use unjit_driver::Kernel;
use unjit_graph::DType;
use unjit_graph::ops::ElementwiseOp;
use unjit_kernels::fft::{Level, Order};

use super::fft::{FRAMING, STOCKHAM, TILE};
use super::launch::Out;
use super::source::complete;
use super::spectral::{framing_of, tiling_of};
use super::{Cuda, map};
use crate::backend::{Spectrogram, SpectrogramKernel, WindowedClips, filter_spans};
use crate::expr::Expression;
use crate::{Context, Result, Tensor};

/// What follows the transform, ready on one device.
struct GeneratedSpectrogram {
    cuda: Cuda,
    kernel: Kernel,
    level: Level,
    /// A matrix with a row for each filter, and the bins between which each row is not zero.
    filters: Option<(Tensor, Tensor)>,
}

/// None if a map needs the host.
fn source(maps: [Option<&Expression>; 2]) -> Option<String> {
    let functions = map::float_functions(["map_level", "map_band"].into_iter().zip(maps))?;
    let kernel = include_str!("kernels/spectrogram.cu");
    Some(complete(&["#define Real float\n", &functions, STOCKHAM, FRAMING, TILE, kernel].concat()))
}

pub(super) fn sample_source() -> Option<(String, String)> {
    let maps = [ElementwiseOp::Sqrt, ElementwiseOp::Log10].map(Expression::single);
    Some(("spectrogram".to_owned(), source(maps.each_ref().map(Some))?))
}

pub(super) fn prepare(cuda: Cuda, region: &Spectrogram) -> Result<Option<Box<dyn SpectrogramKernel>>> {
    let Some(source) = source([region.map_levels.as_ref(), region.map_bands.as_ref()]) else { return Ok(None) };
    let with_spans = |matrix: &Tensor| {
        let spans: Vec<_> = filter_spans(matrix)?.into_iter().flat_map(|span| [span.start, span.end]).collect();
        cuda.table_of(&spans).map(|spans| (matrix.clone(), spans))
    };
    let filters = region.filters.as_ref().map(with_spans).transpose()?;
    let kernel = cuda.generated_kernel(&source, "spectrogram")?;
    Ok(Some(Box::new(GeneratedSpectrogram { cuda, kernel, level: region.level, filters })))
}

impl SpectrogramKernel for GeneratedSpectrogram {
    fn levels(&self, _: &Context, input: &WindowedClips, order: Order) -> Result<Tensor> {
        let Self { cuda, kernel, level, filters } = self;
        let &WindowedClips { ref clips, ref window, framing, scale } = input;
        let (matrix, spans) = filters.as_ref().map(|(matrix, spans)| (matrix, spans)).unzip();
        let height = matrix.map_or(framing.len / 2 + 1, |matrix| matrix.sizes()[0]);
        let strides = matrix.map_or([0; 2], |matrix| [matrix.strides()[0], matrix.strides()[1]]);
        let out = cuda.output(DType::F32, &[clips.size(0)?, crate::checked_numel(&[framing.count, height])?])?;
        let (tiling, roots) = (tiling_of(framing)?, cuda.roots(framing.len, DType::F32)?);
        let (frames, framing) = (clips.size(0)? * framing.count, framing_of(framing, clips.size(1)?));
        let (is_power, frames_are_inner) = (*level == Level::Power, order == Order::BinsByFrames);
        let bank = ((matrix, spans), strides);
        cuda.launch(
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
