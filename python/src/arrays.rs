//! NumPy arrays to tensors and back, with no copy.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::ptr::null_mut;

use numpy::npyffi::{self, NPY_ARRAY_WRITEABLE, NPY_TYPES, NpyTypes, PY_ARRAY_API};
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use smallvec::SmallVec;
use unjit::{DType, Tensor};

use crate::{Error, failure};

/// Each dtype with NumPy's kind and type number.
const DTYPES: [(DType, u8, NPY_TYPES); 11] = [
    (DType::F32, b'f', NPY_TYPES::NPY_FLOAT),
    (DType::I64, b'i', if size_of::<std::ffi::c_long>() == 8 { NPY_TYPES::NPY_LONG } else { NPY_TYPES::NPY_LONGLONG }),
    (DType::Bool, b'b', NPY_TYPES::NPY_BOOL),
    (DType::U8, b'u', NPY_TYPES::NPY_UBYTE),
    (DType::I8, b'i', NPY_TYPES::NPY_BYTE),
    (DType::I16, b'i', NPY_TYPES::NPY_SHORT),
    (DType::I32, b'i', NPY_TYPES::NPY_INT),
    (DType::F16, b'f', NPY_TYPES::NPY_HALF),
    (DType::F64, b'f', NPY_TYPES::NPY_DOUBLE),
    (DType::C64, b'c', NPY_TYPES::NPY_CFLOAT),
    (DType::C128, b'c', NPY_TYPES::NPY_CDOUBLE),
];

/// Keeps a result's memory alive for the array that shows it.
#[pyclass(frozen, module = "unjit._native")]
struct Memory(Tensor<'static>);

/// Borrows an array's memory, as `dtype` if one is given. Returns None for a layout that must be copied first.
///
/// # Safety
/// The array must outlive the tensor.
pub unsafe fn borrow<'a>(array: &Bound<'_, PyUntypedArray>, dtype: Option<DType>) -> PyResult<Option<Tensor<'a>>> {
    let descr = array.dtype();
    let (kind, width) = (descr.kind(), descr.itemsize());
    let own = DTYPES.iter().find(|entry| entry.1 == kind && entry.0.size() == width).map(|entry| entry.0);
    let Some(dtype) = dtype.filter(|dtype| dtype.size() == width).or(own) else {
        return Err(Error::new_err(format!("an array of dtype {descr} cannot be a tensor; convert it with `astype`")));
    };
    let in_elements = |&stride: &isize| usize::try_from(stride).ok().filter(|n| n % width == 0).map(|n| n / width);
    let strides: Option<SmallVec<[usize; 6]>> = array.strides().iter().map(in_elements).collect();
    let Some(strides) = strides.filter(|_| array.is_aligned() && descr.is_native_byteorder() != Some(false)) else {
        return Ok(None);
    };
    // SAFETY: NumPy vouches for the memory that an array describes, and the caller for the array. As with any function
    // that releases the GIL, other threads must leave an argument alone during the call.
    unsafe {
        let fields = &(*array.as_array_ptr()).fields;
        let writable = fields.flags & NPY_ARRAY_WRITEABLE != 0;
        Tensor::from_raw_parts(fields.data.cast(), dtype, array.shape(), &strides, writable).map(Some).map_err(failure)
    }
}

/// Hands a result's memory to a new array. NumPy has no bfloat16, so those bits come as int16.
pub fn adopt<'py>(py: Python<'py>, tensor: Tensor<'static>) -> PyResult<Bound<'py, PyAny>> {
    let number = DTYPES.iter().find(|entry| entry.0 == tensor.dtype()).map_or(NPY_TYPES::NPY_SHORT, |entry| entry.2);
    let mut sizes: SmallVec<[isize; 6]> = tensor.shape().iter().map(|&size| size as isize).collect();
    let in_bytes = |stride: &usize| stride.wrapping_mul(tensor.dtype().size()) as isize;
    let mut strides: SmallVec<[isize; 6]> = tensor.strides().iter().map(in_bytes).collect();
    let memory = Bound::new(py, Memory(tensor))?;
    // An empty result has no memory, so NumPy lays it out.
    let (start, strides, flags) = match sizes.contains(&0) {
        true => (null_mut(), null_mut(), 0),
        false => (memory.get().0.as_ptr().cast_mut().cast(), strides.as_mut_ptr(), NPY_ARRAY_WRITEABLE),
    };
    // SAFETY: the sizes and strides describe memory that `memory` owns, and that only other results can share. Both
    // calls take over the references that they are given.
    unsafe {
        let class = npyffi::get_type_object(py, NpyTypes::PyArray_Type);
        let descr = PY_ARRAY_API.PyArray_DescrFromType(py, number as c_int);
        let (rank, sizes) = (sizes.len() as c_int, sizes.as_mut_ptr());
        let array = PY_ARRAY_API.PyArray_NewFromDescr(py, class, descr, rank, sizes, strides, start, flags, null_mut());
        let array = Bound::from_owned_ptr_or_err(py, array)?;
        if flags != 0 && PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_ptr().cast(), memory.into_ptr()) != 0 {
            return Err(PyErr::fetch(py));
        }
        Ok(array)
    }
}
