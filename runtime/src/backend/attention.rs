use crate::{Result, Tensor};

/// The tensors are float32 with sizes `[batch, heads, rows, _]`, none zero, and a last stride of 1.
pub(crate) struct AttentionOperands {
    pub query: Tensor,
    /// It has as many heads as `value`, and their number divides that of `query`.
    pub key: Tensor,
    pub value: Tensor,
    /// Added to the scores, whose sizes it has.
    pub mask: Option<Tensor>,
    pub causal: bool,
    pub scale: f64,
    /// How the result nests its first three dimensions in memory, the outermost first.
    pub order: [usize; 3],
}

pub(crate) trait AttentionKernels {
    fn attention(&self, operands: &AttentionOperands) -> Result<Tensor>;
}
