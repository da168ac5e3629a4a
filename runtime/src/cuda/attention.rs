//! Attention.

use super::Cuda;
use crate::backend::{AttentionKernels, AttentionOperands};
use crate::{Result, Tensor};

impl AttentionKernels for Cuda {
    fn attention(&self, operands: &AttentionOperands) -> Result<Tensor> {
        self.host.attention(operands)
    }
}
