//! New headers over a tensor's storage. Dimensions and indices may count from the end, as PyTorch's do.

use smallvec::smallvec;
use unjit_graph::{DType, Quantization};

use super::{Dims, Header, Tensor, checked_numel, view_strides, wrap_dim, wrap_dims, wrap_index};
use crate::Result;

impl Tensor {
    /// With size 1 in each dimension that was expanded.
    pub fn without_repeats(&self) -> Result<Tensor> {
        let mut repeated = (0..self.rank()).filter(|&dim| self.strides()[dim] == 0 && self.sizes()[dim] > 1);
        repeated.try_fold(self.clone(), |x, dim| x.narrow(dim, 0, 1))
    }

    /// Any view that stays inside the storage. The offset counts from the storage's start.
    pub fn as_strided(&self, sizes: Dims, strides: Dims, offset: usize) -> Result<Tensor> {
        let Header { storage, dtype, quantization, .. } = self.header();
        let per_channel = quantization.as_deref().is_some_and(|q| !matches!(q, Quantization::PerTensor { .. }));
        if per_channel && (&sizes[..], &strides[..], offset) != (self.sizes(), self.strides(), self.offset()) {
            unsupported!("views of a tensor that is quantized per channel");
        }
        let (storage, quantization) = (storage.clone(), quantization.clone());
        Tensor::from_header(Header {
            storage,
            dtype: *dtype,
            sizes,
            strides,
            offset,
            quantization,
            is_conjugate: false,
            kin: self.header().kin.clone(),
        })
    }

    /// A view made by editing copies of the sizes and the strides; `edit` returns how far the first element moves.
    fn edited(&self, edit: impl FnOnce(&mut Dims, &mut Dims) -> usize) -> Result<Tensor> {
        let (mut sizes, mut strides) = (Dims::from_slice(self.sizes()), Dims::from_slice(self.strides()));
        let shift = edit(&mut sizes, &mut strides);
        self.as_strided(sizes, strides, self.offset().saturating_add(shift))
    }

    /// A new header that equals this one.
    pub fn alias(&self) -> Result<Tensor> {
        self.edited(|_, _| 0)
    }

    /// The tensor at other sizes that hold as many elements, or None if that takes a copy.
    pub fn try_view(&self, sizes: &[usize]) -> Result<Option<Tensor>> {
        ensure!(checked_numel(sizes)? == self.numel(), "the sizes {sizes:?} do not fit {} elements", self.numel());
        let strides = view_strides(self.sizes(), self.strides(), sizes);
        strides.map(|strides| self.as_strided(Dims::from_slice(sizes), strides, self.offset())).transpose()
    }

    pub fn view(&self, sizes: &[usize]) -> Result<Tensor> {
        let refuse = || invalid!("strides {:?} allow no view at sizes {sizes:?}; use reshape", self.strides());
        self.try_view(sizes)?.ok_or_else(refuse)
    }

    pub fn permute(&self, dims: &[usize]) -> Result<Tensor> {
        let whole = dims.len() == self.rank() && (0..dims.len()).all(|dim| dims.contains(&dim));
        ensure!(whole, "{dims:?} is no permutation of {} dimensions", self.rank());
        let pick = |from: &[usize]| dims.iter().map(|&dim| from[dim]).collect();
        self.as_strided(pick(self.sizes()), pick(self.strides()), self.offset())
    }

    pub fn transpose(&self, first: i64, second: i64) -> Result<Tensor> {
        let (first, second) = (wrap_dim(first, self.rank())?, wrap_dim(second, self.rank())?);
        self.edited(|sizes, strides| {
            if first != second {
                sizes.swap(first, second);
                strides.swap(first, second);
            }
            0
        })
    }

