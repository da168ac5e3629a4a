//! Images read between their pixels.

mod filter;
mod grid;
mod resize;

pub(crate) use filter::Stretch;
pub(crate) use resize::stretches;
use unjit_graph::DType;
use unjit_graph::ops::ResampleOp;

use super::{Args, Family};
use crate::{Context, Result, Tensor, Value};

impl Family for ResampleOp {
    fn run(self, cx: &Context, args: Args) -> Result<Value> {
        match self {
            ResampleOp::Resize => args.call(cx, resize::resize),
            ResampleOp::GridSample => args.call(cx, grid::grid_sample),
            ResampleOp::AffineGrid => args.call(cx, grid::affine_grid),
            ResampleOp::DeformableConvolution => args.call(cx, grid::deformable_convolution),
        }
    }
}

/// The dtype that a batch of images is sampled in.
pub(super) fn sampling_dtype(x: &Tensor) -> Result<DType> {
    ensure!(x.dtype().is_float(), "expected images of floats, not {x:?}");
    check_pixels(x)?;
    Ok(x.dtype().promote(DType::F32))
}

fn check_pixels(x: &Tensor) -> Result<()> {
    let pixels: usize = x.sizes().iter().skip(2).product();
    ensure!(x.rank() > 2 && pixels > 0, "expected a batch of images that have channels and pixels, not {x:?}");
    if i32::try_from(pixels).is_err() {
        unsupported!("sampling an image of {pixels} pixels");
    }
    Ok(())
}

/// `x` in a dtype and a layout that the kernels take.
fn prepared(cx: &Context, x: &Tensor, dtype: DType) -> Result<Tensor> {
    if x.suggests_channels_last() { cx.channels_last(&cx.cast(x, dtype)?) } else { cx.contiguous_as(x, dtype) }
}
