//! Arithmetic on sizes and strides.

use std::cmp::Ordering;

use smallvec::{SmallVec, smallvec};
use unjit_graph::MAX_RANK;

use crate::{Error, ErrorKind, Result, Tensor};

/// Sizes, strides, or a list of dimensions.
pub type Dims = SmallVec<[usize; 6]>;

/// Small enough that a count of bytes cannot overflow.
const MOST_ELEMENTS: usize = isize::MAX as usize / 32;

/// The number of elements. Sizes that pass this check can be multiplied in any order with no overflow.
#[inline]
pub fn checked_numel(sizes: &[usize]) -> Result<usize> {
    ensure!(sizes.len() <= MAX_RANK, "a tensor has at most {MAX_RANK} dimensions, not {}", sizes.len());
    match sizes.iter().try_fold(1usize, |product, &size| product.checked_mul(size.max(1))) {
        Some(product) if product <= MOST_ELEMENTS => Ok(if sizes.contains(&0) { 0 } else { product }),
        _ => Err(Error::new(ErrorKind::OutOfMemory, format_args!("a tensor of sizes {sizes:?} is too large"))),
    }
}

/// Sizes from a model's ints, none of which may be negative.
pub fn to_sizes(ints: &[i64]) -> Result<Dims> {
    let size = |&size| usize::try_from(size).map_err(|_| invalid!("the sizes {ints:?} hold a negative one"));
    let sizes = ints.iter().map(size).collect::<Result<Dims>>()?;
    checked_numel(&sizes).map(|_| sizes)
}

/// A dimension that may count from the end. As in PyTorch, rank 0 takes 0 and -1.
pub fn wrap_dim(dim: i64, rank: usize) -> Result<usize> {
    let count = rank.max(1) as i64;
    ensure!((-count..count).contains(&dim), "dimension {dim} is out of range for a tensor of rank {rank}");
    Ok(if dim < 0 { dim + count } else { dim } as usize)
}

/// [`wrap_dim`] for a list with no repeats.
pub fn wrap_dims(dims: &[i64], rank: usize) -> Result<Dims> {
    let mut wrapped = Dims::new();
    for &dim in dims {
        let dim = wrap_dim(dim, rank)?;
        ensure!(!wrapped.contains(&dim), "dimension {dim} appears twice in {dims:?}");
        wrapped.push(dim);
    }
    Ok(wrapped)
}

/// An index that may count from the end.
pub fn wrap_index(index: i64, size: usize) -> Result<usize> {
    let count = size as i64;
    ensure!((-count..count).contains(&index), "index {index} is out of range for size {size}");
    Ok(if index < 0 { index + count } else { index } as usize)
}

pub fn broadcast_sizes(a: &[usize], b: &[usize]) -> Result<Dims> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut sizes = Dims::from_slice(long);
    for (size, &other) in sizes.iter_mut().rev().zip(short.iter().rev()) {
        ensure!(*size == other || *size == 1 || other == 1, "the sizes {a:?} and {b:?} do not broadcast");
        *size = if other == 1 { *size } else { other };
    }
    Ok(sizes)
}

/// The strides of a tensor with no gaps whose dimensions lie in memory in this order, the innermost first.
#[inline]
pub fn dense_strides(sizes: &[usize], order: impl IntoIterator<Item = usize>) -> Dims {
    let (mut strides, mut step): (Dims, usize) = (smallvec![0; sizes.len()], 1);
    for dim in order {
        strides[dim] = step;
        step = step.saturating_mul(sizes[dim].max(1));
    }
    strides
}

pub fn contiguous_strides(sizes: &[usize]) -> Dims {
    dense_strides(sizes, (0..sizes.len()).rev())
}

/// The order of dimensions in memory, the innermost first, when dimension 1 is that one.
pub fn channels_last_order(rank: usize) -> impl Iterator<Item = usize> {
    (1..rank.min(2)).chain((2..rank).rev()).chain(0..rank.min(1))
}

pub fn channels_last_strides(sizes: &[usize]) -> Dims {
    dense_strides(sizes, channels_last_order(sizes.len()))
}

/// Whether the elements fill their memory in this order of dimensions, the innermost first.
pub fn is_dense_in(sizes: &[usize], strides: &[usize], order: impl IntoIterator<Item = usize>) -> bool {
    let mut step = 1;
    let in_place = |dim: usize| {
        let fits = sizes[dim] == 1 || strides[dim] == step;
        step *= sizes[dim];
        fits
    };
    order.into_iter().all(in_place) || sizes.contains(&0)
}

