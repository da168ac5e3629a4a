//! Pooling and resizing, which keep the scale and the zero point.

use unjit_graph::ops::PoolOp;
use unjit_kernels::quantized::{Blend, Reduction};

use super::encoding::Encoding;
use super::ordinary::Call;
use crate::ops::pool::windows;
use crate::ops::resample::{Stretch, stretches};
use crate::{Error, ErrorKind, Result, Tensor};

pub(super) fn pool(call: Call, op: PoolOp) -> Result<Tensor> {
    let (cx, x, rank) = (call.cx, call.args.get::<&Tensor>(0)?, call.args.get::<usize>(1)?);
    let encoding = Encoding::of(x)?;
    if !encoding.is_bytes() && op == PoolOp::Max {
        return call.on_integers(None)?.get();
    }
    let fits = (1..=3).contains(&rank) && (rank + 1..=rank + 2).contains(&x.rank());
    ensure!(fits, "pooling over {rank} dimensions needs one or two more than that, unlike {x:?}");
    let is_batch = x.rank() == rank + 2;
    let batch = if is_batch { x.clone() } else { x.unsqueeze(0)? };
    let (pooling, sizes) = windows(op, call.args, &batch)?;
    // PyTorch has no contiguous kernel for averages in three dimensions.
    let is_channels_last = is_batch && x.is_channels_last() || op == PoolOp::Average && rank == 3;
    let reduction = match op {
        PoolOp::Max => Reduction::Max,
        PoolOp::AdaptiveAverage if !is_channels_last => Reduction::StoredAverage { offset: encoding.shift() as i32 },
        PoolOp::Average if !is_channels_last => Reduction::ShiftedAverage { offset: encoding.shift() as i32 },
        _ => Reduction::Average,
    };
    let bytes = encoding.unsigned(cx, &cx.channels_last(&batch)?)?;
    let result =
        encoding.finish(cx, cx.backend.pool_bytes((&bytes, encoding.affine()), &pooling, reduction, &sizes)?)?;
    let result = if is_channels_last { result } else { cx.contiguous(&result)? };
    if is_batch { Ok(result) } else { result.select(0, 0) }
}

pub(super) fn resize(call: Call) -> Result<Tensor> {
    let (Call { cx, args, .. }, x) = (call, call.args.get::<&Tensor>(0)?);
    match (args.get(3)?, x.rank(), args.get(5)?) {
        ("nearest" | "nearest-exact", ..) => return call.on_integers(None)?.get(),
        ("linear", 4, false) => {}
        _ => return call.refuse(),
    }
    let (encoding, stretches) = (Encoding::of(x)?, stretches(x, args.get(1)?, args.get(2)?, args.get(4)?, true)?);
    if stretches.iter().all(|stretch| stretch.size == stretch.new_size) {
        return Ok(x.clone());
    }
    let fused = x.is_channels_last();
    let (rows, columns) = (blends(stretches[0], fused)?, blends(stretches[1], fused)?);
    let bytes = encoding.unsigned(cx, &cx.channels_last(x)?)?;
    let result =
        encoding.finish(cx, cx.backend.resize_bytes((&bytes, encoding.affine()), [&rows, &columns], fused)?)?;
    if fused { Ok(result) } else { cx.contiguous(&result) }
}

fn blends(stretch: Stretch, fused: bool) -> Result<Vec<Blend>> {
    let Stretch { size, new_size, scale, align_corners, .. } = stretch;
    let ratio = match scale {
        _ if align_corners => (size - 1) as f32 / (new_size - 1).max(1) as f32,
        Some(scale) if scale > 0.0 => scale.recip() as f32,
        _ => size as f32 / new_size as f32,
    };
    let mut blends = Vec::new();
    blends.try_reserve_exact(new_size).map_err(|_| Error::new(ErrorKind::OutOfMemory, "the new size is too large"))?;
    for index in 0..new_size {
        let position = match index as f32 {
            index if align_corners => ratio * index,
            index if fused => ratio.mul_add(index + 0.5, -0.5).max(0.0),
            index => (ratio * (index + 0.5) - 0.5).max(0.0),
        };
        let first = (position as usize).min(size - 1);
        blends.push(Blend { sources: [first, (first + 1).min(size - 1)], weight: position - first as f32 });
    }
    Ok(blends)
}
