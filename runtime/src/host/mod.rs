//! The CPU back end: kernels on strided tensors of every dtype. The float32 and int8 ones call into `unjit_cpu`.

mod attention;
mod copy;
pub(crate) mod dense;
mod detect;
mod index;
mod linalg;
pub(crate) mod map;
mod norm;
mod pool;
mod quantized;
mod random;
mod reduce;
mod resample;
mod rnn;
mod sort;
pub(crate) mod spectral;
pub(crate) mod walk;

use unjit_cpu::Threads;

pub(crate) struct Host {
    pub threads: Threads,
}

impl crate::backend::Placement for Host {}
