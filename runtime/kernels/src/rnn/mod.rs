//! Recurrent cells, alone and over whole sequences.

mod cell;
mod step;
#[cfg(test)]
mod tests;
mod weights;

pub use cell::Cell;
pub use step::{Direction, run_cell, run_sequence};
pub use weights::GateWeights;
