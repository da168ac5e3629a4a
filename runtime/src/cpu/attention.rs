use unjit_graph::DType;
use unjit_kernels::attention::{Attention, Heads};

use super::Cpu;
use crate::backend::{AttentionKernels, AttentionOperands};
use crate::{Buffer, Result, Tensor, dense_strides};

fn heads(x: &Tensor) -> Result<Heads<'_>> {
    Ok(Heads { data: x.elements()?, strides: [0, 1, 2].map(|dim| x.strides()[dim]) })
}

impl AttentionKernels for Cpu {
    fn attention(&self, operands: &AttentionOperands) -> Result<Tensor> {
        let AttentionOperands { query, key, value, mask, mask_replaces, causal, scale, softmax, order } = operands;
        let attention = Attention {
            batch: query.sizes()[0],
            heads: query.sizes()[1],
            group: query.sizes()[1] / key.sizes()[1],
            queries: query.sizes()[2],
            keys: key.sizes()[2],
            key_width: key.sizes()[3],
            value_width: value.sizes()[3],
            query: heads(query)?,
            key: heads(key)?,
            value: heads(value)?,
            mask: mask.as_ref().map(heads).transpose()?,
            scale: *scale as f32,
            mask_replaces: *mask_replaces,
            causal: *causal,
            softmax: *softmax,
            output_order: *order,
        };
        let sizes = [attention.batch, attention.heads, attention.queries, attention.value_width];
        let mut output = Buffer::new(&sizes)?;
        attention.apply(self.threads, &mut output);
        Tensor::from_buffer(output, DType::F32, &sizes, dense_strides(&sizes, [3, order[2], order[1], order[0]]))
    }
}
