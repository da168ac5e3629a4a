//! Tests of the `unjit` crate, through its public API. One program, since each would link the whole runtime.

mod api;
mod gradients;
mod models;
mod mutation;
mod operators;
mod release_0_1_0;
