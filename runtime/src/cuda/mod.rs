//! The CUDA back end. Each family's file launches the kernels of `kernels/`, and leaves to the host what has none.
//!
//! A tensor's storage moves to whichever side reads it, so the host's kernels take any tensor as it is.

mod attention;
mod convolution;
mod copy;
mod dense;
mod detect;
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
mod sort;
mod source;
mod spectral;
mod teams;

pub use map::MapOnDevices;
pub(crate) use quantized::CenteredFilters;
pub use source::kernel_sources;
use unjit_cpu::Threads;
use unjit_cuda::Device;

use crate::backend::Placement;
use crate::host::Host;

pub(crate) struct Cuda {
    device: &'static Device,
    host: Host,
}

impl Cuda {
    pub fn new(device: &'static Device, threads: Threads) -> Cuda {
        Cuda { device, host: Host { threads } }
    }
}

impl Placement for Cuda {
    fn cuda(&self) -> Option<&Cuda> {
        Some(self)
    }
}
