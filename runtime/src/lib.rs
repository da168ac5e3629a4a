//! Optimizes and runs the graph of unjit.

#[macro_use]
mod error;
#[macro_use]
mod tensor;

mod backend;
mod context;
mod cuda;
mod fuse;
mod host;
mod ir;
mod map;
mod model;
mod ops;
mod passes;
mod plan;
mod value;

pub use context::{Context, Limits, with_device, with_host};
pub use cuda::kernel_sources;
pub use error::{Error, ErrorKind, Result};
pub use model::{Method, Missing, Model, Options, Saved, State, restore};
pub use plan::{Profile, StepProfile};
pub use tensor::*;
pub use unjit_cpu::Threads;
pub use unjit_cuda::{Device, suggest_folders};
pub use value::*;
