//! Tensors from DLPack capsules, and those in a GPU's memory to them, with no copy.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_void};
use std::sync::Arc;

use pyo3::exceptions::PyBufferError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use unjit::{DType, Tensor, Value};

use crate::values::to_python;
use crate::{Error, cuda, failure};

const PLAIN: &CStr = c"dltensor";
const VERSIONED: &CStr = c"dltensor_versioned";
const HOST: i32 = 1;
const CUDA: i32 = 2;
const READ_ONLY: u64 = 1;
/// DLPack's number for the legacy default stream.
const DEFAULT_STREAM: usize = 1;

/// Each dtype with DLPack's code for its kind.
const DTYPES: [(DType, u8); 12] = [
    (DType::I8, 0),
    (DType::I16, 0),
    (DType::I32, 0),
    (DType::I64, 0),
    (DType::U8, 1),
    (DType::F16, 2),
    (DType::F32, 2),
    (DType::F64, 2),
    (DType::BF16, 4),
    (DType::C64, 5),
    (DType::C128, 5),
    (DType::Bool, 6),
];

/// `DLTensor`.
#[repr(C)]
struct Description {
    data: *mut u8,
    device_type: i32,
    device_id: i32,
    rank: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    /// Null for row-major order.
    strides: *const i64,
    byte_offset: u64,
}

/// `DLManagedTensor`.
#[repr(C)]
struct Managed {
    description: Description,
    manager: *mut c_void,
    deleter: unsafe extern "C" fn(*mut Managed),
}

/// `DLManagedTensorVersioned`.
#[repr(C)]
struct Versioned {
    version: [u32; 2],
    manager: *mut c_void,
    deleter: *mut c_void,
    flags: u64,
    description: Description,
}

/// Borrows a capsule's tensor. The capsule is left unused, so it releases the tensor when it is freed. A model's writes
/// reach the tensor if the capsule allows them, or if it does not say and `is_mutable`.
///
/// # Safety
/// The capsule must outlive the tensor.
pub unsafe fn borrow<'a>(capsule: &Bound<'_, PyAny>, is_mutable: bool) -> PyResult<Tensor<'a>> {
    let refuse = |why: &str| Error::new_err(format!("a DLPack argument {why}"));
    // SAFETY: a capsule with one of these names holds that struct, whose producer vouches for what it describes.
    unsafe {
        let contents = |name: &CStr| {
            let is_valid = ffi::PyCapsule_IsValid(capsule.as_ptr(), name.as_ptr()) != 0;
            is_valid.then(|| ffi::PyCapsule_GetPointer(capsule.as_ptr(), name.as_ptr()))
        };
        let (description, writable) = match (contents(PLAIN), contents(VERSIONED).map(|all| all.cast::<Versioned>())) {
            (Some(managed), _) => (&*managed.cast::<Description>(), is_mutable),
            (_, Some(all)) if (*all).version[0] == 1 => (&(*all).description, (*all).flags & READ_ONLY == 0),
            _ => return Err(refuse("must give an unused capsule of DLPack 0 or 1")),
        };
        let &Description { data, device_type, device_id, rank, code, bits, lanes, shape, strides, byte_offset } =
            description;
        let is_it = |(dtype, own): &&(DType, u8)| (*own, dtype.size() * 8, 1) == (code, bits.into(), lanes);
        let &(dtype, _) = DTYPES.iter().find(is_it).ok_or_else(|| refuse("must have one of unjit's dtypes"))?;

        let counts = |first: *const i64| {
            let counts = (0..rank as isize).map(|dim| usize::try_from(*first.offset(dim)).ok());
            counts.collect::<Option<Vec<_>>>().ok_or_else(|| refuse("cannot have negative strides; copy it first"))
        };
        let shape = counts(shape)?;
        let strides = if strides.is_null() { row_major(&shape) } else { counts(strides)? };
        let start = data.wrapping_add(byte_offset as usize);
        match (device_type, usize::try_from(device_id)) {
            (HOST, _) => Tensor::from_raw_parts(start, dtype, &shape, &strides, writable).map_err(failure),
            (CUDA, Ok(ordinal)) => {
                Tensor::from_cuda_parts(ordinal, start, dtype, &shape, &strides, writable).map_err(failure)
            }
            _ => Err(refuse("must be in the memory of the host or of a CUDA device")),
        }
    }
}

fn row_major(shape: &[usize]) -> Vec<usize> {
    (1..=shape.len()).map(|dim| shape[dim..].iter().fold(1usize, |step, &size| step.saturating_mul(size))).collect()
}

/// What a capsule of ours points to.
#[repr(C)]
struct Export {
    managed: Managed,
    shape_and_strides: Vec<i64>,
    tensor: Arc<Tensor<'static>>,
    is_on_another_stream: bool,
}

