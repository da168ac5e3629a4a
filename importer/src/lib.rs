//! Converts TorchScript files to the graph of unjit.

mod load;
pub mod module;
pub mod schema;

pub use load::{File, LoadError, LoadOptions, Loader, libtorch, load};
