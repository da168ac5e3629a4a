//! Tensors as callers see them: their own memory, or a model's result.
#![allow(unsafe_code)]

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;
use std::ptr::without_provenance_mut;
use std::sync::Arc;

use unjit_runtime::{
    self as runtime, Device, Dims, Loan, MemoryFormat, checked_numel, contiguous_strides, with_device,
};

use crate::{DType, Element, Result, device};

/// An array of numbers with any strides. It owns its elements, or borrows them for `'a`.
///
/// They are in the host's memory, or in a [GPU's](Self::gpu). A model's results are on its GPU if an argument was.
pub struct Tensor<'a> {
    /// Aligned for the dtype. The `len` bytes from here hold every element.
    start: *mut u8,
    len: usize,
    dtype: DType,
    sizes: Dims,
    strides: Dims,
    memory: Memory,
    /// The GPU that `start` is an address of.
    pub(crate) device: Option<&'static Device>,
    /// Tells apart two tensors of the same elements, where their owner can. It is 0 otherwise.
    pub(crate) identity: usize,
    pub(crate) is_tracked: bool,
    borrow: PhantomData<&'a [u8]>,
}

#[derive(Clone)]
enum Memory {
    Borrowed,
    /// Borrowed exclusively, so a model's writes reach it.
    Writable,
    Vector(#[expect(dead_code, reason = "it keeps the elements alive")] Arc<dyn Any + Send + Sync>),
    /// No model can reach it any more.
    Result(runtime::Tensor),
}

// SAFETY: it is a shared or an exclusive borrow of plain bytes, or owns them; only a call that consumes it writes.
unsafe impl Send for Tensor<'_> {}
// SAFETY: as above.
unsafe impl Sync for Tensor<'_> {}

impl<'a> Tensor<'a> {
    /// Borrows elements in row-major order. A model that writes to this argument writes to a copy.
    pub fn from_slice<T: Element>(elements: &'a [T], shape: &[usize]) -> Result<Self> {
        Self::row_major::<T>(elements.as_ptr().cast_mut(), elements.len(), shape, Memory::Borrowed)
    }

    /// Borrows elements in row-major order, and lets a model's in-place writes reach them.
    pub fn from_mut_slice<T: Element + bytemuck::Pod>(elements: &'a mut [T], shape: &[usize]) -> Result<Self> {
        Self::row_major(elements.as_mut_ptr(), elements.len(), shape, Memory::Writable)
    }

    /// Takes elements in row-major order, with no copy.
    pub fn from_vec<T: Element>(elements: Vec<T>, shape: &[usize]) -> Result<Self> {
        let elements = Arc::new(elements);
        Self::row_major(elements.as_ptr().cast_mut(), elements.len(), shape, Memory::Vector(elements))
    }

    /// Copies elements in row-major order from their bytes, which are in this machine's byte order.
    pub fn from_bytes(bytes: &[u8], dtype: DType, shape: &[usize]) -> Result<Self> {
        let fits = checked_numel(shape)? * dtype.size() == bytes.len();
        ensure!(fits, "{} bytes do not make a {dtype} tensor of shape {shape:?}", bytes.len());
        let mut buffer = runtime::Buffer::<u8>::new(&[bytes.len()])?;
        buffer.copy_from_slice(bytes);
        Tensor::of(runtime::Tensor::from_buffer(buffer, dtype.internal(), shape, contiguous_strides(shape))?)
    }

    /// Borrows memory with any strides, which count elements. If `writable`, a model's in-place writes reach it.
    ///
    /// # Safety
    /// All the bytes from the first element, at `start`, to the last must stay valid for `'a`. Nothing else may write
    /// to them while this tensor reads them, nor read them during a call that writes to them.
    pub unsafe fn from_raw_parts(
        start: *mut u8,
        dtype: DType,
        shape: &[usize],
        strides: &[usize],
        writable: bool,
    ) -> Result<Self> {
        ensure!(shape.len() == strides.len(), "the shape {shape:?} and the strides {strides:?} differ in length");
        ensure!(start.addr().is_multiple_of(dtype.internal().real().size()), "the memory is not aligned for {dtype}");
        let len = match checked_numel(shape)? {
            0 => 0,
            _ => {
                dtype.size() * (1 + shape.iter().zip(strides).map(|(size, stride)| (size - 1) * stride).sum::<usize>())
            }
        };
        let memory = if writable { Memory::Writable } else { Memory::Borrowed };
        Ok(Tensor {
            start,
            len,
            dtype,
            sizes: shape.into(),
            strides: strides.into(),
            memory,
            device: None,
            identity: 0,
            is_tracked: false,
            borrow: PhantomData,
        })
    }

