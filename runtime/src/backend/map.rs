use crate::map::{Compiled, Operand, Shape};
use crate::{Result, Tensor};

pub(crate) trait MapKernels {
    /// A new tensor of this shape, to which the operands broadcast. They have the types that the program was made for.
    fn map(&self, compiled: &Compiled, operands: &[Operand], shape: Shape) -> Result<Tensor>;
}
