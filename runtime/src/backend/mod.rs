//! The kernels that a device provides, a trait for each family. Ops check their arguments before they call one.

mod attention;
mod copy;
mod dense;
mod detect;
mod index;
mod linalg;
mod map;
mod norm;
mod placement;
mod pool;
mod quantized;
mod random;
mod reduce;
mod resample;
mod rnn;
mod sort;
mod spectral;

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
    placement::Placement,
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
