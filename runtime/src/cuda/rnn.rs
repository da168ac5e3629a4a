//! Recurrent cells.

use unjit_kernels::rnn::Cell;

use super::Cuda;
use super::launch::{Argument, Out, items};
use super::source::Source;
use crate::backend::RnnKernels;
use crate::{Result, Tensor};

pub(super) static RNN: Source = Source { name: "rnn", files: &[include_str!("kernels/rnn.cu")], variants: &[] };

/// The rows that a warp of `recurrent_step` takes, and its threads.
const ROWS: usize = 4;
const WARP: usize = 32;

fn number_of(cell: Cell) -> usize {
    match cell {
        Cell::Lstm => 0,
        Cell::Gru => 1,
        Cell::Tanh => 2,
        Cell::Relu => 3,
    }
}

/// One step in one direction, as `kernels/rnn.cu` explains it. Its tensors are float32 matrices with contiguous rows.
pub(super) struct RecurrentStep<'a> {
    pub from_input: Tensor,
    pub from_hidden: Option<Tensor>,
    pub weight: &'a Tensor,
    pub bias: Option<&'a Tensor>,
    /// The last step's output, which may have fewer rows or more.
    pub last: Option<Tensor>,
    pub initial: &'a Tensor,
    pub output: Tensor,
    pub hidden: Option<&'a Tensor>,
    pub memory: &'a Tensor,
    pub kept: &'a Tensor,
}

impl RecurrentStep<'_> {
    fn argument(&self) -> impl Argument {
        let products = ((&self.from_input, &self.from_hidden), (self.weight, self.bias));
        let start = (self.last.as_ref().map_or(0, |last| last.sizes()[0]), (&self.last, self.initial));
        let results = ((Out(&self.output), self.hidden.map(Out)), (self.memory, Out(self.kept)));
        ((self.output.sizes()[0], products), (start, results))
    }
}

impl Cuda {
    /// One launch for the steps of one direction or of both, whose outputs have the same strides.
    pub(super) fn recurrent_step(&self, cell: Cell, steps: &[RecurrentStep]) -> Result<()> {
        let (forward, backward) = (&steps[0], &steps[steps.len() - 1]);
        let (units, output_stride) = (forward.output.sizes()[1], forward.output.strides()[0]);
        let groups = forward.output.sizes()[0].max(backward.output.sizes()[0]).div_ceil(ROWS);
        let threads = steps.len() * groups * units * WARP;
        let sizes = [number_of(cell), cell.gates(), units, output_stride, groups, threads];
        let kernel = self.kernel(&RNN, "", "recurrent_step")?;
        self.launch(kernel, items(threads), &[&forward.argument(), &backward.argument(), &sizes])
    }
}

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
        let kind = number_of(cell) as i32;
        self.launch(
            self.kernel(&RNN, "", "update_cell")?,
            items(count),
            &[&Out(&output), &Out(&kept), from_input, from_hidden, memory, &kind, &cell.gates(), &sizes[1], &count],
        )?;
        Ok([output, kept])
    }
}
