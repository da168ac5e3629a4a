//! The CUDA back end. Each family's file launches the kernels of `kernels/`, and leaves to the host what has none.
//!
//! A tensor's storage moves to whichever side reads it, so the host's kernels take any tensor as it is.

mod attention;
mod convolution;
mod copy;
mod coverage;
mod dense;
mod detect;
pub(crate) mod faults;
mod fft;
mod index;
mod launch;
mod linalg;
mod map;
mod norm;
mod pool;
mod quantized;
mod random;
mod reduce;
mod resample;
mod rnn;
mod scan;
mod sort;
mod source;
mod spectral;
mod spectrogram;
mod tables;
mod teams;

pub(crate) use coverage::runs_on_host;
pub use map::MapOnDevices;
pub(crate) use quantized::CenteredFilters;
pub use source::kernel_sources;
pub(crate) use spectrogram::SpectrogramKernel;
use unjit_cpu::Threads;
use unjit_cuda::Device;
use unjit_graph::DType;

use crate::backend::Placement;
use crate::host::Host;
use crate::{Error, Result};

pub(crate) struct Cuda {
    device: &'static Device,
    host: Host,
}

impl Cuda {
    pub fn new(device: &'static Device, threads: Threads) -> Cuda {
        Cuda { device, host: Host { threads } }
    }

    pub fn wait(&self) -> Result<()> {
        self.device.wait().map_err(Error::of_device)
    }
}

impl Placement for Cuda {
    fn cuda(&self) -> Option<&Cuda> {
        Some(self)
    }
}

/// The variant of a source for the precision of this dtype.
fn real_variant(dtype: DType) -> &'static str {
    if dtype.real() == DType::F64 { "Real=double" } else { "Real=float" }
}
