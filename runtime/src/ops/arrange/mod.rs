//! Copies that join, pad, repeat or reorder elements. All are composed of views, copies and indexing.

mod blocks;
mod join;
mod pad;
mod reorder;

use unjit_graph::ops::ArrangeOp;

use super::{Args, Fact, Family, Input, Layout};
use crate::{Context, Ints, Result, Tensor, Value};

impl Family for ArrangeOp {
    fn run(self, cx: &Context, args: Args) -> Result<Value> {
        match self {
            ArrangeOp::Concat => Ok(cx.concat(&args.get::<Vec<Tensor>>(0)?, args.get(1)?)?.into()),
            ArrangeOp::Stack => Ok(cx.stack(&args.get::<Vec<Tensor>>(0)?, args.get(1)?)?.into()),
            ArrangeOp::BlockDiagonal => args.call(cx, join::block_diagonal),
            ArrangeOp::Pad => args.call(cx, pad::checked),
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

    fn fact(self, inputs: &[Input]) -> Fact {
        match (self, inputs) {
            (ArrangeOp::Pad | ArrangeOp::Flip | ArrangeOp::Roll | ArrangeOp::PixelShuffle, [x, ..]) => x.alike(),
            _ => Fact::Unknown,
        }
    }

    fn layout(self) -> Layout {
        if self == ArrangeOp::Reallocate { Layout::Reveals } else { Layout::Inherits }
    }
}
