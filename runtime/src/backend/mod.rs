//! What a device provides: a trait of kernels for each family of ops, and kernels for the [regions](Region) that it chooses.
//!
//! Ops check their arguments before they call a family's kernel. A region's kernel checks its own.

mod attention;
mod context;
mod convolution;
mod copy;
mod copying;
mod dense;
mod detect;
mod index;
mod layer;
mod linalg;
mod map;
mod network;
mod norm;
mod pool;
mod prepared;
mod quantized;
mod queue;
mod random;
mod reduce;
mod region;
mod resample;
mod rnn;
mod seeds;
mod sort;
mod spectral;
mod spectrogram;
mod weights;

pub(crate) use context::Work;
pub use context::{Context, Limits};
pub(crate) use convolution::{ConvSettings, ConvShape, per_axis};
pub(crate) use layer::{Activation, Layer, Product};
pub(crate) use network::{CellWeights, LayerWork, Network, batch_sizes_of, descending_counts, split_state};
pub(crate) use prepared::Prepared;
pub(crate) use seeds::Seeds;
pub(crate) use spectrogram::{Level, Order, Spectrogram, SpectrogramKernel, WindowedClips, filter_spans};
pub(crate) use weights::WeightCache;

macro_rules! backend {
    ($($module:ident::$kernels:ident,)*) => {
        $(pub(crate) use $module::*;)*

        pub(crate) trait Backend: $($kernels +)* Send + Sync {}

        impl<T: $($kernels +)* Send + Sync> Backend for T {}
    };
}

backend! {
    attention::AttentionKernels,
    copy::CopyKernels,
    dense::DenseKernels,
    detect::DetectKernels,
    index::IndexKernels,
    linalg::LinalgKernels,
    map::MapKernels,
    queue::Queue,
    region::RegionKernels,
    pool::PoolKernels,
    norm::NormKernels,
    quantized::QuantizedKernels,
    random::RandomKernels,
    reduce::ReduceKernels,
    resample::ResampleKernels,
    rnn::RnnKernels,
    sort::SortKernels,
    spectral::SpectralKernels,
}
