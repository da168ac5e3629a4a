//! Tensors from and to other libraries, by DLPack 1.

use std::ffi::c_void;
use std::sync::Arc;

use unjit::{DType, tools};

use super::status::{Status, attempt, produce};
use super::tensors::read_layout;
use crate::handle::{check_place, handle, put};
use crate::tensor::{Access, Layout, Tensor};
use crate::value::Value;

const VERSION: [u32; 2] = [1, 0];
const HOST: i32 = 1;
const CUDA: i32 = 2;
const READ_ONLY: u64 = 1;

/// Each dtype with DLPack's code for its kind.
const KINDS: [(u8, &[DType]); 6] = [
    (0, &[DType::I8, DType::I16, DType::I32, DType::I64]),
    (1, &[DType::U8]),
    (2, &[DType::F16, DType::F32, DType::F64]),
    (4, &[DType::BF16]),
    (5, &[DType::C64, DType::C128]),
    (6, &[DType::Bool]),
];

/// As in `dlpack.h`, with the fields of its `DLTensor` spelled out.
#[repr(C)]
pub struct DLManagedTensorVersioned {
    version: [u32; 2],
    manager: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut DLManagedTensorVersioned)>,
    flags: u64,
    data: *mut c_void,
    device_type: i32,
    device_id: i32,
    rank: i32,
    kind: u8,
    bits: u8,
    lanes: u16,
    sizes: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

/// Another library's tensor, which is deleted with this.
struct Imported(*mut DLManagedTensorVersioned);

// SAFETY: DLPack lets any thread call a deleter.
unsafe impl Send for Imported {}
// SAFETY: nothing uses it but its drop.
unsafe impl Sync for Imported {}

impl Drop for Imported {
    fn drop(&mut self) {
        // SAFETY: the struct is ours, and valid until its deleter is called.
        unsafe { (*self.0).deleter.inspect(|delete| delete(self.0)) };
    }
}

/// Makes a tensor over another library's, with no copy. Unless this fails, unjit owns `managed` from now on, and calls
/// its deleter on any thread once the tensor and all its views are freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_tensor_from_dlpack(
    managed: *mut DLManagedTensorVersioned,
    result: *mut *mut Value,
) -> Status {
    produce(result, || {
        ensure!(!managed.is_null() && managed.is_aligned(), "`managed` is NULL or not aligned");
        let [major, _] = (*managed).version;
        ensure!(major == VERSION[0], "the tensor is of DLPack {major}, and unjit reads DLPack {}", VERSION[0]);
        let DLManagedTensorVersioned { device_type, device_id, kind, bits, lanes, rank, sizes, strides, .. } = *managed;
        let mut of_kind = KINDS.iter().filter(|(own, _)| *own == kind).flat_map(|(_, dtypes)| *dtypes);
        let dtype = of_kind.find(|dtype| dtype.size() * 8 == usize::from(bits) && lanes == 1);
        let dtype =
            dtype.ok_or_else(|| invalid!("unjit has no dtype of DLPack's code {kind}, {lanes} x {bits} bits"))?;
        let gpu = match (device_type, usize::try_from(device_id)) {
            (HOST, _) => None,
            (CUDA, Ok(ordinal)) => Some(ordinal),
            _ => return Err(invalid!("a DLPack tensor must be in the memory of the host or of a CUDA device")),
        };
        let data = (*managed).data.wrapping_byte_add((*managed).byte_offset as usize);
        let layout = Layout { gpu, ..read_layout(data, *dtype, rank as usize, sizes, strides)? };
        let access = if (*managed).flags & READ_ONLY == 0 { Access::Writable } else { Access::ReadOnly };
        Tensor::over(layout, access, || Imported(managed)).map(Value::Tensor)
    })
}

/// What [`unjit_tensor_to_dlpack`] really gives.
#[repr(C)]
struct Exported {
    managed: DLManagedTensorVersioned,
    /// It holds the sizes and strides too.
    tensor: Arc<Tensor>,
}

unsafe extern "C" fn delete_exported(managed: *mut DLManagedTensorVersioned) {
    attempt(|| {
        // A GPU's memory is reused in the order of unjit's stream, which the consumer's may not be.
        tools::wait_for_all_streams(&Box::from_raw(managed.cast::<Exported>()).tensor.lend()?)
    });
}

/// Lends a tensor to another library, with no copy. The result is not a handle: its owner calls its deleter once, on
/// any thread. It keeps the elements alive until then, unless they were only borrowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_tensor_to_dlpack(
    tensor: *const Value,
    result: *mut *mut DLManagedTensorVersioned,
) -> Status {
    attempt(|| {
        check_place(result)?;
        let tensor = handle(tensor, "tensor")?.as_tensor()?.clone();
        let Layout { start, dtype, sizes, strides, gpu } = tensor.layout();
        let kind = KINDS.iter().find(|(_, dtypes)| dtypes.contains(dtype));
        let managed = DLManagedTensorVersioned {
            version: VERSION,
            manager: std::ptr::null_mut(),
            deleter: Some(delete_exported),
            flags: if tensor.access() == Access::ReadOnly { READ_ONLY } else { 0 },
            data: start.cast(),
            device_type: if gpu.is_some() { CUDA } else { HOST },
            device_id: gpu.unwrap_or(0) as i32,
            rank: sizes.len() as i32,
            kind: kind.ok_or_else(|| invalid!("DLPack has no dtype {dtype}"))?.0,
            bits: (dtype.size() * 8) as u8,
            lanes: 1,
            sizes: sizes.as_ptr(),
            strides: strides.as_ptr(),
            byte_offset: 0,
        };
        put(result, Box::into_raw(Box::new(Exported { managed, tensor })).cast())
    })
}
