//! NVIDIA's driver, NVRTC, cuBLASLt and cuDNN, as unjit uses them. All are opened at run time, so one binary serves
//! every machine.
//!
//! Work goes to a device's primary context, and runs in the order in which it was submitted, from whichever thread and
//! on whichever stream. So memory may be reused as soon as its last use has been submitted. A [`Scope`] chooses the
//! stream, and gathers launches so that they can go as one graph.

#[macro_use]
mod library;

mod api;
mod cache;
mod command;
mod compiler;
mod device;
mod error;
mod graphs;
mod kernel;
mod memory;
mod order;
mod pool;
mod routines;
mod scope;

pub use compiler::{Compiled, Target, compile};
pub use device::Device;
pub use error::{Error, Result};
pub use kernel::{Arguments, Grid, Kernel, Module};
pub use library::suggest_folders;
pub use memory::Memory;
pub use order::Stream;
pub use routines::{Addresses, Convolution, Element, Epilogue, Library, LibraryActivation, Matrices, Product, Task};
pub use scope::Scope;
