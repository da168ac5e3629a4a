//! Sums, means and maxima of bags of embeddings.

use unjit_graph::DType;
use unjit_graph::ops::ElementwiseOp;

use super::{select, store};
use crate::backend::{Bags, Combine};
use crate::ops::Args;
use crate::{Context, Result, Tensor, Value};

fn vector(items: &[i64]) -> Result<Tensor> {
    Tensor::from_slice(items, &[items.len()])
}

pub(super) fn embedding_bag(cx: &Context, args: Args) -> Result<Value> {
    let (weight, indices, offsets): (&Tensor, &Tensor, &Tensor) = (args.get(0)?, args.get(1)?, args.get(2)?);
    let (mode, scales, padding): (i64, Option<&Tensor>, Option<i64>) = (args.get(3)?, args.get(4)?, args.get(6)?);
    ensure!(matches!(indices.rank(), 1 | 2), "the indices must be a vector or a matrix, not {indices:?}");
    ensure!(offsets.rank() == 1, "the offsets must be a vector, not {offsets:?}");
    ensure!((0..3).contains(&mode), "the mode of a bag is 0, 1 or 2, not {mode}");
    let scales_fit = scales.is_none_or(|scales| mode == 0 && scales.numel() == indices.numel());
    ensure!(scales_fit, "per-sample weights need the mode \"sum\", and one weight for each index");
    let padding = padding.map(|index| crate::wrap_index(index, weight.size(0)?)).transpose()?;
    let (rows, mut bounds) = (cx.to_vec::<i64>(indices)?, cx.to_vec::<i64>(offsets)?);
    if !args.get::<bool>(5)? {
        bounds.push(rows.len() as i64);
    }
    let ordered = bounds.is_sorted() && bounds.last().is_some_and(|&last| last <= rows.len() as i64);
    ensure!(ordered && (bounds[0] == 0 || bounds.len() == 1), "the offsets must rise from 0 and stay in the indices");

    let (mut places, mut bags, mut counts) = (Vec::new(), Vec::new(), Vec::new());
    for (bag, pair) in (0..).zip(bounds.windows(2)) {
        places.extend((pair[0]..pair[1]).filter(|&at| Some(rows[at as usize]) != padding.map(|row| row as i64)));
        counts.push((places.len() - bags.len()) as i64);
        bags.resize(places.len(), bag);
    }
    let bags = vector(&bags)?;
    let no_winners = || cx.full(&[counts.len()], 0, DType::I64);
    let (used, height) = (&rows[..bounds[bounds.len() - 1].max(0) as usize], weight.size(0)? as i64);
    let is_plain = mode != 2 && weight.rank() == 2 && matches!(indices.dtype(), DType::I32 | DType::I64);
    if is_plain
        && used.iter().all(|row| (0..height).contains(row))
        && scales.is_none_or(|scales| scales.dtype() == weight.dtype())
    {
        let scales = scales.map(|scales| cx.contiguous(scales)).transpose()?;
        let members = Bags { rows: used, bounds: &bounds, scales: scales.as_ref(), padding, averages: mode == 1 };
        if let Some(sums) = cx.backend.sum_bags(weight, &members)? {
            return Ok((sums, bags, vector(&counts)?, no_winners()?).into());
        }
    }
    let places = vector(&places)?;
    let pick = |all: &Tensor| cx.index_select(&cx.reshape(all, &[all.numel()])?, 0, &places);
    let rows = pick(indices)?;
    let mut members = cx.embedding(weight, &rows)?;
    if let Some(scales) = scales {
        members = cx.mul(&members, &pick(scales)?.unsqueeze(1)?)?;
    }
    let result = cx.full(&[counts.len(), weight.size(1)?], 0, weight.dtype())?;
    if mode == 2 {
        // PyTorch keeps the running maximum unless a row is greater, so a NaN counts only in a bag's first row.
        let bag_before = cx.pad(&bags, &[1, 0], "constant", Some((-1).into()))?.narrow(0, 0, bags.numel())?;
        let follows = cx.binary(ElementwiseOp::Equal, &bags, &bag_before)?;
        let is_skipped = cx.mul(&cx.unary(ElementwiseOp::IsNan, &members)?, &follows.unsqueeze(1)?)?;
        members = cx.select_where(&is_skipped, f64::NEG_INFINITY, &members)?;
    }
    let name = ["sum", "mean", "amax"][mode as usize];
    store::reduce(cx, &result, &|x| select::slices(cx, x, 0, &bags, false), &members, Some(name), mode == 0)?;

    let mut winners = no_winners()?;
    if mode == 2 {
        let wins = cx.binary(ElementwiseOp::Equal, &members, &cx.embedding(&result, &bags)?)?;
        winners = cx.full(result.sizes(), 0, DType::I64)?;
        cx.combine_slices(&winners, &bags, &cx.mul(&wins, &cx.cast(&rows, DType::I64)?.unsqueeze(1)?)?, Combine::Max)?;
    }
    Ok((result, bags, vector(&counts)?, winners).into())
}
