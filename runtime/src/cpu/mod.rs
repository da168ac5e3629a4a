//! The CPU back end: kernels on strided tensors of every dtype. The float32 and int8 ones call into `unjit_kernels`.

mod attention;
mod copy;
mod dense;
mod detect;
mod index;
mod linalg;
mod map;
mod norm;
mod pool;
mod quantized;
mod random;
mod reduce;
mod regions;
mod resample;
mod rnn;
mod sort;
mod spectral;

use unjit_kernels::Threads;

use crate::backend::Queue;

#[derive(Clone, Copy)]
pub(crate) struct Cpu {
    pub threads: Threads,
}

impl Queue for Cpu {
    fn wait(&self) -> crate::Result<()> {
        Ok(())
    }
}
