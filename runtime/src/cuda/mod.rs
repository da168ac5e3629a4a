//! The CUDA back end. Each family's file launches the kernels of `kernels/`, and leaves to the host what has none.
//!
//! A tensor's storage moves to whichever side reads it, so the host's kernels take any tensor as it is.

mod attention;
mod convolution;
mod copy;
mod coverage;
mod dense;
mod detect;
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
pub use source::kernel_sources;
use unjit_driver::Device;
use unjit_graph::DType;
use unjit_kernels::Threads;

use crate::backend::{Kernel, Queue, Region, RegionKernels, Spectrogram, SpectrogramKernel, WeightCache};
use crate::cpu::Cpu;
use crate::{Context, Error, Result};

#[derive(Clone, Copy)]
pub(crate) struct Cuda {
    device: &'static Device,
    host: Cpu,
}

impl Cuda {
    pub fn new(device: &'static Device, threads: Threads) -> Cuda {
        Cuda { device, host: Cpu { threads } }
    }
}

impl Queue for Cuda {
    fn wait(&self) -> Result<()> {
        self.device.wait().map_err(Error::of_device)
    }
}

impl RegionKernels for Cuda {
    fn prepare(&self, _: &Context, _: &Region, _: &WeightCache) -> Result<Option<Box<dyn Kernel>>> {
        Ok(None)
    }

    fn prepare_spectrogram(&self, _: &Context, region: &Spectrogram) -> Result<Option<Box<dyn SpectrogramKernel>>> {
        spectrogram::prepare(*self, region)
    }
}

/// The variant of a source for the precision of this dtype.
fn real_variant(dtype: DType) -> &'static str {
    if dtype.real() == DType::F64 { "Real=double" } else { "Real=float" }
}
