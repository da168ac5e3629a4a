//! The CUDA driver and NVRTC, as unjit uses them. Both are opened at run time, so one binary serves every machine.
//!
//! All work goes to the legacy default stream of a device's primary context. So it runs in the order in which it was
//! queued, from whichever thread, and memory may be reused as soon as its last use has been queued.

mod blas;
mod cache;
mod compiler;
mod device;
mod error;
mod kernel;
mod library;
mod memory;
mod pool;

pub use blas::{Blas, Gemm, Matrices};
pub use compiler::{Compiled, Target, compile};
pub use device::Device;
pub use error::{Error, Result};
pub use kernel::{Arguments, Grid, Kernel, Module};
pub use library::suggest_folders;
pub use memory::Memory;
