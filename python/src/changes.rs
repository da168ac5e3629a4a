//! Changes to a model. Each function returns the stream's new program, or None if that stays the same.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use unjit::{DType, Instance, Value, stand_in};

use crate::failure;
use crate::load::Program;
use crate::stream::Stream;
use crate::values::{Reader, to_python};

type Named<'py> = Vec<(String, Bound<'py, PyAny>)>;

pub fn add_to(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Held>()?;
    module.add_function(wrap_pyfunction!(change, module)?)?;
    module.add_function(wrap_pyfunction!(set_mode, module)?)?;
    module.add_function(wrap_pyfunction!(set_dtype, module)?)?;
    module.add_function(wrap_pyfunction!(set_settings, module)?)?;
    module.add_function(wrap_pyfunction!(snapshot, module)?)?;
    module.add_function(wrap_pyfunction!(hold, module)?)?;
    module.add_function(wrap_pyfunction!(read_safetensors, module)?)
}

fn apply(
    py: Python<'_>,
    stream: &Stream,
    work: impl FnOnce(&Instance) -> unjit::Result<Option<Instance>> + Send,
) -> PyResult<Option<Program>> {
    Ok(stream.with(py, work)?.map(|changed| stream.become_instance(changed)))
}

/// Writes to tensors in place, and then sets attributes.
#[pyfunction]
fn change(py: Python<'_>, stream: &Stream, assignments: Named, writes: Named) -> PyResult<Option<Program>> {
    let reader = Reader::new(false);
    let read = |named: Named| -> PyResult<Vec<_>> {
        named.into_iter().map(|(name, value)| Ok((name, reader.read(&value)?))).collect()
    };
    let (assignments, writes) = (read(assignments)?, read(writes)?);
    apply(py, stream, |instance| stand_in::change(instance, &assignments, &writes))
}

#[pyfunction]
fn set_mode(py: Python<'_>, stream: &Stream, module: &str, training: bool) -> PyResult<Option<Program>> {
    apply(py, stream, |instance| {
        stand_in::change(instance, &stand_in::mode_flags(instance.model(), module, training), &[])
    })
}

/// With a module's name, only its parameters and buffers change, as in PyTorch.
#[pyfunction]
fn set_dtype(py: Python<'_>, stream: &Stream, dtype: &str, module: Option<&str>) -> PyResult<Option<Program>> {
    let dtype: DType = dtype.parse().map_err(failure)?;
    apply(py, stream, |instance| match module {
        Some(module) => stand_in::retype_weights(instance, module, dtype),
        None => instance.to_dtype(dtype).map(Some),
    })
}

#[pyfunction]
fn set_settings(py: Python<'_>, stream: &Stream, threads: usize, default_dtype: &str) -> PyResult<Option<Program>> {
    apply(py, stream, |instance| stand_in::with_settings(instance, threads, default_dtype.parse()?).map(Some))
}

/// The model with the stream's current state as its initial one, and with these extra files too.
#[pyfunction]
fn snapshot(py: Python<'_>, stream: &Stream, extra_files: Vec<(String, Vec<u8>)>) -> PyResult<Program> {
    let model = stream.with(py, |instance| match instance.snapshot()? {
        model if extra_files.is_empty() => Ok(model),
        model => stand_in::with_extra_files(&model, extra_files),
    });
    model.map(Program)
}

#[pyfunction]
fn read_safetensors(py: Python<'_>, path: PathBuf) -> PyResult<Named<'_>> {
    let tensors = py.detach(|| unjit::read_safetensors(path)).map_err(failure)?;
    tensors.into_iter().map(|(name, tensor)| Ok((name, to_python(py, Value::Tensor(tensor), false)?))).collect()
}

/// A tensor inside a model, with the instance whose calls may write to it.
#[pyclass(frozen, module = "unjit._native")]
struct Held(stand_in::Held, Arc<Instance>);

#[pyfunction]
fn hold(py: Python<'_>, stream: &Stream, name: &str) -> PyResult<Option<Held>> {
    let instance = stream.instance();
    let held = py.detach(|| stand_in::Held::attribute(&instance, name)).map_err(failure)?;
    Ok(held.map(|held| Held(held, instance)))
}

#[pymethods]
impl Held {
    #[getter]
    fn identity(&self) -> usize {
        self.0.identity()
    }

    #[getter]
    fn repeats_elements(&self) -> bool {
        self.0.repeats_elements()
    }

    /// The dtype's name, the sizes and the strides.
    #[getter]
    fn header(&self) -> (String, Vec<usize>, Vec<usize>) {
        let (sizes, strides) = self.0.layout();
        (self.0.dtype.to_string(), sizes.to_vec(), strides.to_vec())
    }

    /// The elements as an array, in which bfloat16 is int16, and whether that is the memory of a constant.
    fn elements<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyAny>, bool)> {
        let (elements, is_constant) = py.detach(|| self.0.elements(&self.1)).map_err(failure)?;
        Ok((crate::arrays::adopt(py, elements)?, is_constant))
    }
}
