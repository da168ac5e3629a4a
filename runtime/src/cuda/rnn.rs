//! Recurrent cells.

use unjit_cpu::rnn::Cell;

use super::Cuda;
use crate::backend::RnnKernels;
use crate::{Result, Tensor};

impl RnnKernels for Cuda {
    fn update_cell(
        &self,
        cell: Cell,
        from_input: &Tensor,
        from_hidden: &Tensor,
        memory: &Tensor,
    ) -> Result<[Tensor; 2]> {
        self.host.update_cell(cell, from_input, from_hidden, memory)
    }
}
