use unjit_kernels::softmax::Softmax;

use crate::{Result, Tensor};

/// The tensors are float32 with sizes `[batch, heads, rows, _]`, none zero, and a last stride of 1.
pub(crate) struct AttentionOperands {
    pub query: Tensor,
    /// It has as many heads as `value`, and their number divides that of `query`.
    pub key: Tensor,
    pub value: Tensor,
    /// Added to the scores, whose sizes it has.
    pub mask: Option<Tensor>,
    /// Whether the mask is not added, but replaces the scores where it is not zero.
    pub mask_replaces: bool,
    pub causal: bool,
    pub scale: f64,
    pub softmax: Softmax,
    /// How the result nests its first three dimensions in memory, the outermost first.
    pub order: [usize; 3],
}

pub(crate) trait AttentionKernels {
    fn attention(&self, operands: &AttentionOperands) -> Result<Tensor>;
}
