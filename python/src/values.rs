//! Python objects to values and back.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::collections::HashSet;

use numpy::PyUntypedArray;
use pyo3::exceptions::PyOverflowError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyComplex, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use smallvec::SmallVec;
use unjit::{Complex, DType, Tensor, Value, tools};

use crate::dlpack::{self, CudaArray};
use crate::{Error, arrays, failure, helpers};

/// Ends a container that holds itself.
const MAX_DEPTH: usize = 100;

/// Reads arguments, and keeps alive the arrays that they borrow.
pub struct Reader {
    /// NumPy arrays and DLPack capsules.
    arrays: RefCell<SmallVec<[Py<PyAny>; 4]>>,
    /// Whether a tensor on a GPU is borrowed there, and not copied to the host.
    takes_gpu: bool,
    pub met_torch: Cell<bool>,
    /// The identities of the arguments that came through DLPack.
    pub foreign: RefCell<Vec<usize>>,
    /// The identities of the tensors to track. With none given, they are those that torch's autograd is following.
    pub to_track: Option<HashSet<usize>>,
    /// The tensors that it has marked as tracked, in order.
    pub tracked: RefCell<Vec<Py<PyAny>>>,
}

impl Reader {
    pub fn new(takes_gpu: bool) -> Reader {
        Reader {
            arrays: RefCell::default(),
            takes_gpu,
            met_torch: Cell::new(false),
            foreign: RefCell::default(),
            to_track: None,
            tracked: RefCell::default(),
        }
    }

