//! From each kind of index to the elements that it selects.

use smallvec::{SmallVec, smallvec};
use unjit_graph::DType;
use unjit_graph::ops::ElementwiseOp;

use crate::backend::{Indices, Selection};
use crate::tensor::Walk;
use crate::{Context, Dims, Result, Tensor, broadcast_sizes, checked_numel, wrap_dim};

fn integers(cx: &Context, index: &Tensor) -> Result<Tensor> {
    let fits = matches!(index.dtype(), DType::I32 | DType::I64) || index.numel() == 0;
    ensure!(fits, "indices must be int64 or int32, not {}", index.dtype());
    cx.cast(index, DType::I64)
}

/// The size and the stride of a dimension; rank 0 counts as one element.
fn axis(x: &Tensor, dim: usize) -> (usize, usize) {
    x.sizes().get(dim).map_or((1, 0), |&size| (size, x.strides()[dim]))
}

/// The dimensions `kept` of `x`, with those of `offsets` put among them at `place`.
fn around(x: &Tensor, kept: impl Iterator<Item = usize>, place: usize, offsets: Tensor) -> Result<Selection> {
    let (mut sizes, mut strides): (Dims, Dims) = kept.map(|dim| axis(x, dim)).unzip();
    let mut offset_strides: Dims = smallvec![0; sizes.len()];
    sizes.insert_from_slice(place, offsets.sizes());
    strides.insert_many(place, std::iter::repeat_n(0, offsets.rank()));
    offset_strides.insert_from_slice(place, offsets.strides());
    checked_numel(&sizes)?;
    Ok(Selection { sizes, strides, offsets, offset_strides })
}

/// The slices along `dim` that `index` names. The dimensions of `index` take the place of that one.
pub(super) fn slices(cx: &Context, x: &Tensor, dim: usize, index: &Tensor, wrap: bool) -> Result<Selection> {
    let (size, stride) = axis(x, dim);
    let offsets = cx.backend.locate(index.sizes(), &[Indices { indices: integers(cx, index)?, size, stride }], wrap)?;
    around(x, (0..x.rank()).filter(|&other| other != dim), dim, offsets)
}

/// For each position of `index`, the element there but for its coordinate along `dim`.
pub(super) fn elements(cx: &Context, x: &Tensor, dim: i64, index: &Tensor) -> Result<Selection> {
    let dim = wrap_dim(dim, x.rank())?;
    let fits = |at: usize| at == dim || index.sizes()[at] <= axis(x, at).0;
    let fits = x.rank().max(1) == index.rank().max(1) && (0..index.rank()).all(fits);
    ensure!(fits || index.numel() == 0, "the index {index:?} does not fit {x:?} outside dimension {dim}");
    // An expanded index is located once.
    let repeats = |at: usize| index.strides()[at] == 0 && index.sizes()[at] > 1;
    let distinct = index.without_repeats()?;
    let (size, stride) = axis(x, dim);
    let indices = [Indices { indices: integers(cx, &distinct)?, size, stride }];
    let offsets = cx.backend.locate(distinct.sizes(), &indices, false)?;
    Ok(Selection {
        sizes: Dims::from_slice(index.sizes()),
        strides: (0..index.rank()).map(|at| if at == dim { 0 } else { axis(x, at).1 }).collect(),
        offset_strides: (0..index.rank()).map(|at| if repeats(at) { 0 } else { offsets.strides()[at] }).collect(),
        offsets,
    })
}

/// NumPy's advanced indexing.
pub(super) fn advanced(cx: &Context, x: &Tensor, indices: &[Option<Tensor>]) -> Result<Selection> {
    let (mut dims, mut located, mut next) = (Dims::new(), SmallVec::<[Indices; 2]>::new(), 0);
    for index in indices {
        let is_mask = index.as_ref().is_some_and(|index| matches!(index.dtype(), DType::Bool | DType::U8));
        let covered = next..next + index.as_ref().filter(|_| is_mask).map_or(1, Tensor::rank);
        next = covered.end;
        ensure!(next <= x.rank(), "there are too many indices for {x:?}");
        let Some(index) = index else { continue };
        ensure!(!covered.is_empty(), "a mask needs at least one dimension");
        ensure!(!is_mask || x.sizes()[covered.clone()] == *index.sizes(), "the mask {index:?} does not fit {x:?}");
        if is_mask && let [axis] = Walk::new(index.sizes(), [&x.strides()[covered.clone()]]).axes[..] {
            // The dimensions under the mask step evenly, so one coordinate does for them all.
            let indices = cx.nonzero(&cx.reshape(index, &[axis.size])?)?.select(1, 0)?;
            located.push(Indices { indices, size: axis.size, stride: axis.strides[0] });
            dims.extend(covered);
            continue;
        }
        let coordinates = is_mask.then(|| cx.nonzero(index)).transpose()?;
        for (column, dim) in (0..).zip(covered) {
            let indices = coordinates.as_ref().map_or_else(|| integers(cx, index), |all| all.select(1, column))?;
            located.push(Indices { indices, size: x.sizes()[dim], stride: x.strides()[dim] });
            dims.push(dim);
        }
    }
    let sizes = located.iter().try_fold(Dims::new(), |sizes, each| broadcast_sizes(&sizes, each.indices.sizes()))?;
    for Indices { indices, .. } in located.iter_mut().filter(|each| *each.indices.sizes() != sizes[..]) {
        *indices = indices.expand(&sizes)?;
    }
    let adjacent = dims.windows(2).all(|pair| pair[0] + 1 == pair[1]);
    let place = dims.first().copied().filter(|_| adjacent).unwrap_or(0);
    around(x, (0..x.rank()).filter(|dim| !dims.contains(dim)), place, cx.backend.locate(&sizes, &located, true)?)
}

/// Every element of `x`, in its place.
pub(super) fn whole(x: &Tensor) -> Result<Selection> {
    around(x, 0..x.rank(), 0, Tensor::scalar(0, DType::I64)?)
}

/// The elements at these places of the row-major order.
pub(super) fn flat(cx: &Context, x: &Tensor, index: &Tensor) -> Result<Selection> {
    if let Some(vector) = x.try_view(&[x.numel()])? {
        return slices(cx, &vector, 0, index, true);
    }
    // Only the outermost coordinate can be out of range, or negative.
    let (mut rest, mut coordinates) = (integers(cx, index)?, vec![None; x.rank()]);
    for dim in (1..x.rank()).rev() {
        let size = x.sizes()[dim] as i64;
        coordinates[dim] = Some(cx.binary(ElementwiseOp::Remainder, &rest, size)?);
        rest = cx.binary(ElementwiseOp::FloorDiv, &rest, size)?;
    }
    coordinates[0] = Some(rest);
    advanced(cx, x, &coordinates)
}
