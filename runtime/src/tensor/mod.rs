//! Tensors, with PyTorch's memory model: a reference to a header over shared storage.

#[macro_use]
mod element;

mod allocator;
mod default_dtype;
mod device;
pub(crate) mod faults;
mod history;
mod layout;
mod mirror;
mod scalar;
mod storage;
mod views;
mod walk;

use std::sync::Arc;

pub use allocator::Buffer;
pub(crate) use allocator::{OwnPool, check_room, empty_own_pool, release_idle_memory, with_memory_limit};
use bytemuck::Pod;
pub(crate) use default_dtype::{default_dtype, with_default_dtype};
pub(crate) use element::summed_as;
pub use element::{Bool, Element};
pub(crate) use faults::Fault;
use history::Kin;
pub use layout::*;
pub use scalar::Scalar;
pub use storage::Loan;
pub(crate) use storage::Storage;
use storage::{Memory, SharedHeader};
use unjit_graph::{DType, Quantization};
pub(crate) use walk::Walk;

use crate::Result;

#[derive(Clone)]
struct Header {
    storage: Arc<Storage>,
    dtype: DType,
    sizes: Dims,
    strides: Dims,
    offset: usize,
    quantization: Option<Arc<Quantization>>,
    /// Whether its elements are the conjugates of those in memory. Only `ops/conjugate.rs` meets such a tensor.
    is_conjugate: bool,
    kin: Kin,
}

/// A clone is another name for the same tensor. Every element that its header describes lies inside its storage.
#[derive(Clone)]
pub struct Tensor(Arc<SharedHeader>);

/// How many elements lie from the first of a tensor to its last, or None on overflow.
fn span(sizes: &[usize], strides: &[usize]) -> Option<usize> {
    if sizes.contains(&0) {
        return Some(0);
    }
    sizes
        .iter()
        .zip(strides)
        .try_fold(1usize, |span, (size, stride)| span.checked_add((size - 1).checked_mul(*stride)?))
}

impl Tensor {
    #[inline(always)]
    fn from_header(header: Header) -> Result<Tensor> {
        let Header { storage, dtype, sizes, strides, offset, .. } = &header;
        ensure!(sizes.len() == strides.len(), "the sizes {sizes:?} and the strides {strides:?} differ in length");
        let end = span(sizes, strides).and_then(|span| span.checked_add(*offset)?.checked_mul(dtype.size()));
        let inside = checked_numel(sizes)? == 0 || end.is_some_and(|end| end <= storage.len());
        ensure!(inside, "sizes {sizes:?}, strides {strides:?} and offset {offset} reach outside the tensor's storage");
        Ok(Tensor(Arc::new(SharedHeader::new(header))))
    }

    #[inline(always)]
    pub(crate) fn over(
        storage: Arc<Storage>,
        dtype: DType,
        sizes: Dims,
        strides: Dims,
        offset: usize,
    ) -> Result<Tensor> {
        Tensor::from_header(Header {
            storage,
            dtype,
            sizes,
            strides,
            offset,
            quantization: None,
            is_conjugate: false,
            kin: Kin::Storage,
        })
    }

    /// A contiguous tensor of the buffer's elements.
    pub fn new<T: Element>(buffer: Buffer<T>, sizes: &[usize]) -> Result<Tensor> {
        Tensor::from_buffer(buffer, T::DTYPE, sizes, contiguous_strides(sizes))
    }

    /// A tensor of any dtype and strides over the buffer's bytes.
    pub fn from_buffer<T>(buffer: Buffer<T>, dtype: DType, sizes: &[usize], strides: Dims) -> Result<Tensor> {
        Tensor::over(Storage::new(Memory::Owned(buffer.block)), dtype, Dims::from_slice(sizes), strides, 0)
    }

