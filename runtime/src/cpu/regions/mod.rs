//! The kernels of regions. All compute in float32, and decline float64.

mod bottleneck;
mod concat;
mod gated;
mod layer;
mod mapped;
mod norm;
mod rnn;
mod spectrogram;
mod widened;

use layer::PackedLayer;
use unjit_graph::DType;

use super::Cpu;
use crate::backend::{Kernel, Region, RegionKernels, Spectrogram, SpectrogramKernel, WeightCache};
use crate::{Context, Result, Tensor, Value};

impl RegionKernels for Cpu {
    fn prepare(&self, cx: &Context, region: &Region, cache: &WeightCache) -> Result<Option<Box<dyn Kernel>>> {
        let kernel = match region.weight_dtype() {
            Some(DType::F16 | DType::BF16) if matches!(region, Region::MappedLayer { .. }) => None,
            Some(dtype @ (DType::F16 | DType::BF16)) => {
                boxed(self.in_float32(cx, region, cache)?.map(|kernel| widened::Widened { dtype, kernel }))
            }
            Some(DType::F32) => self.in_float32(cx, region, cache)?,
            None if matches!(region, Region::NormOfSum(_)) => self.in_float32(cx, region, cache)?,
            _ => None,
        };
        Ok(kernel)
    }

    fn prepare_spectrogram(&self, cx: &Context, region: &Spectrogram) -> Result<Option<Box<dyn SpectrogramKernel>>> {
        Ok(spectrogram::TiledSpectrogram::new(cx, region)?.map(|kernel| Box::new(kernel) as _))
    }
}

impl Cpu {
    /// A kernel that takes and gives float32, whatever the dtype of the weights.
    fn in_float32(&self, cx: &Context, region: &Region, cache: &WeightCache) -> Result<Option<Box<dyn Kernel>>> {
        let pack = |layer| PackedLayer::new(*self, layer, cache);
        Ok(match region {
            Region::Layer(layer) => boxed(pack(layer)),
            Region::MappedLayer { layer, map, operands } => {
                boxed(pack(layer).and_then(|layer| mapped::MappedLayer::new(layer, map, *operands)))
            }
            Region::Bottleneck(block) => boxed(bottleneck::PackedBottleneck::new(*self, block, cache)),
            Region::Gated(layer) => boxed(pack(layer).map(gated::GatedLayer)),
            Region::Concat(parts) => boxed(concat::ChannelConcat::new(*self, parts, cache)),
            Region::NormOfSum(norm) => boxed(norm::NormOfSum::new(cx, norm)?),
            Region::RecurrentCell { cell, weights } => boxed(rnn::PackedCell::new(cx, *cell, weights, cache)?),
            Region::RecurrentNetwork { network, weights } => {
                boxed(rnn::PackedNetwork::new(cx, *network, weights, cache)?)
            }
        })
    }
}

fn boxed(kernel: Option<impl Kernel + 'static>) -> Option<Box<dyn Kernel>> {
    kernel.map(|kernel| Box::new(kernel) as _)
}

/// A float32 tensor that has elements.
fn float32(value: &Value) -> Option<&Tensor> {
    value.as_tensor().filter(|x| x.dtype() == DType::F32 && x.numel() > 0)
}

/// Once a weight is packed, only a replay reads it. If it lies in a mapped file, its pages can go until then.
fn release_source(weight: &Tensor) {
    unjit_graph::file::release_pages(weight.storage().addresses());
}
