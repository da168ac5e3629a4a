//! Between padded sequences and packed ones, which hold only the rows of each step that are in use.

use crate::backend::{batch_sizes_of, descending_counts};
use crate::ops::dense::joined;
use crate::{Buffer, Context, Result, Scalar, Tensor};

/// For each number from zero, how many of the descending `counts` exceed it: lengths to batch sizes, and back.
fn conjugate(counts: &[usize]) -> Result<Tensor> {
    let mut result = Buffer::<i64>::new(&counts[..1])?;
    for (index, count) in result.iter_mut().enumerate() {
        *count = counts.partition_point(|&count| count > index) as i64;
    }
    Tensor::new(result, &counts[..1])
}

/// Calls `copy` with the matching views of `padded` and `packed`, once for each run of steps that have one batch size.
fn for_each_run(
    padded: &Tensor,
    packed: &Tensor,
    batch_sizes: &[usize],
    copy: impl Fn(&Tensor, &Tensor) -> Result<()>,
) -> Result<()> {
    let (mut step, mut row) = (0, 0);
    for run in batch_sizes.chunk_by(|a, b| a == b) {
        let block = padded.narrow(0, step, run.len())?.narrow(1, 0, run[0])?;
        copy(&block, &packed.narrow(0, row, run.len() * run[0])?.view(block.sizes())?)?;
        (step, row) = (step + run.len(), row + run.len() * run[0]);
    }
    Ok(())
}

pub(super) fn pack(cx: &Context, x: &Tensor, lengths: &Tensor) -> Result<(Tensor, Tensor)> {
    ensure!(x.rank() >= 2 && x.numel() > 0, "expected steps and a batch that are not empty, not {x:?}");
    let lengths = descending_counts(cx, lengths, "lengths")?;
    let fits = lengths.len() == x.size(1)? && lengths[0] <= x.size(0)?;
    ensure!(fits, "{} lengths up to {} do not fit the steps and the batch of {x:?}", lengths.len(), lengths[0]);
    let packed = cx.empty(&joined(&[lengths.iter().sum()], &x.sizes()[2..]), x.dtype())?;
    let batch_sizes = conjugate(&lengths)?;
    for_each_run(x, &packed, &batch_sizes_of(cx, &packed, &batch_sizes)?, |padded, packed| cx.write(packed, padded))?;
    Ok((packed, batch_sizes))
}

pub(super) fn unpack(
    cx: &Context,
    x: &Tensor,
    batch_sizes: &Tensor,
    padding: Scalar,
    total_length: i64,
) -> Result<(Tensor, Tensor)> {
    let batch_sizes = batch_sizes_of(cx, x, batch_sizes)?;
    let steps = if total_length > 0 { total_length as usize } else { batch_sizes.len() };
    ensure!(steps >= batch_sizes.len(), "total_length {steps} is below the longest length, {}", batch_sizes.len());
    let padded = cx.full(&joined(&[steps, batch_sizes[0]], &x.sizes()[1..]), padding, x.dtype())?;
    for_each_run(&padded, x, &batch_sizes, |padded, packed| cx.write(padded, packed))?;
    Ok((padded, conjugate(&batch_sizes)?))
}

pub(super) fn pad(cx: &Context, sequences: Vec<Tensor>, batch_first: bool, padding: f64, side: &str) -> Result<Tensor> {
    ensure!(matches!(side, "left" | "right"), "the padding side must be left or right, not {side:?}");
    let Some(first) = sequences.first() else { bail!("there are no sequences to pad") };
    let longest = sequences.iter().try_fold(0, |longest, x| x.size(0).map(|length| length.max(longest)))?;
    let leading = if batch_first { [sequences.len(), longest] } else { [longest, sequences.len()] };
    let padded = cx.full(&joined(&leading, &first.sizes()[1..]), padding, first.dtype())?;
    for (index, sequence) in (0..).zip(&sequences) {
        let length = sequence.size(0)?;
        let start = if side == "left" { longest - length } else { 0 };
        cx.write(&padded.select(i64::from(!batch_first), index)?.narrow(0, start, length)?, sequence)?;
    }
    Ok(padded)
}
