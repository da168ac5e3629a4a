//! Copies that join, pad, repeat or reorder elements. All are composed of views, copies and indexing.

mod blocks;
mod join;
mod pad;
mod reorder;

use unjit_graph::ops::ArrangeOp;

use super::Args;
use crate::{Context, Dims, Ints, Result, Tensor, Value};
use crate::{channels_last_order, channels_last_strides, checked_numel, contiguous_strides};

pub(super) fn run(cx: &Context, op: ArrangeOp, args: Args) -> Result<Value> {
    match op {
        ArrangeOp::Concat => Ok(cx.concat(&args.get::<Vec<Tensor>>(0)?, args.get(1)?)?.into()),
        ArrangeOp::Stack => Ok(cx.stack(&args.get::<Vec<Tensor>>(0)?, args.get(1)?)?.into()),
        ArrangeOp::BlockDiagonal => args.call(cx, join::block_diagonal),
        ArrangeOp::Pad => Ok(cx.pad(args.get(0)?, &args.get::<Ints>(1)?, args.get(2)?, args.get(3)?)?.into()),
        ArrangeOp::Tile => args.call(cx, reorder::tile),
        ArrangeOp::RepeatEach => args.call(cx, reorder::repeat_each),
        ArrangeOp::Flip => Ok(cx.flip(args.get(0)?, &args.get::<Ints>(1)?)?.into()),
        ArrangeOp::Roll => args.call(cx, reorder::roll),
        ArrangeOp::EmbedDiagonal => args.call(cx, join::embed_diagonal),
        ArrangeOp::Reallocate => args.call(cx, reorder::reallocate),
        ArrangeOp::PixelShuffle => args.call(cx, blocks::pixel_shuffle),
        ArrangeOp::PixelUnshuffle => args.call(cx, blocks::pixel_unshuffle),
        ArrangeOp::ImageToColumns => args.call(cx, blocks::image_to_columns),
        ArrangeOp::ColumnsToImage => args.call(cx, blocks::columns_to_image),
    }
}

impl Tensor {
    /// PyTorch's `suggest_memory_format`: whether the strides are ordered as channels-last ones are, gaps or not.
    pub(crate) fn suggests_channels_last(&self) -> bool {
        let (sizes, strides, mut least) = (self.sizes(), self.strides(), 0);
        let follows = |dim: usize| {
            let fits = sizes[dim] > 0 && strides[dim] >= least && (dim > 0 || least != strides[1]);
            least = strides[dim].saturating_mul(sizes[dim]);
            fits
        };
        matches!(self.rank(), 4 | 5) && strides[1] > 0 && channels_last_order(self.rank()).all(follows)
    }
}

/// The strides of a new tensor.
pub(crate) fn strides_for(sizes: &[usize], channels_last: bool) -> Result<Dims> {
    checked_numel(sizes)?;
    Ok(if channels_last { channels_last_strides(sizes) } else { contiguous_strides(sizes) })
}

/// The sizes of `x`, with one changed.
pub(crate) fn resized(x: &Tensor, dim: usize, size: usize) -> Dims {
    let mut sizes = Dims::from_slice(x.sizes());
    sizes[dim] = size;
    sizes
}