    pub fn move_dims(&self, source: &[i64], destination: &[i64]) -> Result<Tensor> {
        ensure!(source.len() == destination.len(), "{source:?} and {destination:?} differ in length");
        let (source, destination) = (wrap_dims(source, self.rank())?, wrap_dims(destination, self.rank())?);
        let mut others = (0..self.rank()).filter(|dim| !source.contains(dim));
        let origin = |dim| destination.iter().position(|&to| to == dim).map(|at| source[at]).or_else(|| others.next());
        self.permute(&(0..self.rank()).filter_map(origin).collect::<Dims>())
    }

    /// Drops those of `dims`, or of all dimensions, whose size is 1.
    pub fn squeeze(&self, dims: Option<&[i64]>) -> Result<Tensor> {
        let dims = dims.map(|dims| wrap_dims(dims, self.rank())).transpose()?;
        let stays = |dim: &usize| self.sizes()[*dim] != 1 || dims.as_ref().is_some_and(|dims| !dims.contains(dim));
        let pick = |from: &[usize]| (0..self.rank()).filter(stays).map(|dim| from[dim]).collect();
        self.as_strided(pick(self.sizes()), pick(self.strides()), self.offset())
    }

    pub fn unsqueeze(&self, dim: i64) -> Result<Tensor> {
        let dim = wrap_dim(dim, self.rank() + 1)?;
        self.edited(|sizes, strides| {
            strides.insert(dim, sizes.get(dim).map_or(1, |size| size.saturating_mul(strides[dim])));
            sizes.insert(dim, 1);
            0
        })
    }

    /// Broadcasts to `sizes`.
    pub fn expand(&self, sizes: &[usize]) -> Result<Tensor> {
        let refuse = || invalid!("the sizes {:?} do not broadcast to {sizes:?}", self.sizes());
        let added = sizes.len().checked_sub(self.rank()).ok_or_else(refuse)?;
        let mut strides: Dims = smallvec![0; sizes.len()];
        for dim in (0..sizes.len()).rev() {
            strides[dim] = match dim.checked_sub(added).map(|old| (self.sizes()[old], self.strides()[old])) {
                Some((size, stride)) if size == sizes[dim] => stride,
                Some((1, _)) => 0,
                Some(_) => return Err(refuse()),
                None if sizes[dim] == 1 && self.rank() > 0 => sizes[dim + 1].saturating_mul(strides[dim + 1]),
                None => 0,
            };
        }
        self.as_strided(Dims::from_slice(sizes), strides, self.offset())
    }

    pub fn select(&self, dim: i64, index: i64) -> Result<Tensor> {
        let dim = self.dim(dim)?;
        let index = wrap_index(index, self.sizes()[dim])?;
        self.edited(|sizes, strides| {
            sizes.remove(dim);
            strides.remove(dim).saturating_mul(index)
        })
    }

    /// Python's `[start:end:step]` along `dim`, for a step above zero.
    pub fn slice(&self, dim: i64, start: Option<i64>, end: Option<i64>, step: i64) -> Result<Tensor> {
        ensure!(step > 0, "the step of a slice must be above zero, not {step}");
        let dim = self.dim(dim)?;
        let size = self.sizes()[dim] as i64;
        let bound = |at: i64| (if at < 0 { at + size } else { at }).clamp(0, size) as usize;
        let (start, end) = (bound(start.unwrap_or(0)), bound(end.unwrap_or(size)));
        self.edited(|sizes, strides| {
            let stride = strides[dim];
            sizes[dim] = end.saturating_sub(start).div_ceil(step as usize);
            strides[dim] = stride.saturating_mul(step as usize);
            stride.saturating_mul(start)
        })
    }

    pub fn narrow(&self, dim: usize, start: usize, length: usize) -> Result<Tensor> {
        let size = self.size(dim as i64)?;
        ensure!(start <= size && length <= size - start, "{length} elements from {start} do not fit in size {size}");
        self.edited(|sizes, strides| {
            sizes[dim] = length;
            strides[dim].saturating_mul(start)
        })
    }

