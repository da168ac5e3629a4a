//! Converts TorchScript files to the graph of unjit.

pub mod module;
pub mod schema;