    /// As [`from_raw_parts`](Self::from_raw_parts), for memory of the GPU `cuda:ordinal`.
    ///
    /// # Safety
    /// As there. The memory belongs to the device's primary context. The work that writes it must be done, or queued
    /// on the legacy default stream.
    pub unsafe fn from_cuda_parts(
        ordinal: usize,
        start: *mut u8,
        dtype: DType,
        shape: &[usize],
        strides: &[usize],
        writable: bool,
    ) -> Result<Self> {
        let device = Some(device::gpu(ordinal)?);
        // SAFETY: the caller vouches for the memory, which the host never touches once the tensor has a device.
        Ok(Tensor { device, ..unsafe { Self::from_raw_parts(start, dtype, shape, strides, writable) }? })
    }

    fn row_major<T: Element>(start: *mut T, count: usize, shape: &[usize], memory: Memory) -> Result<Self> {
        ensure!(checked_numel(shape)? == count, "{count} elements do not make a tensor of shape {shape:?}");
        let (sizes, strides, len) = (shape.into(), contiguous_strides(shape), count * size_of::<T>());
        Ok(Tensor {
            start: start.cast(),
            len,
            dtype: T::DTYPE,
            sizes,
            strides,
            memory,
            device: None,
            identity: 0,
            is_tracked: false,
            borrow: PhantomData,
        })
    }

    /// Wraps a tensor that no model holds, once every loan of its memory has ended.
    pub(crate) fn of(tensor: runtime::Tensor) -> Result<Self> {
        Self::on(None, tensor)
    }

    /// As [`of`](Self::of), with the elements complete on this GPU or on the host.
    pub(crate) fn on(device: Option<&'static Device>, tensor: runtime::Tensor) -> Result<Self> {
        let Some(dtype) = DType::of(tensor.dtype()) else {
            return Self::on(device, with_device(device, |cx| cx.dequantize(&tensor))?);
        };
        let (start, len) = match device {
            Some(device) => {
                tensor.finish_on(device).map(|(address, len)| (without_provenance_mut(address as usize), len))?
            }
            None => tensor.raw::<u8>().map(|bytes| (bytes.as_ptr().cast_mut(), bytes.len()))?,
        };
        let (sizes, strides) = (tensor.sizes().into(), tensor.strides().into());
        Ok(Tensor {
            start,
            len,
            dtype,
            sizes,
            strides,
            memory: Memory::Result(tensor),
            device,
            identity: 0,
            is_tracked: false,
            borrow: PhantomData,
        })
    }

    /// Lends the elements to the runtime.
    ///
    /// # Safety
    /// The loan must be dropped before this tensor is, and after any call that uses it has returned. If `may_write`,
    /// nothing else may use this tensor until then.
    pub(crate) unsafe fn lend(&self, may_write: bool) -> Result<(runtime::Tensor, Loan)> {
        let writable = may_write && matches!(self.memory, Memory::Writable);
        // SAFETY: the range is valid while `self` lives, and the caller ends the loan before that.
        let loan = unsafe {
            match self.device {
                Some(device) => Loan::on_device(device, self.start.addr() as u64, self.len, writable),
                None => Loan::new(self.start, self.len, writable),
            }
        };
        Ok((runtime::Tensor::lent(&loan, self.dtype.internal(), &self.sizes, &self.strides, 0)?, loan))
    }

    /// If this result lies in the memory of `argument`, which was lent as `lent`, it holds that as the argument does.
    /// The caller must not let it outlive what the argument borrows.
    pub(crate) fn return_to(&mut self, argument: &Tensor, lent: &runtime::Tensor) {
        let Memory::Result(own) = &self.memory else { return };
        if own.is_view_of(lent) && self.device == argument.device {
            self.identity = if own.identity() == lent.identity() { argument.identity } else { 0 };
            // Several views may overlap, so none of them can be exclusive.
            self.memory =
                if let Memory::Writable = argument.memory { Memory::Borrowed } else { argument.memory.clone() };
        }
    }

    /// Applies the runtime's own ops to the elements, where those are.
    pub(crate) fn with_runtime<R>(
        &self,
        work: impl FnOnce(&runtime::Context, &runtime::Tensor) -> runtime::Result<R>,
    ) -> Result<R> {
        // SAFETY: the loan ends with this function, and allows no writes.
        let (tensor, loan) = unsafe { self.lend(false) }?;
        let result = with_device(self.device, |cx| work(cx, &tensor));
        drop((tensor, loan));
        Ok(result?)
    }

