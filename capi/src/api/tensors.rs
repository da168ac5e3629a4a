//! Tensors over a caller's memory, and reading any tensor.

use std::ffi::{c_char, c_void};

use unjit::{DType, Result, tools};

use super::status::{Status, answer, attempt, produce};
use crate::call;
use crate::handle::{array, handle, text};
use crate::tensor::{Access, Layout, Tensor, row_major};
use crate::value::Value;

/// The type of a tensor's elements: one of the UNJIT_DTYPE constants, whose numbers are PyTorch's.
pub type DTypeCode = i32;

pub const UNJIT_DTYPE_UINT8: DTypeCode = 0;
pub const UNJIT_DTYPE_INT8: DTypeCode = 1;
pub const UNJIT_DTYPE_INT16: DTypeCode = 2;
pub const UNJIT_DTYPE_INT32: DTypeCode = 3;
pub const UNJIT_DTYPE_INT64: DTypeCode = 4;
pub const UNJIT_DTYPE_FLOAT16: DTypeCode = 5;
pub const UNJIT_DTYPE_FLOAT32: DTypeCode = 6;
pub const UNJIT_DTYPE_FLOAT64: DTypeCode = 7;
pub const UNJIT_DTYPE_COMPLEX64: DTypeCode = 9;
pub const UNJIT_DTYPE_COMPLEX128: DTypeCode = 10;
pub const UNJIT_DTYPE_BOOL: DTypeCode = 11;
pub const UNJIT_DTYPE_BFLOAT16: DTypeCode = 15;

pub fn dtype_of(code: DTypeCode) -> Result<DType> {
    Ok(match code {
        UNJIT_DTYPE_UINT8 => DType::U8,
        UNJIT_DTYPE_INT8 => DType::I8,
        UNJIT_DTYPE_INT16 => DType::I16,
        UNJIT_DTYPE_INT32 => DType::I32,
        UNJIT_DTYPE_INT64 => DType::I64,
        UNJIT_DTYPE_FLOAT16 => DType::F16,
        UNJIT_DTYPE_FLOAT32 => DType::F32,
        UNJIT_DTYPE_FLOAT64 => DType::F64,
        UNJIT_DTYPE_COMPLEX64 => DType::C64,
        UNJIT_DTYPE_COMPLEX128 => DType::C128,
        UNJIT_DTYPE_BOOL => DType::Bool,
        UNJIT_DTYPE_BFLOAT16 => DType::BF16,
        _ => return Err(invalid!("{code} is not a dtype; use one of the UNJIT_DTYPE constants")),
    })
}

/// Gives memory back to its owner. It is called once, on any thread, and may not throw or jump out.
pub type Release = Option<unsafe extern "C" fn(context: *mut c_void)>;

/// Calls a caller's function when it is dropped.
struct OnDrop(Release, *mut c_void);

// SAFETY: the header says that any thread may call the function.
unsafe impl Send for OnDrop {}
// SAFETY: nothing uses it but its drop.
unsafe impl Sync for OnDrop {}

impl Drop for OnDrop {
    fn drop(&mut self) {
        if let &mut OnDrop(Some(release), context) = self {
            // SAFETY: the caller gave the two together, for this one call.
            unsafe { release(context) }
        }
    }
}

/// Where a tensor's elements are. Its pointers are valid until the tensor's handle is freed.
#[repr(C)]
pub struct TensorInfo {
    /// The first element. Do not write through it unless the tensor is writable.
    pub data: *mut c_void,
    /// The size of each dimension.
    pub sizes: *const i64,
    /// How many elements apart the neighbours along each dimension lie. A result may have any strides.
    pub strides: *const i64,
    pub rank: usize,
    pub dtype: DTypeCode,
    /// The N of "cuda:N" if `data` is a GPU's address, or else -1.
    pub gpu: i32,
    pub writable: bool,
}

/// A layout on the host. `strides` may be null.
pub unsafe fn read_layout(
    data: *const c_void,
    dtype: DType,
    rank: usize,
    sizes: *const i64,
    strides: *const i64,
) -> Result<Layout> {
    /// It is checked first, so that a wild rank reads no memory.
    const MAX_RANK: usize = 64;
    ensure!(rank <= MAX_RANK, "a tensor has at most {MAX_RANK} dimensions, not {rank}");
    let sizes = array(sizes, rank, "sizes")?;
    let strides = if strides.is_null() { row_major(sizes) } else { array(strides, rank, "strides")?.into() };
    Ok(Layout { start: data.cast_mut().cast(), dtype, sizes: sizes.into(), strides, gpu: None })
}