    pub fn read(&self, object: &Bound<'_, PyAny>) -> PyResult<Value<'_>> {
        self.read_at(object, 0)
    }

    pub fn met_tensor(&self) -> bool {
        !self.arrays.borrow().is_empty()
    }

    fn read_at(&self, object: &Bound<'_, PyAny>, depth: usize) -> PyResult<Value<'_>> {
        if depth > MAX_DEPTH {
            return Err(Error::new_err(format!("an argument nests more than {MAX_DEPTH} deep")));
        }
        let inner = |item: Bound<'_, PyAny>| self.read_at(&item, depth + 1);
        let identity = object.as_ptr().addr();
        let requires_grad = Cell::new(false);
        let identified = |tensor| {
            let tensor = tools::with_identity(tensor, identity);
            if !self.to_track.as_ref().map_or(requires_grad.get(), |wanted| wanted.contains(&identity)) {
                return Value::Tensor(tensor);
            }
            self.tracked.borrow_mut().push(object.clone().unbind());
            Value::Tensor(tensor.tracked())
        };
        Ok(if let Ok(array) = object.cast::<PyUntypedArray>() {
            identified(self.tensor(array, None)?)
        } else if object.is_none() {
            Value::None
        } else if let Ok(value) = object.cast::<PyBool>() {
            Value::Bool(value.is_true())
        } else if object.is_exact_instance_of::<PyInt>() {
            Value::Int(object.extract().map_err(|error: PyErr| {
                match error.is_instance_of::<PyOverflowError>(object.py()) {
                    true => Error::new_err("an int argument does not fit in 64 bits"),
                    false => error,
                }
            })?)
        } else if let Ok(value) = object.cast_exact::<PyFloat>() {
            Value::Float(value.value())
        } else if let Ok(value) = object.cast_exact::<PyComplex>() {
            Value::Complex(Complex::new(value.real(), value.imag()))
        } else if let Ok(text) = object.cast_exact::<PyString>() {
            Value::Str(text.to_str()?.to_owned())
        } else if let Ok(items) = object.cast::<PyTuple>() {
            Value::Tuple(items.iter().map(inner).collect::<PyResult<_>>()?)
        } else if let Ok(items) = object.cast::<PyList>() {
            Value::List(items.iter().map(inner).collect::<PyResult<_>>()?)
        } else if let Ok(dict) = object.cast_exact::<PyDict>() {
            let entries: Vec<_> = dict.iter().collect();
            Value::Dict(
                entries.into_iter().map(|(key, item)| Ok((inner(key)?, inner(item)?))).collect::<PyResult<_>>()?,
            )
        } else {
            let py = object.py();
            let (kind, parts): (Bound<PyString>, Bound<PyAny>) =
                helpers(py)?.call_method1(intern!(py, "take_apart"), (object, self.takes_gpu))?.extract()?;
            requires_grad.set(kind.to_str()?.starts_with("tracked "));
            let kind = kind.to_str()?.trim_start_matches("tracked ");
            if matches!(kind, "foreign array" | "capsule") {
                self.foreign.borrow_mut().push(identity);
            }
            match kind {
                "foreign array" => identified(self.tensor(parts.cast()?, None)?),
                kind @ ("torch" | "torch.bfloat16") => {
                    self.met_torch.set(true);
                    identified(self.tensor(parts.cast()?, (kind != "torch").then_some(DType::BF16))?)
                }
                kind @ ("capsule" | "torch.cuda") => {
                    self.met_torch.set(self.met_torch.get() || kind != "capsule");
                    self.arrays.borrow_mut().push(parts.clone().unbind());
                    // SAFETY: `self` now holds the capsule, and the tensor borrows `self`.
                    identified(unsafe { dlpack::borrow(&parts, kind != "capsule") }?)
                }
                "device" => Value::Device,
                "dtype" => Value::Int(parts.extract::<&str>()?.parse::<DType>().map_err(failure)?.code()),
                "enum" => {
                    let (class, name, value) = parts.extract()?;
                    Value::Enum(class, name, Box::new(inner(value)?))
                }
                "object" => {
                    let (class, attributes): (String, Vec<(String, Bound<PyAny>)>) = parts.extract()?;
                    let attribute = |(name, item)| Ok((name, inner(item)?));
                    Value::Object(class, attributes.into_iter().map(attribute).collect::<PyResult<_>>()?)
                }
                _ => inner(parts)?,
            }
        })
    }

    fn tensor(&self, array: &Bound<'_, PyUntypedArray>, dtype: Option<DType>) -> PyResult<Tensor<'_>> {
        self.arrays.borrow_mut().push(array.clone().into_any().unbind());
        // SAFETY: `self` now holds the array, and the tensor borrows `self`.
        match unsafe { arrays::borrow(array, dtype) }? {
            Some(tensor) => Ok(tensor),
            None => self.tensor(helpers(array.py())?.call_method1("plain_copy", (array,))?.cast()?, dtype),
        }
    }
}

/// A result as Python objects, whose tensors are torch's, or else NumPy's or `CudaArray`s.
pub fn to_python<'py>(py: Python<'py>, value: Value<'static>, as_torch: bool) -> PyResult<Bound<'py, PyAny>> {
    let inner = |item| to_python(py, item, as_torch);
    let all = |items: Vec<Value<'static>>| items.into_iter().map(inner).collect::<PyResult<Vec<_>>>();
    let named = |fields: Vec<(String, Value<'static>)>| {
        let (names, items): (Vec<_>, Vec<_>) = fields.into_iter().unzip();
        Ok::<_, PyErr>((PyTuple::new(py, names)?, all(items)?))
    };
    Ok(match value {
        Value::Tensor(tensor) if let Some(ordinal) = tensor.gpu() => {
            let array = Bound::new(py, CudaArray::new(tensor, ordinal))?.into_any();
            if as_torch { helpers(py)?.call_method1("to_torch_on_gpu", (array,))? } else { array }
        }
        // Code written for torch calls `view`, so those tensors must not show unjit's own layouts.
        Value::Tensor(tensor) if as_torch => {
            let is_bfloat16 = tensor.dtype() == DType::BF16;
            let array = arrays::adopt(py, tensor.contiguous().map_err(failure)?)?;
            helpers(py)?.call_method1(intern!(py, "to_torch"), (array, is_bfloat16))?
        }
        Value::Tensor(tensor) if tensor.dtype() == DType::BF16 => {
            arrays::adopt(py, tensor.to_dtype(DType::F32).map_err(failure)?)?
        }
        Value::Tensor(tensor) => arrays::adopt(py, tensor)?,
        Value::None => py.None().into_bound(py),
        Value::Bool(value) => PyBool::new(py, value).to_owned().into_any(),
        Value::Int(value) => PyInt::new(py, value).into_any(),
        Value::Float(value) => PyFloat::new(py, value).into_any(),
        Value::Complex(value) => PyComplex::from_doubles(py, value.re, value.im).into_any(),
        Value::Str(text) => PyString::new(py, &text).into_any(),
        Value::Device => helpers(py)?.call_method1("device", (as_torch,))?,
        Value::Tuple(items) => PyTuple::new(py, all(items)?)?.into_any(),
        Value::List(items) => PyList::new(py, all(items)?)?.into_any(),
        Value::Dict(entries) => {
            let dict = PyDict::new(py);
            entries.into_iter().try_for_each(|(key, item)| dict.set_item(inner(key)?, inner(item)?))?;
            dict.into_any()
        }
        Value::NamedTuple(class, fields) => {
            let (names, items) = named(fields)?;
            helpers(py)?.call_method1(intern!(py, "named_tuple"), (class, names, items))?
        }
        Value::Enum(class, name, value) => helpers(py)?.call_method1("enum_member", (class, name, inner(*value)?))?,
        Value::Object(class, attributes) => {
            let (names, items) = named(attributes)?;
            helpers(py)?.call_method1("script_object", (class, names, items))?
        }
        other => return Err(Error::new_err(format!("Python has no form for the result {other:?}"))),
    })
}