    /// Whether the two are one tensor, as Python's `is` has it.
    pub(crate) fn is(&self, other: &Tensor) -> bool {
        let key = |x: &Tensor| (x.start, x.dtype, x.gpu(), x.identity, matches!(x.memory, Memory::Writable));
        key(self) == key(other) && self.sizes == other.sizes && self.strides == other.strides
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each dimension.
    pub fn shape(&self) -> &[usize] {
        &self.sizes
    }

    /// How many elements apart the neighbours along each dimension lie.
    pub fn strides(&self) -> &[usize] {
        &self.strides
    }

    /// The `N` of `cuda:N` if the elements are on a GPU.
    pub fn gpu(&self) -> Option<usize> {
        self.device.map(Device::ordinal)
    }

    /// A copy on `cpu`, `cuda` or `cuda:N`.
    pub fn to_device(&self, name: &str) -> Result<Tensor<'static>> {
        match (self.device, device::open(name)?) {
            (Some(from), Some(to)) if from != to => self.to_device("cpu")?.to_device(name),
            (_, to) => Tensor::on(to, self.with_runtime(|cx, x| cx.copy(x, MemoryFormat::Preserve))?),
        }
    }

    /// Where the first element is. A GPU's memory is reused in the order of the stream that made it, which is the
    /// legacy default stream unless the call named one. So work on another must be done before the tensor is dropped.
    pub fn as_ptr(&self) -> *const u8 {
        self.start
    }

    fn is_contiguous(&self) -> bool {
        runtime::is_dense_in(&self.sizes, &self.strides, (0..self.sizes.len()).rev())
    }

    /// The same elements in row-major order. They are copied only if they are not so already.
    pub fn contiguous(self) -> Result<Self> {
        if self.is_contiguous() { Ok(self) } else { self.to_dtype(self.dtype) }
    }

    /// A contiguous copy, converted as PyTorch's `Tensor.to` would.
    pub fn to_dtype(&self, dtype: DType) -> Result<Tensor<'static>> {
        Tensor::on(
            self.device,
            self.with_runtime(|cx, x| cx.copy_as(x, dtype.internal(), contiguous_strides(x.sizes())))?,
        )
    }

    /// The bytes of a [contiguous](Self::contiguous) tensor on the host.
    pub fn as_bytes(&self) -> Result<&[u8]> {
        ensure!(self.device.is_none(), "the tensor is on a GPU; call `to_device(\"cpu\")` first");
        ensure!(self.is_contiguous(), "the tensor is not contiguous; call `contiguous` first");
        // SAFETY: the range is valid while `self` lives, and only a call that consumes `self` writes to it.
        Ok(if self.len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(self.start, self.len) } })
    }

    /// The elements of a [contiguous](Self::contiguous) tensor on the host, with no copy.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        ensure!(self.dtype == T::DTYPE, "the tensor is {}, not {}", self.dtype, T::DTYPE);
        match self.as_bytes()? {
            [] => Ok(&[]),
            bytes => bytemuck::checked::try_cast_slice(bytes).map_err(|_| invalid!("a bool is neither 0 nor 1")),
        }
    }

    /// A copy of the elements in row-major order, whatever the strides and the device.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        if self.device.is_some() {
            return self.to_device("cpu")?.to_vec();
        }
        if self.is_contiguous() { self.as_slice().map(Vec::from) } else { self.to_dtype(self.dtype)?.to_vec() }
    }

    /// Marks it as an argument whose gradient [`Instance::vjp`](crate::Instance::vjp) is to give. Other calls ignore that.
    #[must_use]
    pub fn tracked(self) -> Self {
        Tensor { is_tracked: true, ..self }
    }

    /// Borrows this tensor's elements, so that it can be an argument and live on.
    pub fn view(&self) -> Tensor<'_> {
        Tensor { sizes: self.sizes.clone(), strides: self.strides.clone(), memory: Memory::Borrowed, ..*self }
    }

    /// The same tensor with elements of its own. They are copied only if they were borrowed.
    pub fn into_owned(self) -> Result<Tensor<'static>> {
        let Tensor { start, len, dtype, device, .. } = self;
        match self.memory {
            Memory::Borrowed | Memory::Writable => {
                Tensor::on(device, self.with_runtime(|cx, x| cx.copy(x, MemoryFormat::Preserve))?)
            }
            memory => Ok(Tensor {
                start,
                len,
                dtype,
                sizes: self.sizes,
                strides: self.strides,
                memory,
                device,
                identity: 0,
                is_tracked: false,
                borrow: PhantomData,
            }),
        }
    }
}

/// The dtype and the shape, as `float32[2, 3]`.
impl fmt::Debug for Tensor<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype, self.shape())
    }
}
