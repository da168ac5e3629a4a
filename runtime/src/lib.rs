//! Optimizes and runs the graph of unjit.

#[macro_use]
mod error;
#[macro_use]
mod tensor;

mod backend;
mod context;
mod fuse;
mod host;
mod ir;
mod map;
mod model;
mod ops;
mod passes;
mod plan;
mod value;

pub use context::{Context, Limits, with_host};
pub use error::{Error, ErrorKind, Result};
pub use model::{Method, Missing, Model, Options, Saved, State, restore};
pub use plan::{Profile, StepProfile};
pub use tensor::*;
pub use unjit_cpu::Threads;
pub use value::*;
