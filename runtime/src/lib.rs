//! Optimizes and runs the graph of unjit.

#[macro_use]
mod error;
#[macro_use]
mod tensor;

mod backend;
mod context;
mod host;
mod map;
mod ops;
mod value;

pub use context::{Context, Limits, with_host};
pub use error::{Error, ErrorKind, Result};
pub use tensor::*;
pub use value::*;
