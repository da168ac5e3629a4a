//! Attention.

use unjit_graph::DType;
use unjit_kernels::softmax::Softmax;

use super::Cuda;
use super::launch::{BLOCK, Out, Words, tasks};
use super::source::Source;
use super::teams::TEAMS;
use super::tiling::{FEW, TILE, USUAL_TILE};
use crate::backend::{AttentionKernels, AttentionOperands};
use crate::{Result, Tensor, dense_strides};

pub(super) static ATTENTION: Source = Source {
    name: "attention",
    files: &[TEAMS, TILE, include_str!("kernels/attention.cu")],
    variants: &["T=float SIDE=4"],
};

impl AttentionKernels for Cuda {
    fn attention(&self, operands: &AttentionOperands) -> Result<Tensor> {
        let AttentionOperands { query, key, value, mask, mask_replaces, causal, scale, softmax, order } = operands;
        let ([batch, heads, queries, key_width], width) =
            ([0, 1, 2, 3].map(|dim| query.sizes()[dim]), value.sizes()[3]);
        let sizes = [batch, heads, queries, width];
        let result = self.output_with(DType::F32, &sizes, dense_strides(&sizes, [3, order[2], order[1], order[0]]))?;
        let counts = [heads, heads / key.sizes()[1], queries, key.sizes()[2], key_width, width];
        let flags = [*mask_replaces, *causal, *softmax == Softmax::Safe].map(usize::from);
        let strided = [query, key, value, mask.as_ref().unwrap_or(query), &result];
        let strides = strided.into_iter().flat_map(|x| x.strides()[..3].iter().copied());
        let attention: Words = counts.into_iter().chain(flags).chain(strides).collect();
        let (name, count) = if queries <= FEW {
            ("one_by_one", batch * heads * queries * width.div_ceil(BLOCK))
        } else {
            ("tiled_attention", batch * heads * queries.div_ceil(USUAL_TILE) * width.div_ceil(USUAL_TILE))
        };
        let kernel = self.kernel(&ATTENTION, ATTENTION.variants[0], name)?;
        self.launch(
            kernel,
            tasks(count),
            &[&Out(&result), query, key, value, mask, &attention, &count, &(*scale as f32)],
        )?;
        Ok(result)
    }
}
