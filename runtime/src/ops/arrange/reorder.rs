//! Repeats, flips and rolls.

use smallvec::smallvec;
use unjit_graph::DType;

use crate::{
    Buffer, Context, Dims, Ints, MemoryFormat, Result, Tensor, Value, checked_numel, contiguous_strides, resized,
    wrap_dims,
};

pub(super) fn tile(cx: &Context, x: &Tensor, mut repeats: Dims) -> Result<Tensor> {
    while repeats.len() < x.rank() {
        repeats.insert(0, 1);
    }
    let added = repeats.len() - x.rank();
    let (mut sizes, mut split_sizes, mut split_strides) = (Dims::new(), Dims::new(), Dims::new());
    for (dim, &count) in repeats.iter().enumerate() {
        let (size, stride) = dim.checked_sub(added).map_or((1, 0), |dim| (x.sizes()[dim], x.strides()[dim]));
        sizes.push(size.saturating_mul(count));
        for (size, stride) in [(count, 0), (size, stride)].into_iter().filter(|(size, _)| *size != 1) {
            split_sizes.push(size);
            split_strides.push(stride);
        }
    }
    cx.copy(&x.as_strided(split_sizes, split_strides, x.offset())?, MemoryFormat::Contiguous)?.view(&sizes)
}

pub(super) fn repeat_each(cx: &Context, x: &Tensor, repeats: &Value, dim: Option<i64>) -> Result<Tensor> {
    let x = if dim.is_some() { x.clone() } else { cx.reshape(x, &[x.numel()])? };
    let dim = x.dim(dim.unwrap_or(0))?;
    let count: usize = match repeats {
        Value::Tensor(counts) if counts.numel() == 1 && counts.rank() <= 1 => Value::from(counts.item()?).get()?,
        Value::Tensor(counts) => {
            let fits = counts.sizes() == [x.sizes()[dim]] && matches!(counts.dtype(), DType::I32 | DType::I64);
            ensure!(fits, "the repeats {counts:?} are not one integer for each of {} slices", x.sizes()[dim]);
            return cx.index_select(&x, dim as i64, &repeated_indices(&cx.to_vec(counts)?)?);
        }
        count => count.get()?,
    };
    let split = x.unsqueeze(dim as i64 + 1)?;
    let copies = cx.copy(&split.expand(&resized(&split, dim + 1, count))?, MemoryFormat::Contiguous)?;
    copies.view(&resized(&x, dim, x.sizes()[dim].saturating_mul(count)))
}

fn repeated_indices(counts: &[i64]) -> Result<Tensor> {
    ensure!(counts.iter().all(|&count| count >= 0), "a number of repeats is negative");
    let sizes = [counts.iter().fold(0usize, |total, &count| total.saturating_add(count as usize))];
    let (mut indices, mut start) = (Buffer::<i64>::new(&sizes)?, 0);
    for (index, &count) in (0..).zip(counts) {
        indices[start..][..count as usize].fill(index);
        start += count as usize;
    }
    Tensor::new(indices, &sizes)
}

impl Context<'_> {
    pub(crate) fn flip(&self, x: &Tensor, dims: &[i64]) -> Result<Tensor> {
        wrap_dims(dims, x.rank())?.into_iter().filter(|_| x.numel() > 1).try_fold(x.clone(), |x, dim| {
            let size = x.sizes()[dim];
            self.select_in_layout(&x, dim, &Tensor::from_fn(size, |at| (size - 1 - at) as i64)?)
        })
    }
}

pub(super) fn roll(cx: &Context, x: &Tensor, shifts: Ints, dims: Ints) -> Result<Tensor> {
    if dims.is_empty() && shifts.len() == 1 {
        return roll(cx, &cx.reshape(x, &[x.numel()])?, shifts, Ints::from_slice(&[0]))?.view(x.sizes());
    }
    ensure!(shifts.len() == dims.len() && !dims.is_empty(), "the shifts {shifts:?} do not match the dims {dims:?}");
    shifts.into_iter().zip(dims).try_fold(x.clone(), |x, (shift, dim)| {
        let dim = x.dim(dim)?;
        if x.numel() <= 1 {
            return Ok(x);
        }
        let size = x.sizes()[dim];
        let moved = shift.rem_euclid(size as i64) as usize;
        cx.concat(&[x.narrow(dim, size - moved, moved)?, x.narrow(dim, 0, size - moved)?], dim as i64)
    })
}

pub(super) fn reallocate(cx: &Context, x: &Tensor, sizes: Dims, format: Option<MemoryFormat>) -> Result<Tensor> {
    if format.is_none() && *x.sizes() == sizes[..] {
        return Ok(x.clone());
    }
    let strides = format.unwrap_or(MemoryFormat::Contiguous).strides_like(&sizes, &contiguous_strides(&sizes))?;
    let held = (x.storage().len() / x.dtype().size()).saturating_sub(x.offset());
    let missing = checked_numel(&sizes)?.saturating_sub(held);
    let mut memory = x.as_strided(smallvec![held], smallvec![1], x.offset())?;
    if missing > 0 {
        memory = cx.pad(&memory, &[0, missing as i64], "constant", None)?;
    }
    memory.as_strided(sizes, strides, memory.offset())
}
