//! Tensors as C holds them: several may share memory, and each may be written to, as in PyTorch.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use smallvec::SmallVec;
use unjit::{DType, Result, tools};

use crate::history::Origin;

/// Sizes or strides.
pub type Dims = SmallVec<[i64; 6]>;

/// Where a tensor's elements are.
#[derive(Clone, PartialEq)]
pub struct Layout {
    pub start: *mut u8,
    pub dtype: DType,
    pub sizes: Dims,
    /// In elements.
    pub strides: Dims,
    /// The `N` of `cuda:N`.
    pub gpu: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    ReadOnly,
    Writable,
}

/// What a tensor and its views share.
struct Memory {
    addresses: Range<usize>,
    access: Access,
    /// Dropping it frees the memory, or gives it back.
    _owner: Box<dyn Send + Sync>,
}

pub struct Tensor {
    layout: Layout,
    memory: Arc<Memory>,
    /// None unless it requires grad.
    origin: Mutex<Option<Origin>>,
}

// SAFETY: the pointer is to plain bytes that `memory` keeps alive, and the header tells C not to race on them.
unsafe impl Send for Tensor {}
// SAFETY: as above.
unsafe impl Sync for Tensor {}

impl Layout {
    fn of(tensor: &unjit::Tensor) -> Layout {
        let dims = |counts: &[usize]| counts.iter().map(|&count| count as i64).collect();
        let (sizes, strides) = (dims(tensor.shape()), dims(tensor.strides()));
        Layout { start: tensor.as_ptr().cast_mut(), dtype: tensor.dtype(), sizes, strides, gpu: tensor.gpu() }
    }

    /// From the first element's address to the end of the last.
    fn addresses(&self) -> Result<Range<usize>> {
        let Layout { start, dtype, sizes, strides, .. } = self;
        let is_plain = sizes.iter().chain(strides).all(|&count| count >= 0);
        ensure!(is_plain, "the sizes {sizes:?} or the strides {strides:?} hold a negative number");
        if sizes.contains(&0) {
            return Ok(0..0);
        }
        ensure!(!start.is_null(), "a tensor of sizes {sizes:?} has NULL for its elements");
        let step = |span: i64, (size, stride): (&i64, &i64)| span.checked_add((size - 1).checked_mul(*stride)?);
        let bytes = sizes.iter().zip(strides).try_fold(1, step).and_then(|span| span.checked_mul(dtype.size() as i64));
        let end = bytes.and_then(|bytes| start.addr().checked_add_signed(bytes.try_into().ok()?));
        end.map(|end| start.addr()..end).ok_or_else(|| invalid!("the sizes {sizes:?} and strides {strides:?} overflow"))
    }

    /// # Safety
    /// The elements must outlive the result, and `addresses` must have passed.
    unsafe fn borrow<'a>(&self, access: Access) -> Result<unjit::Tensor<'a>> {
        let counts = |dims: &Dims| dims.iter().map(|&count| count as usize).collect::<SmallVec<[usize; 6]>>();
        let (sizes, strides, writable) = (counts(&self.sizes), counts(&self.strides), access == Access::Writable);
        // SAFETY: the caller vouches for the memory.
        unsafe {
            match self.gpu {
                Some(gpu) => unjit::Tensor::from_cuda_parts(gpu, self.start, self.dtype, &sizes, &strides, writable),
                None => unjit::Tensor::from_raw_parts(self.start, self.dtype, &sizes, &strides, writable),
            }
        }
    }
}

/// The strides of row-major order. They saturate, so that sizes that overflow are still refused.
pub fn row_major(sizes: &[i64]) -> Dims {
    (1..=sizes.len())
        .map(|dim| sizes[dim..].iter().fold(1i64, |step, &size| step.saturating_mul(size.max(1))))
        .collect()
}

impl Tensor {
    /// A tensor over a caller's memory. `owner` is called only if the layout is sound.
    ///
    /// # Safety
    /// The elements must stay valid until what `owner` returns is dropped.
    pub unsafe fn over<Owner: Send + Sync + 'static>(
        layout: Layout,
        access: Access,
        owner: impl FnOnce() -> Owner,
    ) -> Result<Arc<Tensor>> {
        let addresses = layout.addresses()?;
        // SAFETY: the caller vouches for the memory. This checks the rank, the alignment and the device.
        unsafe { layout.borrow(access) }?;
        Ok(Tensor::new(layout, Arc::new(Memory { addresses, access, _owner: Box::new(owner()) })))
    }

    fn new(layout: Layout, memory: Arc<Memory>) -> Arc<Tensor> {
        Arc::new(Tensor { layout, memory, origin: None.into() })
    }

    /// Takes over a result. That of an operator may be one of the `arguments`, or a view of one.
    pub fn of(result: unjit::Tensor, access: Access, arguments: &[&Arc<Tensor>]) -> Result<Arc<Tensor>> {
        let (layout, identity) = (Layout::of(&result), tools::identity(&result));
        if let Some(&same) = arguments.iter().find(|own| own.identity() == identity && own.layout == layout) {
            return Ok(same.clone());
        }
        let holds_it =
            |own: &Tensor| own.layout.gpu == layout.gpu && own.memory.addresses.contains(&layout.start.addr());
        if let Some(base) = arguments.iter().find(|own| holds_it(own)) {
            return Ok(Tensor::new(layout, base.memory.clone()));
        }
        let owned = result.into_owned()?;
        let layout = Layout::of(&owned);
        let memory = Memory { addresses: layout.addresses()?, access, _owner: Box::new(owned) };
        Ok(Tensor::new(layout, Arc::new(memory)))
    }

    /// The tensor as an argument. Writes to it reach its memory, if that is writable.
    pub fn lend(&self) -> Result<unjit::Tensor<'_>> {
        // SAFETY: `self` keeps the memory alive, and its layout was checked or is the runtime's.
        let lent = tools::with_identity(unsafe { self.layout.borrow(self.memory.access) }?, self.identity());
        Ok(if self.origin.lock().is_some() { lent.tracked() } else { lent })
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub fn access(&self) -> Access {
        self.memory.access
    }

    /// `cpu` or `cuda:N`.
    pub fn device(&self) -> String {
        self.layout.gpu.map_or_else(|| "cpu".to_owned(), |ordinal| format!("cuda:{ordinal}"))
    }

    /// Whether another tensor shares its memory.
    pub fn has_views(&self) -> bool {
        Arc::strong_count(&self.memory) > 1
    }

    pub fn origin(&self) -> Option<Origin> {
        self.origin.lock().clone()
    }

    pub fn set_origin(&self, origin: Option<Origin>) {
        *self.origin.lock() = origin;
    }

    fn identity(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }
}
