//! Converts TorchScript files to the graph of unjit.

pub mod convert;
mod load;
pub mod module;
pub mod operators;
pub mod schema;

pub use load::{File, LoadError, LoadOptions, Loader, libtorch, load};