    /// The diagonal of two dimensions, as a new last one.
    pub fn diagonal(&self, offset: i64, first: i64, second: i64) -> Result<Tensor> {
        let (first, second) = (self.dim(first)?, self.dim(second)?);
        ensure!(first != second, "a diagonal needs two different dimensions, not {first} twice");
        let (skipped, other) = if offset >= 0 { (second, first) } else { (first, second) };
        let skip = offset.unsigned_abs() as usize;
        self.edited(|sizes, strides| {
            let length = sizes[skipped].saturating_sub(skip).min(sizes[other]);
            let shift = if length == 0 { 0 } else { strides[skipped].saturating_mul(skip) };
            sizes.push(length);
            strides.push(strides[first].saturating_add(strides[second]));
            for dim in [first.max(second), first.min(second)] {
                sizes.remove(dim);
                strides.remove(dim);
            }
            shift
        })
    }

    /// `Tensor.unfold`: sliding windows along `dim`, as a new last dimension.
    pub fn windows(&self, dim: i64, size: usize, step: usize) -> Result<Tensor> {
        let dim = wrap_dim(dim, self.rank())?;
        let length = self.sizes().get(dim).copied().unwrap_or(1);
        ensure!(size <= length && step > 0, "windows of {size} with step {step} do not fit in size {length}");
        self.edited(|sizes, strides| {
            let stride = strides.get(dim).copied().unwrap_or(1);
            if !sizes.is_empty() {
                (sizes[dim], strides[dim]) = ((length - size) / step + 1, stride.saturating_mul(step));
            }
            sizes.push(size);
            strides.push(stride);
            0
        })
    }

    /// The same bytes as another dtype. If the widths differ, the last dimension makes up for it.
    pub fn reinterpret(&self, dtype: DType) -> Result<Tensor> {
        let (old, new) = (self.dtype().size(), dtype.size());
        if old == new {
            return self.retyped(dtype, None);
        }
        let refuse = || invalid!("{self:?} with strides {:?} cannot be seen as {dtype}", self.strides());
        let rescale = |count: &usize| count.checked_mul(old).filter(|bytes| bytes % new == 0).map(|bytes| bytes / new);
        let (Some((last, sizes)), Some((1, strides))) = (self.sizes().split_last(), self.strides().split_last()) else {
            return Err(refuse());
        };
        let sizes = sizes.iter().copied().map(Some).chain([rescale(last)]).collect::<Option<_>>();
        let strides = strides.iter().map(rescale).chain([Some(1)]).collect::<Option<_>>();
        match (sizes, strides, rescale(&self.offset())) {
            (Some(sizes), Some(strides), Some(offset)) if !dtype.is_quantized() => Tensor::from_header(Header {
                dtype,
                sizes,
                strides,
                offset,
                quantization: None,
                is_conjugate: false,
                ..self.header().clone()
            }),
            _ => Err(refuse()),
        }
    }

    /// `torch.view_as_real`.
    pub fn as_real(&self) -> Result<Tensor> {
        ensure!(self.dtype().is_complex(), "expected a complex tensor, not {}", self.dtype());
        self.unsqueeze(-1)?.reinterpret(self.dtype().real())
    }

    /// `torch.view_as_complex`.
    pub fn as_complex(&self) -> Result<Tensor> {
        let pairs = matches!(self.dtype(), DType::F32 | DType::F64) && self.sizes().last() == Some(&2);
        ensure!(pairs, "expected float32 or float64 pairs in the last dimension, not {self:?}");
        // The stride of a dimension of size 1 means nothing, so it may be odd.
        let even = self.edited(|sizes, strides| {
            strides.iter_mut().zip(sizes).filter(|(_, size)| **size == 1).for_each(|(stride, _)| *stride &= !1);
            0
        })?;
        even.reinterpret(self.dtype().complex())?.select(-1, 0)
    }
}

impl Tensor {
    /// Whether this still lies in the caller's memory that `argument` was lent, and not in a copy that a write made.
    pub fn is_view_of(&self, argument: &Tensor) -> bool {
        self.is_lent() && std::sync::Arc::ptr_eq(self.storage(), argument.storage())
    }
}