    pub fn from_slice<T: Element>(elements: &[T], sizes: &[usize]) -> Result<Tensor> {
        let mut buffer = Buffer::new(sizes)?;
        ensure!(buffer.len() == elements.len(), "{} elements do not fill the sizes {sizes:?}", elements.len());
        buffer.copy_from_slice(elements);
        Tensor::new(buffer, sizes)
    }

    /// The vector of `element(0)`, `element(1)` and so on.
    pub(crate) fn from_fn<T: Element>(length: usize, mut element: impl FnMut(usize) -> T) -> Result<Tensor> {
        let mut buffer = Buffer::<T>::new(&[length])?;
        buffer.iter_mut().enumerate().for_each(|(at, slot)| *slot = element(at));
        Tensor::new(buffer, &[length])
    }

    /// A tensor over a caller's memory, which must be aligned for the dtype.
    pub fn lent(loan: &Loan, dtype: DType, sizes: &[usize], strides: &[usize], offset: usize) -> Result<Tensor> {
        Tensor::over(loan.0.clone(), dtype, Dims::from_slice(sizes), Dims::from_slice(strides), offset)
    }

    fn header(&self) -> &Header {
        self.0.get()
    }

    pub fn dtype(&self) -> DType {
        self.header().dtype
    }

    pub fn sizes(&self) -> &[usize] {
        &self.header().sizes
    }

    pub fn strides(&self) -> &[usize] {
        &self.header().strides
    }

    pub fn offset(&self) -> usize {
        self.header().offset
    }

    pub fn rank(&self) -> usize {
        self.sizes().len()
    }

    pub fn numel(&self) -> usize {
        self.sizes().iter().product()
    }

    /// The index of a dimension that may count from the end. Unlike [`wrap_dim`], it refuses rank 0.
    pub fn dim(&self, dim: i64) -> Result<usize> {
        ensure!(self.rank() > 0, "a tensor of rank 0 has no dimension {dim}");
        wrap_dim(dim, self.rank())
    }

    pub fn size(&self, dim: i64) -> Result<usize> {
        Ok(self.sizes()[self.dim(dim)?])
    }

    pub fn is_contiguous(&self) -> bool {
        is_dense_in(self.sizes(), self.strides(), (0..self.rank()).rev())
    }

    /// Whether it has no gaps and dimension 1 is the innermost, at any rank.
    pub fn is_channels_last(&self) -> bool {
        is_dense_in(self.sizes(), self.strides(), channels_last_order(self.rank()))
    }

    /// PyTorch's `suggest_memory_format`: whether the strides are ordered as channels-last ones are, gaps or not.
    pub(crate) fn suggests_channels_last(&self) -> bool {
        let (sizes, strides, mut least) = (self.sizes(), self.strides(), 0);
        let follows = |dim: usize| {
            let fits = sizes[dim] > 0 && strides[dim] >= least && (dim > 0 || least != strides[1]);
            least = strides[dim].saturating_mul(sizes[dim]);
            fits
        };
        matches!(self.rank(), 4 | 5) && strides[1] > 0 && channels_last_order(self.rank()).all(follows)
    }

    /// Whether the elements fill their memory, each in a place of its own, in some order of the dimensions.
    pub fn is_dense(&self) -> bool {
        self.is_contiguous() || is_dense_in(self.sizes(), self.strides(), memory_order(self.sizes(), self.strides()))
    }

    /// Whether several elements are one in memory, as after `expand`.
    pub fn repeats_elements(&self) -> bool {
        self.sizes().iter().zip(self.strides()).any(|(&size, &stride)| size > 1 && stride == 0) && self.numel() > 0
    }

    pub fn quantization(&self) -> Option<&Arc<Quantization>> {
        self.header().quantization.as_ref()
    }

    /// The same elements under another dtype of the same width, with a quantization if that dtype is quantized.
    pub fn retyped(&self, dtype: DType, quantization: Option<Arc<Quantization>>) -> Result<Tensor> {
        let fits = dtype.size() == self.dtype().size() && dtype.is_quantized() == quantization.is_some();
        ensure!(fits, "a {} tensor cannot be seen as {dtype}", self.dtype());
        Tensor::from_header(Header { dtype, quantization, ..self.header().clone() })
    }

