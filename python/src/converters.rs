//! Custom converters that are Python functions. `unjit._converters` gives them their friendlier face.

use std::sync::{Arc, OnceLock};

use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyInt, PyList, PyString, PyTuple};
use unjit::custom::{self, Operand};
use unjit::{DType, ErrorKind, Options};

use crate::{Error, failure};

#[pyclass(module = "unjit._native")]
pub struct Steps(custom::Builder);

#[pyclass(frozen, module = "unjit._native")]
pub struct Handle(custom::Symbol);

/// An operand that `unjit._converters` has made plain.
fn operand(object: &Bound<'_, PyAny>) -> PyResult<Operand> {
    Ok(if let Ok(handle) = object.cast::<Handle>() {
        Operand::Symbol(handle.get().0)
    } else if object.is_none() {
        Operand::None
    } else if let Ok(value) = object.cast::<PyBool>() {
        Operand::Bool(value.is_true())
    } else if object.is_instance_of::<PyInt>() {
        Operand::Int(object.extract()?)
    } else if let Ok(value) = object.cast::<PyFloat>() {
        Operand::Float(value.value())
    } else if let Ok(text) = object.cast::<PyString>() {
        text.to_str()?.into()
    } else if let Ok(items) = object.cast::<PyList>() {
        Operand::List(items.iter().map(|item| operand(&item)).collect::<PyResult<_>>()?)
    } else if let Ok(("dtype", name)) = object.extract::<(&str, &str)>() {
        name.parse::<DType>().map_err(failure)?.into()
    } else {
        return Err(Error::new_err(format!("an object of type {} cannot be an operand", object.get_type().name()?)));
    })
}

fn object<'py>(py: Python<'py>, operand: &Operand) -> PyResult<Bound<'py, PyAny>> {
    Ok(match operand {
        Operand::Symbol(symbol) => Bound::new(py, Handle(*symbol))?.into_any(),
        Operand::Bool(value) => PyBool::new(py, *value).to_owned().into_any(),
        Operand::Int(value) => PyInt::new(py, *value).into_any(),
        Operand::Float(value) => PyFloat::new(py, *value).into_any(),
        Operand::Str(text) => PyString::new(py, text).into_any(),
        Operand::List(items) => objects(py, items)?.into_any(),
        _ => py.None().into_bound(py),
    })
}

fn objects<'py>(py: Python<'py>, operands: &[Operand]) -> PyResult<Bound<'py, PyTuple>> {
    PyTuple::new(py, operands.iter().map(|operand| object(py, operand)).collect::<PyResult<Vec<_>>>()?)
}

#[pymethods]
impl Steps {
    fn call<'py>(
        &mut self,
        py: Python<'py>,
        operator: &str,
        positional: Vec<Bound<'py, PyAny>>,
        named: Vec<(String, Bound<'py, PyAny>)>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let positional = positional.iter().map(operand).collect::<PyResult<Vec<_>>>()?;
        let named = named.iter().map(|(name, item)| Ok((&**name, operand(item)?))).collect::<PyResult<Vec<_>>>()?;
        object(py, &self.0.call_named(operator, &positional, &named).map_err(failure)?)
    }
}

/// Adds a converter. The first exception that one raises is kept in `raised`, to be the cause of the import's error.
pub fn add(options: Options, operator: String, function: Py<PyAny>, raised: Arc<OnceLock<PyErr>>) -> Options {
    options.converter(operator, move |builder, arguments| {
        Python::attach(|py| {
            let mut convert = || {
                let steps = Bound::new(py, Steps(std::mem::take(builder)))?;
                let result = function.call1(py, (&steps, objects(py, arguments)?))?;
                *builder = std::mem::take(&mut steps.try_borrow_mut()?.0);
                operand(result.bind(py))
            };
            convert().map_err(|error| {
                let described = unjit::Error::new(ErrorKind::Invalid, &error);
                raised.get_or_init(|| error);
                described
            })
        })
    })
}
