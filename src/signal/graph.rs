//! The signal functions, spelled in the ops that a model would use.

use unjit_graph::ops::ElementwiseOp::{Abs, Equal, Log10, Maximum, Pow, Where};
use unjit_graph::ops::{ArrangeOp, ContainerOp, DenseOp, ReduceOp, ScalarOp, SpectralOp, TensorOp, ViewOp};
use unjit_graph::{Cell, DType, Heap, Literal, Program, StoredTensor};
use unjit_importer::convert::{Emitter, Var, standalone};
use unjit_runtime::contiguous_strides;

use super::{Decibels, Layout, MelFilters, Padding, Spectrogram};
use crate::Result;

/// `torch.contiguous_format`.
const CONTIGUOUS: i64 = 0;

fn constant(heap: &mut Heap, elements: &[f32], sizes: &[usize]) -> Literal {
    let storage = heap.add_storage(elements.iter().flat_map(|element| element.to_le_bytes()).collect::<Vec<_>>());
    let (sizes, strides) = (sizes.to_vec(), contiguous_strides(sizes).to_vec());
    let tensor = StoredTensor {
        storage,
        dtype: DType::F32,
        sizes,
        strides,
        offset: 0,
        quantization: None,
        is_meta: false,
        requires_grad: false,
    };
    Literal::Cell(heap.add(Cell::Tensor(tensor)))
}

pub(super) fn spectrogram(settings: &Spectrogram, filters: Option<&MelFilters>) -> Result<Program> {
    let (mut heap, nfft) = (Heap::default(), settings.transform_len());
    let window = constant(&mut heap, &settings.weights(), &[nfft]);
    let matrix = match filters {
        Some(filters) => Some(constant(&mut heap, &filters.matrix(nfft)?, &[filters.count, nfft / 2 + 1])),
        None => None,
    };
    let mode = if settings.center == Some(Padding::Reflect) { "reflect" } else { "constant" };
    let (margins, hop) = (settings.margins().map(|margin| margin as i64), settings.window_step as i64);
    Ok(standalone("spectrogram", heap, |e, x| {
        let clips = x.op(ViewOp::To, DType::F32).op(ViewOp::Unsqueeze, 0).op(ViewOp::Flatten, (0, -2));
        let padded = clips.op(ArrangeOp::Pad, (margins, mode, ()));
        let spectrum = padded.op(SpectralOp::Stft, (nfft as i64, hop, (), window, false, mode, false, true, true, ()));
        let mut levels = spectrum.apply(Abs).op(Pow, i64::from(settings.power));
        if let Some(matrix) = matrix {
            levels = e.op(DenseOp::MatMul, (matrix, levels));
        }
        if settings.layout == Layout::TimeFrequency {
            levels = levels.op(ViewOp::Transpose, (1, 2));
        }
        levels = levels.op(ViewOp::Contiguous, CONTIGUOUS);
        if let Some(settings) = &settings.decibels {
            levels = decibels(e, levels, e.constant([1, 2]), settings);
        }
        let batch = x.apply(TensorOp::Sizes).op(ContainerOp::Slice, ((), -1, 1));
        let plane = levels.apply(TensorOp::Sizes).op(ContainerOp::Slice, (1, (), 1));
        levels.op(ViewOp::Reshape, batch.op(ContainerOp::Join, plane))
    }))
}

pub(super) fn to_decibels(settings: &Decibels) -> Program {
    standalone("to_decibels", Heap::default(), |e, x| {
        let dims = e.when(x.apply(TensorOp::Rank).op(ScalarOp::Less, 2), || e.constant(()), || e.constant([-2, -1]));
        decibels(e, x.op(ViewOp::To, DType::F32), dims, settings)
    })
}

/// With no reference, each slice along `dims` has its own.
fn decibels<'e>(e: &'e Emitter, levels: Var<'e>, dims: Var<'e>, settings: &Decibels) -> Var<'e> {
    let reference = settings.reference.map_or_else(
        || {
            let peak = levels.op(ReduceOp::Amax, (dims, true));
            peak.op(Equal, 0).op(Where, (1.0, peak))
        },
        |reference| e.constant(reference),
    );
    ((levels / reference).op(Maximum, 0.0).apply(Log10) * settings.multiplier).op(Maximum, settings.cutoff_db)
}
