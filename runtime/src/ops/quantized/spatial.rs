//! Pooling and resizing, which keep the scale and the zero point.

use unjit_cpu::quantized::Reduction;
use unjit_graph::ops::PoolOp;

use super::encoding::Encoding;
use super::ordinary::Call;
use crate::ops::pool::windows;
use crate::{Result, Tensor};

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
    let is_channels_last = is_batch && x.is_channels_last();
    let reduction = match op {
        PoolOp::Max => Reduction::Max,
        PoolOp::AdaptiveAverage if !is_channels_last => Reduction::StoredAverage { offset: encoding.shift() as i32 },
        _ => Reduction::Average,
    };
    let bytes = encoding.unsigned(cx, &cx.channels_last(&batch)?)?;
    let result =
        encoding.finish(cx, cx.backend.pool_bytes((&bytes, encoding.affine()), &pooling, reduction, &sizes)?)?;
    // A plain average is channels-last whatever its input is.
    let result = if is_channels_last || op == PoolOp::Average && is_batch { result } else { cx.contiguous(&result)? };
    if is_batch { Ok(result) } else { result.select(0, 0) }
}
