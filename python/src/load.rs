//! Loading, saving and looking into a model.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList, PyTuple};
use unjit::{Model, Options, Shape, Value, stand_in};

use crate::values::to_python;
use crate::{Error, converters, failure};

/// A model with no state of its own.
#[pyclass(frozen, module = "unjit._native")]
pub struct Program(pub Model);

/// `unjit._model.Settings`.
#[derive(FromPyObject)]
struct Settings {
    device: String,
    threads: Option<usize>,
    loader: Option<String>,
    default_dtype: String,
    precision: String,
    defer_unsupported: bool,
    mmap: bool,
}

impl Settings {
    fn options(self) -> unjit::Result<Options> {
        let mut options = Options::new().device(self.device).default_dtype(self.default_dtype.parse()?);
        if let Some(count) = self.threads {
            options = options.threads(count);
        }
        if let Some(name) = self.loader {
            options = options.loader(name.parse()?);
        }
        Ok(options.precision(self.precision.parse()?).defer_unsupported(self.defer_unsupported).mmap(self.mmap))
    }
}

/// A parameter's name, annotation, shape, and default in a list of one or none.
type Parameter<'py> = (String, String, Option<String>, Vec<Bound<'py, PyAny>>);

/// An entry of the input list, of which `unjit._inputs` has left only plain values.
fn entry(object: &Bound<'_, PyAny>) -> PyResult<Value<'static>> {
    Ok(if object.is_none() {
        Value::None
    } else if object.is_instance_of::<PyTuple>() || object.is_instance_of::<PyList>() {
        Value::Tuple(object.try_iter()?.map(|item| entry(&item?)).collect::<PyResult<_>>()?)
    } else if let Ok(dict) = object.cast::<PyDict>() {
        Value::Dict(dict.iter().map(|(key, item)| Ok((entry(&key)?, entry(&item)?))).collect::<PyResult<_>>()?)
    } else if let Ok(text) = object.extract() {
        Value::Str(text)
    } else {
        Value::Int(object.extract().map_err(|_| Error::new_err(format!("the size {object} is too large")))?)
    })
}

#[pymethods]
impl Program {
    #[new]
    fn new(
        source: &Bound<'_, PyAny>,
        inputs: Option<Vec<(String, Bound<'_, PyAny>)>>,
        converters: Vec<(String, Py<PyAny>)>,
        settings: Settings,
        folders: (Option<PathBuf>, Option<PathBuf>),
    ) -> PyResult<Self> {
        let mut options = settings.options().map_err(failure)?.folders(folders.0, folders.1);
        if let Some(inputs) = inputs {
            let read = |(name, shape)| Ok((name, Shape::from_python(entry(&shape)?)));
            options = options.inputs(inputs.into_iter().map(read).collect::<PyResult<_>>()?);
        }
        let raised = Arc::new(OnceLock::new());
        for (operator, function) in converters {
            options = converters::add(options, operator, function, raised.clone());
        }
        let model = match source.cast::<PyBytes>().map(|bytes| bytes.as_bytes()) {
            Ok(bytes) => source.py().detach(|| options.load_bytes(bytes)),
            Err(_) => {
                let path: PathBuf = source.extract()?;
                source.py().detach(|| options.load(path))
            }
        };
        source.py().check_signals()?;
        model.map(Program).map_err(|error| {
            let error = failure(error);
            error.set_cause(source.py(), raised.get().map(|cause| cause.clone_ref(source.py())));
            error
        })
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        py.detach(|| self.0.save(path)).map_err(failure)
    }

    fn to_bytes(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        let mut bytes = Vec::new();
        py.detach(|| self.0.write(&mut bytes)).map_err(failure)?;
        Ok(bytes)
    }

    fn warnings(&self) -> Vec<String> {
        self.0.warnings().to_vec()
    }

    fn threads(&self) -> usize {
        self.0.threads()
    }

    fn device(&self) -> String {
        self.0.device()
    }

    fn default_dtype(&self) -> String {
        stand_in::default_dtype(&self.0).to_string()
    }

    fn precision(&self) -> String {
        stand_in::precision(&self.0).to_string()
    }

    fn saved_in_training(&self) -> Vec<String> {
        stand_in::saved_in_training(&self.0).to_vec()
    }

    fn parameters_and_buffers(&self, module: &str) -> [Vec<String>; 2] {
        stand_in::parameters_and_buffers(&self.0, module)
    }

    fn method_text(&self, method: &str) -> PyResult<String> {
        stand_in::method_text(&self.0, method).map_err(failure)
    }

    fn draws_random_numbers(&self, py: Python<'_>, method: &str) -> PyResult<bool> {
        py.detach(|| stand_in::draws_random_numbers(&self.0, method)).map_err(failure)
    }

    fn extra_files(&self) -> Vec<(&str, &[u8])> {
        self.0.extra_files().collect()
    }

    fn state_names(&self) -> Vec<String> {
        self.0.state_names()
    }

    /// A module's class name, and the names of its methods, children and attributes.
    fn members(&self, module: &str) -> (Option<String>, Vec<String>, Vec<String>, Vec<String>) {
        (self.0.class_name(module), self.0.methods(module), self.0.children(module), self.0.attributes(module))
    }

    fn weights(&self, module: &str) -> Vec<String> {
        self.0.weights(module)
    }

    /// A method's signature as text, its parameters and its result's type.
    fn signature<'py>(&self, py: Python<'py>, method: &str) -> PyResult<(String, Vec<Parameter<'py>>, String)> {
        let signature = self.0.signature(method).map_err(failure)?;
        let text = signature.to_string();
        let describe = |parameter: unjit::Parameter| {
            let default = parameter.default.map(|value| to_python(py, value, false)).transpose()?;
            Ok((parameter.name, parameter.annotation, parameter.shape, Vec::from_iter(default)))
        };
        Ok((text, signature.parameters.into_iter().map(describe).collect::<PyResult<_>>()?, signature.result))
    }
}
