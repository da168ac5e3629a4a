//! The CUDA back end. Each family's file launches the kernels of `kernels/`, and leaves to the host what has none.
//!
//! A tensor's storage moves to whichever side reads it, so the host's kernels take any tensor as it is.

mod attention;
mod convolution;
mod copy;
mod coverage;
mod dense;
mod detect;
mod faults;
mod fft;
mod format;
mod index;
mod launch;
mod layers;
mod libraries;
mod linalg;
mod map;
mod norm;
mod operands;
mod pool;
mod quantized;
mod random;
mod reduce;
mod regions;
mod resample;
mod rnn;
mod scan;
mod sort;
mod source;
mod spectral;
mod spectrogram;
mod tables;
mod teams;
mod tiling;

pub(crate) use coverage::runs_on_host;
pub use source::kernel_sources;
use unjit_driver::{Device, Element};
use unjit_graph::DType;
use unjit_kernels::Threads;

use crate::backend::Queue;
use crate::cpu::Cpu;
use crate::{Error, Result};

#[derive(Clone, Copy)]
pub(crate) struct Cuda {
    device: &'static Device,
    host: Cpu,
    /// What a library may round the factors of float32 layers to.
    precision: Element,
}

impl Cuda {
    pub fn new(device: &'static Device, threads: Threads) -> Cuda {
        Cuda { device, host: Cpu { threads }, precision: Element::F32 }
    }
}

impl Queue for Cuda {
    fn wait(&self) -> Result<()> {
        self.device.wait().map_err(Error::of_device)
    }
}

/// Gives the driver back the memory that unjit keeps on this GPU for later calls.
pub fn empty_cache(device: &Device) -> Result<()> {
    tables::drop_tables();
    device.empty_cache().map_err(Error::of_device)
}

/// The variant of a source for the precision of this dtype.
fn real_variant(dtype: DType) -> &'static str {
    if dtype.real() == DType::F64 { "Real=double" } else { "Real=float" }
}
