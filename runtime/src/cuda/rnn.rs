//! Recurrent cells.

use unjit_kernels::rnn::Cell;

use super::Cuda;
use super::launch::{Out, items};
use super::source::Source;
use crate::backend::RnnKernels;
use crate::{Result, Tensor};

pub(super) static RNN: Source = Source { name: "rnn", files: &[include_str!("kernels/rnn.cu")], variants: &[] };

impl RnnKernels for Cuda {
    fn update_cell(
        &self,
        cell: Cell,
        from_input: &Tensor,
        from_hidden: &Tensor,
        memory: &Tensor,
    ) -> Result<[Tensor; 2]> {
        let (sizes, count) = (memory.sizes(), memory.numel());
        let (output, kept) = (self.output(memory.dtype(), sizes)?, self.output(memory.dtype(), sizes)?);
        let kind: i32 = match cell {
            Cell::Lstm => 0,
            Cell::Gru => 1,
            Cell::Tanh => 2,
            Cell::Relu => 3,
        };
        self.launch(
            self.kernel(&RNN, "", "update_cell")?,
            items(count),
            &[&Out(&output), &Out(&kept), from_input, from_hidden, memory, &kind, &cell.gates(), &sizes[1], &count],
        )?;
        Ok([output, kept])
    }
}