unsafe extern "C" fn delete(managed: *mut Managed) {
    // SAFETY: it is the first field of a boxed `Export`, and DLPack calls a deleter once.
    let export = unsafe { Box::from_raw(managed.cast::<Export>()) };
    // The memory is reused in the order of the stream that made it, which another one does not wait for.
    if export.is_on_another_stream {
        _ = unjit::tools::wait_for_all_streams(&export.tensor);
    }
}

/// A consumer renames the capsule when it takes over the duty to delete.
unsafe extern "C" fn delete_if_unused(capsule: *mut ffi::PyObject) {
    // SAFETY: Python passes the capsule that is being freed, which holds an `Export` while it has this name.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule, PLAIN.as_ptr()) != 0 {
            delete(ffi::PyCapsule_GetPointer(capsule, PLAIN.as_ptr()).cast());
        }
    }
}

/// A result in a GPU's memory. Any library's `from_dlpack` takes it with no copy, and so does a model.
#[pyclass(frozen, module = "unjit")]
pub struct CudaArray {
    tensor: Arc<Tensor<'static>>,
    ordinal: i32,
    /// That of the call that made it.
    stream: usize,
}

impl CudaArray {
    pub fn new(tensor: Tensor<'static>, ordinal: usize) -> CudaArray {
        let stream = cuda::current_stream().unwrap_or(DEFAULT_STREAM);
        CudaArray { tensor: Arc::new(tensor), ordinal: ordinal as i32, stream }
    }
}

#[pymethods]
impl CudaArray {
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.tensor.shape())
    }

    #[getter]
    fn dtype(&self) -> String {
        self.tensor.dtype().to_string()
    }

    #[getter]
    fn device(&self) -> String {
        format!("cuda:{}", self.ordinal)
    }

    /// A copy in the host's memory.
    fn numpy<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        to_python(py, Value::Tensor(py.detach(|| self.tensor.to_device("cpu")).map_err(failure)?), false)
    }

    fn __repr__(&self) -> String {
        format!("<unjit.CudaArray {:?} on {}>", self.tensor, self.device())
    }

    fn __dlpack_device__(&self) -> (i32, i32) {
        (CUDA, self.ordinal)
    }

    /// The consumer's stream is made to wait for the work that writes the elements, unless it is -1. Such a
    /// consumer must itself see to the order, and be done when it lets go.
    #[pyo3(signature = (*, stream=None, max_version=None, dl_device=None, copy=None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<isize>,
        #[expect(unused_variables, reason = "every version takes the plain capsule")] max_version: Option<(u32, u32)>,
        dl_device: Option<(i32, i32)>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        if dl_device.is_some_and(|device| device != self.__dlpack_device__()) {
            return Err(PyBufferError::new_err("a CudaArray stays on its GPU; `numpy` copies it to the host"));
        }
        let (tensor, own_stream) = match copy {
            Some(true) => (Arc::new(self.tensor.to_device(&self.device()).map_err(failure)?), DEFAULT_STREAM),
            _ => (self.tensor.clone(), self.stream),
        };
        let consumer = stream.map_or(Ok(DEFAULT_STREAM), usize::try_from).map(|handle| handle.max(DEFAULT_STREAM));
        if let Ok(other) = consumer
            && other != own_stream
        {
            // SAFETY: DLPack has the consumer name a stream of its own on this device.
            unsafe { tensor.order_before(other) }.map_err(failure)?;
        }
        let (dtype, rank) = (tensor.dtype(), tensor.shape().len());
        let code = DTYPES.iter().find(|(own, _)| *own == dtype).map(|(_, code)| *code);
        let shape_and_strides: Vec<_> =
            tensor.shape().iter().chain(tensor.strides()).map(|&count| count as i64).collect();
        let description = Description {
            data: tensor.as_ptr().cast_mut(),
            device_type: CUDA,
            device_id: self.ordinal,
            rank: rank as i32,
            code: code.ok_or_else(|| PyBufferError::new_err(format!("DLPack has no dtype {dtype}")))?,
            bits: (dtype.size() * 8) as u8,
            lanes: 1,
            shape: shape_and_strides.as_ptr(),
            strides: shape_and_strides[rank..].as_ptr(),
            byte_offset: 0,
        };
        let managed = Managed { description, manager: std::ptr::null_mut(), deleter: delete };
        let is_on_another_stream = consumer.is_ok_and(|other| other != own_stream);
        let export = Box::into_raw(Box::new(Export { managed, shape_and_strides, tensor, is_on_another_stream }));
        // SAFETY: the capsule owns the export from here on, unless it cannot be made.
        unsafe {
            let capsule = ffi::PyCapsule_New(export.cast(), PLAIN.as_ptr(), Some(delete_if_unused));
            Bound::from_owned_ptr_or_err(py, capsule).inspect_err(|_| delete(export.cast()))
        }
    }
}
