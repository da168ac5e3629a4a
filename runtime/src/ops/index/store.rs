//! Writes at places that tensors name.

use unjit_graph::DType;
use unjit_graph::ops::ElementwiseOp;

use super::{select, slice_index};
use crate::backend::{Combine, Selection};
use crate::ops::Args;
use crate::ops::tensor::fill_value;
use crate::{Context, MemoryFormat, Result, Scalar, Tensor, Value, wrap_dim};

/// Selects the same positions in any tensor of the target's sizes.
type Select<'a> = &'a dyn Fn(&Tensor) -> Result<Selection>;

fn source_for(cx: &Context, target: &Tensor, source: &Value) -> Result<Tensor> {
    let Value::Tensor(source) = source else { return fill_value(source.get()?, target.dtype()) };
    let fits = source.dtype() == target.dtype() || source.rank() == 0;
    ensure!(fits, "the source {source:?} must have the dtype of the target {target:?}");
    cx.cast(source, target.dtype())
}

fn put(cx: &Context, target: &Tensor, selection: &Selection, source: &Tensor, reduction: Combine) -> Result<()> {
    let mut source = if target.overlaps(source) { cx.copy(source, MemoryFormat::Preserve)? } else { source.clone() };
    while source.rank() > selection.sizes.len() && source.sizes()[0] == 1 {
        source = source.select(0, 0)?;
    }
    if *source.sizes() != selection.sizes[..] {
        source = source.expand(&selection.sizes)?;
    }
    cx.backend.put(target, selection, &source, reduction)
}

/// The number that changes nothing when it is combined with another.
fn identity(reduction: Combine, dtype: DType) -> Scalar {
    let (least, most) = match dtype {
        DType::Bool => (0.into(), 1.into()),
        DType::U8 => (0.into(), 255.into()),
        _ if dtype.is_integral() => {
            let most = i64::MAX >> (64 - 8 * dtype.size());
            ((-most - 1).into(), most.into())
        }
        _ => (f64::NEG_INFINITY.into(), f64::INFINITY.into()),
    };
    match reduction {
        Combine::Replace | Combine::Sum => 0.into(),
        Combine::Product => 1.into(),
        Combine::Max => least,
        Combine::Min => most,
    }
}

pub(super) fn reduce(
    cx: &Context,
    target: &Tensor,
    select: Select,
    source: &Tensor,
    name: Option<&str>,
    include_self: bool,
) -> Result<()> {
    let (dtype, selection) = (target.dtype(), select(target)?);
    let reduction = match name {
        None => Combine::Replace,
        Some("sum" | "add" | "mean") => Combine::Sum,
        Some("prod" | "multiply") => Combine::Product,
        Some("amax" | "max") if !dtype.is_complex() => Combine::Max,
        Some("amin" | "min") if !dtype.is_complex() => Combine::Min,
        Some(other) => bail!("{other:?} is not a reduction of {dtype} tensors"),
    };
    if !include_self {
        put(cx, target, &selection, &Tensor::scalar(identity(reduction, dtype), dtype)?, Combine::Replace)?;
    }
    put(cx, target, &selection, source, reduction)?;
    if name != Some("mean") {
        return Ok(());
    }
    let (counts, one) = (cx.full(target.sizes(), include_self, DType::I64)?, Tensor::scalar(1, DType::I64)?);
    put(cx, &counts, &select(&counts)?, &one, Combine::Sum)?;
    cx.combine_into(&counts, &one, Combine::Max)?;
    let divide = if dtype.is_integral() { ElementwiseOp::FloorDiv } else { ElementwiseOp::Div };
    cx.write(target, &cx.binary(divide, target, &counts)?)
}

impl Context<'_> {
    /// Combines `source` into `target`, whose elements may share memory.
    pub(crate) fn combine_into(&self, target: &Tensor, source: &Tensor, reduction: Combine) -> Result<()> {
        put(self, target, &select::whole(target)?, source, reduction)
    }

    /// Combines the slices of `source` into those of `target` that a vector names.
    pub(crate) fn combine_slices(
        &self,
        target: &Tensor,
        index: &Tensor,
        source: &Tensor,
        reduction: Combine,
    ) -> Result<()> {
        put(self, target, &select::slices(self, target, 0, index, false)?, source, reduction)
    }
}

pub(super) fn index_put(cx: &Context, target: &Tensor, args: Args) -> Result<()> {
    let indices: Vec<Option<Tensor>> = args.get(1)?;
    let selection = match &indices[..] {
        // A lone mask of rank 0 selects everything or nothing.
        [Some(mask)] if mask.rank() == 0 && mask.dtype() == DType::Bool => {
            select::advanced(cx, &target.unsqueeze(0)?, &[Some(mask.unsqueeze(0)?)])?
        }
        indices => select::advanced(cx, target, indices)?,
    };
    let reduction = if args.get(3)? { Combine::Sum } else { Combine::Replace };
    let source = source_for(cx, target, args.get(2)?)?;
    let fits = source.rank() <= selection.sizes.len() || source.numel() == 1;
    ensure!(fits, "the values {source:?} do not broadcast to the sizes {:?} that are indexed", selection.sizes);
    put(cx, target, &selection, &source, reduction)
}

pub(super) fn index_update(cx: &Context, target: &Tensor, args: Args) -> Result<()> {
    let (dim, index) = (wrap_dim(args.get(1)?, target.rank())?, args.get::<&Tensor>(2)?);
    let source = source_for(cx, target, args.get(3)?)?;
    // Filling is the one form that takes negative indices, or several for a tensor of rank 0.
    let reduction: Option<&str> = args.get(4)?;
    let is_fill = source.rank() == 0 && reduction.is_none();
    let index = if is_fill && index.rank() <= 1 { index.clone() } else { slice_index(target, index)? };
    let fits_at = |at: usize| source.sizes()[at] == if at == dim { index.numel() } else { target.sizes()[at] };
    let has_rank = source.rank() == target.rank() || (source.rank() == 1 && target.rank() == 0 && reduction.is_none());
    let fits = is_fill || (has_rank && (0..source.rank()).all(fits_at));
    ensure!(fits, "the source {source:?} is not {} slices of {target:?} along dimension {dim}", index.numel());
    reduce(cx, target, &|x| select::slices(cx, x, dim, &index, is_fill), &source, reduction, args.get(5)?)
}

pub(super) fn scatter(cx: &Context, target: &Tensor, args: Args) -> Result<()> {
    let (dim, index, mut source) = (args.get(1)?, args.get::<&Tensor>(2)?, source_for(cx, target, args.get(3)?)?);
    if index.numel() == 0 {
        return wrap_dim(dim, target.rank()).map(drop);
    }
    ensure!(source.rank() == 0 || source.rank() == index.rank().max(1), "{source:?} and {index:?} differ in rank");
    for at in 0..source.rank() {
        source = source.narrow(at, 0, index.sizes().get(at).copied().unwrap_or(1))?;
    }
    reduce(cx, target, &|x| select::elements(cx, x, dim, index), &source, args.get(4)?, args.get(5)?)
}

pub(super) fn put_flat(cx: &Context, target: &Tensor, index: &Tensor, source: &Tensor, accumulate: bool) -> Result<()> {
    let fits = source.numel() == index.numel() && source.dtype() == target.dtype();
    ensure!(fits, "the source {source:?} is not one element of {target:?} for each index in {index:?}");
    let reduction = if accumulate { Combine::Sum } else { Combine::Replace };
    put(cx, target, &select::flat(cx, target, index)?, &cx.reshape(source, index.sizes())?, reduction)
}
