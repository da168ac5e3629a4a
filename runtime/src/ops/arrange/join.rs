//! Tensors side by side.

use unjit_graph::DType;

use crate::{Context, Dims, Result, Tensor, resized, strides_for, wrap_dim};

fn common_dtype(tensors: &[Tensor]) -> Result<DType> {
    tensors.iter().map(Tensor::dtype).reduce(DType::promote).ok_or_else(|| invalid!("the list of tensors is empty"))
}

impl Context<'_> {
    pub fn concat(&self, tensors: &[Tensor], dim: i64) -> Result<Tensor> {
        let dtype = common_dtype(tensors)?;
        // An empty vector goes with tensors of any sizes.
        let parts = || tensors.iter().filter(|part| part.sizes() != [0]);
        let Some(first) = parts().next() else { return self.empty(&[0], dtype) };
        let (dim, mut total) = (first.dim(dim)?, 0usize);
        for part in parts() {
            let fits = |at: usize| at == dim || part.sizes()[at] == first.sizes()[at];
            let fits = part.rank() == first.rank() && (0..first.rank()).all(fits);
            ensure!(fits, "{first:?} and {part:?} may differ only in dimension {dim}");
            total = total.saturating_add(part.sizes()[dim]);
        }
        let sizes = resized(first, dim, total);
        let strides = strides_for(&sizes, tensors.iter().all(Tensor::suggests_channels_last))?;
        let (result, mut start) = (self.backend.empty(dtype, &sizes, strides)?, 0);
        for part in parts().filter(|part| part.numel() > 0) {
            self.backend.copy(&result.narrow(dim, start, part.sizes()[dim])?, part)?;
            start += part.sizes()[dim];
        }
        Ok(result)
    }

    pub fn stack(&self, tensors: &[Tensor], dim: i64) -> Result<Tensor> {
        let dtype = common_dtype(tensors)?;
        let first = &tensors[0];
        let (dim, mut sizes) = (wrap_dim(dim, first.rank() + 1)?, Dims::from_slice(first.sizes()));
        sizes.insert(dim, tensors.len());
        // PyTorch joins the parts along a dimension that they have, and then splits that, where it can.
        let result = if dim < first.rank() {
            let joined = resized(first, dim, first.sizes()[dim].saturating_mul(tensors.len()));
            let strides = strides_for(&joined, tensors.iter().all(Tensor::suggests_channels_last))?;
            self.backend.empty(dtype, &joined, strides)?.view(&sizes)?
        } else {
            self.empty(&sizes, dtype)?
        };
        for (at, part) in tensors.iter().enumerate() {
            ensure!(part.sizes() == first.sizes(), "{first:?} and {part:?} must have equal sizes to be stacked");
            self.backend.copy(&result.select(dim as i64, at as i64)?, part)?;
        }
        Ok(result)
    }
}

pub(super) fn block_diagonal(cx: &Context, tensors: Vec<Tensor>) -> Result<Tensor> {
    let extent = |block: &Tensor| match *block.sizes() {
        [] => Ok([1, 1]),
        [columns] => Ok([1, columns]),
        [rows, columns] => Ok([rows, columns]),
        _ => bail!("a block has at most 2 dimensions, unlike {block:?}"),
    };
    let extents = tensors.iter().map(extent).collect::<Result<Vec<_>>>()?;
    let sizes = [0, 1].map(|dim| extents.iter().fold(0usize, |total, extent| total.saturating_add(extent[dim])));
    let Ok(dtype) = common_dtype(&tensors) else { return cx.empty(&[1, 0], DType::F32) };
    let (result, mut top, mut left) = (cx.full(&sizes, 0, dtype)?, 0, 0);
    for (block, [rows, columns]) in tensors.iter().zip(extents) {
        cx.write(&result.narrow(0, top, rows)?.narrow(1, left, columns)?, block)?;
        (top, left) = (top + rows, left + columns);
    }
    Ok(result)
}

pub(super) fn embed_diagonal(cx: &Context, x: &Tensor, offset: i64, first: i64, second: i64) -> Result<Tensor> {
    let side = x.size(-1)?.saturating_add(offset.unsigned_abs() as usize);
    let (a, b) = (wrap_dim(first, x.rank() + 1)?, wrap_dim(second, x.rank() + 1)?);
    ensure!(a != b, "a diagonal needs two different dimensions, not {a} twice");
    let mut sizes = Dims::from_slice(&x.sizes()[..x.rank() - 1]);
    sizes.insert(a.min(b), side);
    sizes.insert(a.max(b), side);
    let result = cx.full(&sizes, 0, x.dtype())?;
    cx.write(&result.diagonal(offset, first, second)?, x)?;
    Ok(result)
}
