//! Elementwise programs.

use super::Cuda;
use crate::backend::MapKernels;
use crate::map::{Compiled, Operand, Shape};
use crate::{Result, Tensor};

impl MapKernels for Cuda {
    fn map(&self, compiled: &Compiled, operands: &[Operand], shape: Shape) -> Result<Tensor> {
        self.host.map(compiled, operands, shape)
    }
}
