use unjit_kernels::rnn::Cell;

use crate::{Result, Tensor};

pub(crate) trait RnnKernels {
    /// The output and the new memory of a cell, given its two products. All are contiguous float32 matrices.
    fn update_cell(
        &self,
        cell: Cell,
        from_input: &Tensor,
        from_hidden: &Tensor,
        memory: &Tensor,
    ) -> Result<[Tensor; 2]>;
}