    pub(crate) fn is_conjugate(&self) -> bool {
        self.header().is_conjugate
    }

    /// A view of the conjugates of this complex tensor's elements.
    pub(crate) fn conjugate(&self) -> Result<Tensor> {
        Tensor::from_header(Header { is_conjugate: !self.is_conjugate(), ..self.header().clone() })
    }

    fn byte_range(&self) -> std::ops::Range<usize> {
        match span(self.sizes(), self.strides()) {
            Some(span @ 1..) => self.offset() * self.dtype().size()..(self.offset() + span) * self.dtype().size(),
            _ => 0..0,
        }
    }

    /// The memory from the first element to the last, to be indexed by the strides. It is exactly the elements if the
    /// tensor is dense. A quantized tensor gives its integers.
    pub fn elements<T: Element>(&self) -> Result<&[T]> {
        ensure!(self.dtype().stored() == T::DTYPE, "expected a {} tensor, not {}", T::DTYPE, self.dtype());
        self.raw()
    }

    /// As [`elements`](Self::elements), as any plain type that divides the dtype's width.
    pub fn raw<T: Pod>(&self) -> Result<&[T]> {
        let range = self.byte_range();
        if range.is_empty() {
            return Ok(&[]);
        }
        let elements = self.storage().bytes()?.get(range).and_then(|bytes| bytemuck::try_cast_slice(bytes).ok());
        ensure!(
            !self.storage().is_meta(),
            "a tensor of the meta device has no elements; give it real ones before saving"
        );
        elements.ok_or_else(unreadable)
    }

    /// Changes the memory that [`raw`](Self::raw) reads. This is for ops with the `Write` effect alone, and `change`
    /// may read no tensor that [`overlaps`](Self::overlaps) this one.
    pub(crate) fn modify<T: Pod>(&self, change: impl FnOnce(&mut [T]) -> Result<()>) -> Result<()> {
        let range = self.byte_range();
        if range.is_empty() {
            return Ok(());
        }
        self.storage().modify(|bytes| {
            change(
                bytes
                    .get_mut(range)
                    .and_then(|bytes| bytemuck::try_cast_slice_mut(bytes).ok())
                    .ok_or_else(unreadable)?,
            )
        })
    }

    /// Whether the two share a storage, or have storages that share memory, as two arguments may.
    pub fn overlaps(&self, other: &Tensor) -> bool {
        let (a, b) = (self.storage().addresses(), other.storage().addresses());
        a.start < b.end && b.start < a.end
    }

    /// Gives this tensor the header of `view`, under all its names.
    pub(crate) fn set_view(&self, view: &Tensor) -> Result<()> {
        self.0.set(view.header().clone())
    }

    pub(crate) fn storage(&self) -> &Arc<Storage> {
        &self.header().storage
    }

    /// Whether this is a constant of a model, which nothing can change.
    pub fn is_frozen(&self) -> bool {
        self.storage().is_frozen()
    }

    /// Whether its memory is a caller's, under a [`Loan`].
    pub(crate) fn is_lent(&self) -> bool {
        self.storage().is_lent()
    }

    /// Whether no other name or view can reach these elements, and it has no history on a tape.
    pub fn is_unshared(&self) -> bool {
        let storage = self.storage();
        Arc::strong_count(&self.0) == 1
            && Arc::strong_count(storage) == 1
            && storage.is_owned()
            && !storage.is_frozen()
            && !self.is_tracked()
    }

    /// A number that is equal for two names of one tensor, and for no others that are alive.
    pub fn identity(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }
}

fn unreadable() -> crate::Error {
    invalid!("a tensor's memory is gone, or is not aligned for its dtype")
}

/// The dtype and the sizes, as `float32[2, 3]`.
impl std::fmt::Debug for Tensor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{:?}", self.dtype(), self.sizes())
    }
}