/// The dimensions from the innermost in memory to the outermost. Those with stride 0 keep their places, as in PyTorch.
pub fn memory_order(sizes: &[usize], strides: &[usize]) -> Dims {
    order_by(sizes.len(), |a, b| compare_in_memory([sizes[a], sizes[b]], [strides[a], strides[b]]))
}

/// Whether the first of two dimensions lies inside or outside the second; `Equal` if their strides do not tell.
pub(crate) fn compare_in_memory(sizes: [usize; 2], strides: [usize; 2]) -> Ordering {
    match strides {
        [0, _] | [_, 0] => Ordering::Equal,
        [a, b] if a == b && sizes[0] > sizes[1] => Ordering::Greater,
        [a, b] => a.cmp(&b),
    }
}

/// Sorts dimensions as PyTorch does, from row-major order: one may move past others that it does not compare with.
pub(crate) fn order_by(rank: usize, compare: impl Fn(usize, usize) -> Ordering) -> Dims {
    let mut order: Dims = (0..rank).rev().collect();
    for placed in 1..rank {
        let mut at = placed;
        for before in (0..placed).rev() {
            match compare(order[before], order[at]) {
                Ordering::Less => break,
                Ordering::Equal => {}
                Ordering::Greater => {
                    order.swap(before, at);
                    at = before;
                }
            }
        }
    }
    order
}

/// The strides with which a tensor can be seen at `new_sizes`, which hold as many elements, if there are any.
pub(super) fn view_strides(sizes: &[usize], strides: &[usize], new_sizes: &[usize]) -> Option<Dims> {
    if sizes == new_sizes && sizes.contains(&0) {
        return Some(Dims::from_slice(strides));
    }
    if sizes.is_empty() || sizes.contains(&0) {
        return Some(contiguous_strides(new_sizes));
    }
    // Each run of old dimensions that is contiguous in itself must match a run of new ones.
    let mut result: Dims = smallvec![0; new_sizes.len()];
    let (mut unplaced, mut base, mut run) = (new_sizes.len(), strides[sizes.len() - 1], 1);
    for dim in (0..sizes.len()).rev() {
        run *= sizes[dim];
        if dim > 0 && (sizes[dim - 1] == 1 || strides[dim - 1] == run.wrapping_mul(base)) {
            continue;
        }
        let mut covered = 1;
        while unplaced > 0 && (covered < run || new_sizes[unplaced - 1] == 1) {
            unplaced -= 1;
            result[unplaced] = base.wrapping_mul(covered);
            covered *= new_sizes[unplaced];
        }
        if covered != run {
            return None;
        }
        (base, run) = (strides[dim.saturating_sub(1)], 1);
    }
    (unplaced == 0).then_some(result)
}

/// `torch.memory_format`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryFormat {
    Contiguous,
    Preserve,
    ChannelsLast,
    ChannelsLast3d,
}

impl MemoryFormat {
    /// The strides of a new tensor in this format that is modelled on one with these sizes and strides.
    pub fn strides_like(self, sizes: &[usize], strides: &[usize]) -> Result<Dims> {
        match (self, sizes.len()) {
            (MemoryFormat::Contiguous, _) => Ok(contiguous_strides(sizes)),
            (MemoryFormat::Preserve, _) => {
                let order = memory_order(sizes, strides);
                let keep = is_dense_in(sizes, strides, order.iter().copied());
                Ok(if keep { Dims::from_slice(strides) } else { dense_strides(sizes, order) })
            }
            (MemoryFormat::ChannelsLast, 4) | (MemoryFormat::ChannelsLast3d, 5) => Ok(channels_last_strides(sizes)),
            (_, rank) => bail!("the memory format {self:?} does not apply to a tensor of rank {rank}"),
        }
    }
}

/// The strides of a new tensor.
pub(crate) fn strides_for(sizes: &[usize], channels_last: bool) -> Result<Dims> {
    checked_numel(sizes)?;
    Ok(if channels_last { channels_last_strides(sizes) } else { contiguous_strides(sizes) })
}

/// The sizes of `x`, with one changed.
pub(crate) fn resized(x: &Tensor, dim: usize, size: usize) -> Dims {
    let mut sizes = Dims::from_slice(x.sizes());
    sizes[dim] = size;
    sizes
}
