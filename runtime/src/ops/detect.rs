//! Boxes: their overlaps, and the features inside them.

use unjit_graph::DType;
use unjit_graph::ops::DetectOp;

use super::resample::sampling_dtype;
use super::{Args, Family};
use crate::backend::{BinMethod, Binning};
use crate::{Context, Dims, Result, Tensor, Value};

impl Family for DetectOp {
    fn run(self, cx: &Context, args: Args) -> Result<Value> {
        match self {
            DetectOp::SuppressOverlaps => args.call(cx, suppress_overlaps),
            DetectOp::RotatedOverlap => args.call(cx, rotated_overlap),
            DetectOp::RegionAlign => {
                let samples = args.get::<i64>(5)?.max(0) as usize;
                bin_regions(cx, args, BinMethod::Align { samples, aligned: args.get(6)? })
            }
            DetectOp::RegionPool => bin_regions(cx, args, BinMethod::Pool),
        }
    }
}

fn check_boxes(boxes: &Tensor, width: usize) -> Result<()> {
    let fits = boxes.rank() == 2 && boxes.sizes()[1] == width && boxes.dtype().is_float();
    ensure!(fits, "expected a row of {width} floats for each box, not {boxes:?}");
    Ok(())
}

fn suppress_overlaps(cx: &Context, boxes: &Tensor, scores: &Tensor, threshold: f64) -> Result<Tensor> {
    check_boxes(boxes, 4)?;
    ensure!(scores.sizes() == &boxes.sizes()[..1], "the scores {scores:?} are not one for each box of {boxes:?}");
    let order = cx.argsort(scores, 0, true, None)?;
    let ranked = cx.cast(&cx.index_select(boxes, 0, &order)?, boxes.dtype().promote(DType::F32))?;
    cx.index_select(&order, 0, &cx.backend.suppress_overlaps(&ranked, threshold)?)
}

fn rotated_overlap(cx: &Context, first: &Tensor, second: &Tensor) -> Result<Tensor> {
    let wide = |boxes| check_boxes(boxes, 5).and_then(|()| cx.contiguous_as(boxes, DType::F64));
    cx.cast(&cx.backend.rotated_overlap(&wide(first)?, &wide(second)?)?, DType::F32)
}

fn bin_regions(cx: &Context, args: Args, method: BinMethod) -> Result<Value> {
    let (x, regions, bins): (&Tensor, &Tensor, Dims) = (args.get(0)?, args.get(1)?, args.get(3)?);
    let (&[_, channels, _, _], &[rows @ (1..), columns @ (1..)]) = (x.sizes(), &bins[..]) else {
        bail!("expected images of 4 dimensions and a grid of bins, not {x:?} and {bins:?}");
    };
    check_boxes(regions, 5)?;
    let binning = Binning { scale: args.get(2)?, bins: [rows, columns], position_sensitive: args.get(4)?, method };
    let divides = !binning.position_sensitive || channels % (rows * columns) == 0;
    ensure!(divides, "{rows} by {columns} bins cannot share {channels} channels evenly");
    let dtype = sampling_dtype(x)?;
    let (images, regions) = (cx.channels_last(&cx.cast(x, dtype)?)?, cx.contiguous_as(regions, dtype)?);
    let (values, pixels) = cx.backend.bin_regions(&images, &regions, binning)?;
    let places = match pixels {
        Some(pixels) => cx.contiguous(&pixels)?,
        None if binning.position_sensitive => {
            Tensor::from_fn(channels, |channel| channel as i32)?.view(&values.sizes()[1..])?.expand(values.sizes())?
        }
        None => cx.empty(&[0], DType::I32)?,
    };
    Ok((cx.contiguous_as(&values, x.dtype())?, places).into())
}
