use unjit_kernels::rnn::Cell;

use super::Cpu;
use crate::backend::RnnKernels;
use crate::{Buffer, Result, Tensor};

impl RnnKernels for Cpu {
    fn update_cell(
        &self,
        cell: Cell,
        from_input: &Tensor,
        from_hidden: &Tensor,
        memory: &Tensor,
    ) -> Result<[Tensor; 2]> {
        let sizes = memory.sizes();
        let (mut output, mut kept) = (Buffer::new(sizes)?, Buffer::new(sizes)?);
        kept.copy_from_slice(memory.elements()?);
        cell.update(sizes[1], from_input.elements()?, from_hidden.elements()?, &mut kept, &mut output);
        Ok([Tensor::new(output, sizes)?, Tensor::new(kept, sizes)?])
    }
}
