//! The kernels of regions. They take float32 and the narrower floats, and decline the other dtypes.

mod layer;
mod norm;
mod rnn;

use unjit_graph::DType;

use super::{Cuda, spectrogram};
use crate::backend::{Kernel, Region, RegionKernels, Spectrogram, SpectrogramKernel, WeightCache};
use crate::{Context, Result, Tensor, Value};

impl RegionKernels for Cuda {
    fn prepare(&self, _: &Context, region: &Region, cache: &WeightCache) -> Result<Option<Box<dyn Kernel>>> {
        Ok(match region {
            Region::Layer(layer) => boxed(layer::FoldedLayer::new(*self, layer, cache)),
            Region::NormOfSum(norm) => boxed(norm::NormOfSum::new(*self, norm)?),
            Region::RecurrentCell { cell, weights } => boxed(rnn::FusedCell::new(*self, *cell, weights, cache)?),
            Region::RecurrentNetwork { network, weights } => {
                boxed(rnn::FusedNetwork::new(*self, *network, weights, cache)?)
            }
            // The others keep data in a CPU's caches. Their layers run one by one.
            _ => None,
        })
    }

    fn prepare_spectrogram(&self, _: &Context, region: &Spectrogram) -> Result<Option<Box<dyn SpectrogramKernel>>> {
        spectrogram::prepare(*self, region)
    }
}

fn boxed(kernel: Option<impl Kernel + 'static>) -> Option<Box<dyn Kernel>> {
    kernel.map(|kernel| Box::new(kernel) as _)
}

/// A tensor of this dtype that has elements.
fn tensor_of(dtype: DType, value: &Value) -> Option<&Tensor> {
    value.as_tensor().filter(|x| x.dtype() == dtype && x.numel() > 0)
}

/// A region's residual if it has none, or one like a result of this dtype and these sizes.
fn fitting_residual<'v>(residual: Option<&&'v Value>, dtype: DType, sizes: &[usize]) -> Option<Option<&'v Tensor>> {
    match residual {
        Some(residual) => tensor_of(dtype, residual).filter(|residual| residual.sizes() == sizes).map(Some),
        None => Some(None),
    }
}
