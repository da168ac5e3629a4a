use super::{Prepared, Reduction};
use crate::expr::{Operand, Program, Shape};
use crate::{Result, Tensor};

/// A program, and what each back end has made of it.
pub(crate) struct Compiled {
    pub program: Program,
    pub prepared: Prepared,
}

pub(crate) trait MapKernels {
    /// A new tensor of this shape, to which the operands broadcast. They have the types that the program was made for.
    fn map(&self, compiled: &Compiled, operands: &[Operand], shape: Shape) -> Result<Tensor>;

    /// What [`reduce`](super::ReduceKernels::reduce) gives for the result of `map`, which has elements. None has the
    /// caller run the two in turn.
    fn reduce_map(
        &self,
        _compiled: &Compiled,
        _operands: &[Operand],
        _shape: &Shape,
        _reduction: Reduction,
        _dims: &[usize],
        _sizes: &[usize],
    ) -> Result<Option<Tensor>> {
        Ok(None)
    }
}