/// Makes a read-only tensor over your memory, with no copy. The elements may change between calls, and must stay valid
/// while anything uses the tensor or a view of it.
///
/// Strides count elements, and cannot be negative. NULL stands for row-major order. A column-major matrix of `rows`
/// rows has the strides 1 and `rows`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_tensor_borrow(
    data: *const c_void,
    dtype: DTypeCode,
    rank: usize,
    sizes: *const i64,
    strides: *const i64,
    result: *mut *mut Value,
) -> Status {
    produce(result, || {
        let layout = read_layout(data, dtype_of(dtype)?, rank, sizes, strides)?;
        Tensor::over(layout, Access::ReadOnly, || ()).map(Value::Tensor)
    })
}

/// As unjit_tensor_borrow(), but the tensor is writable, and `device` says where its memory is: "cpu", "cuda" or
/// "cuda:N". The work that fills a GPU's memory must be done, or queued on the legacy default stream.
///
/// Unless `release` is NULL or this fails, `release(context)` is called once the tensor and all its views are freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_tensor_wrap(
    data: *mut c_void,
    dtype: DTypeCode,
    rank: usize,
    sizes: *const i64,
    strides: *const i64,
    device: *const c_char,
    release: Release,
    context: *mut c_void,
    result: *mut *mut Value,
) -> Status {
    produce(result, || {
        let gpu = tools::gpu_named(text(device, "device")?)?;
        let layout = Layout { gpu, ..read_layout(data, dtype_of(dtype)?, rank, sizes, strides)? };
        Tensor::over(layout, Access::Writable, || OnDrop(release, context)).map(Value::Tensor)
    })
}

/// Gives where a tensor's elements are, to be read with no copy.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_tensor_describe(tensor: *const Value, result: *mut TensorInfo) -> Status {
    answer(result, || {
        let tensor = handle(tensor, "tensor")?.as_tensor()?;
        let Layout { start, dtype, sizes, strides, gpu } = tensor.layout();
        Ok(TensorInfo {
            data: start.cast(),
            sizes: sizes.as_ptr(),
            strides: strides.as_ptr(),
            rank: sizes.len(),
            dtype: dtype.code() as DTypeCode,
            gpu: gpu.map_or(-1, |ordinal| ordinal as i32),
            writable: tensor.access() == Access::Writable,
        })
    })
}

/// Copies the elements to `buffer` in row-major order, whatever their strides and device. They are converted to `dtype`
/// as by PyTorch's Tensor.to. `count` is how many the buffer holds, and must be how many the tensor has.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_tensor_read(
    tensor: *const Value,
    dtype: DTypeCode,
    buffer: *mut c_void,
    count: usize,
) -> Status {
    attempt(|| {
        let (mut elements, dtype) = (handle(tensor, "tensor")?.as_tensor()?.lend()?, dtype_of(dtype)?);
        let numel: usize = elements.shape().iter().product();
        ensure!(count == numel, "the tensor {elements:?} has {numel} elements, and the buffer holds {count}");
        ensure!(count == 0 || !buffer.is_null(), "`buffer` is NULL, and should hold {count} elements");
        if elements.gpu().is_some() {
            elements = elements.to_device("cpu")?;
        }
        let elements = if elements.dtype() == dtype { elements.contiguous() } else { elements.to_dtype(dtype) }?;
        let bytes = elements.as_bytes()?;
        buffer.copy_from(bytes.as_ptr().cast(), bytes.len());
        Ok(())
    })
}

/// Gives the tensor on "cpu", "cuda" or "cuda:N". It is copied unless it is there already.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_tensor_to_device(
    tensor: *const Value,
    device: *const c_char,
    result: *mut *mut Value,
) -> Status {
    produce(result, || {
        call::to_device(handle(tensor, "tensor")?.as_tensor()?, text(device, "device")?).map(Value::Tensor)
    })
}

/// Opens "cpu", "cuda" or "cuda:N", to tell whether it can be used. If it cannot, the error says why.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_device_check(device: *const c_char) -> Status {
    attempt(|| unjit::Tensor::from_slice(&[0u8], &[1])?.to_device(text(device, "device")?).map(drop))
}
