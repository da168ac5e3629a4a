//! `unjit._native`: what the Python package in `python/unjit` is built on.

mod arrays;
mod changes;
mod converters;
mod cuda;
mod dlpack;
mod load;
mod pullback;
mod signal;
mod stream;
mod values;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

pyo3::create_exception!(unjit, Error, PyRuntimeError, "Any failure of unjit, or an exception that a model raised.");

fn failure(error: unjit::Error) -> PyErr {
    Error::new_err(error.to_string())
}

/// `unjit._values`, which does what is simpler in Python and too rare to need speed.
fn helpers(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    static MODULE: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    Ok(MODULE.get_or_try_init(py, || py.import("unjit._values").map(Bound::unbind))?.bind(py))
}

/// Runs the `unjit` command, and returns its exit status.
#[cfg(feature = "command")]
#[pyfunction]
fn command(arguments: Vec<std::ffi::OsString>, loader: std::path::PathBuf, libtorch: Option<std::path::PathBuf>) -> u8 {
    unjit_cli::main(arguments, unjit::Options::new().folders(Some(loader), libtorch))
}

/// Names the folders of NVIDIA's packages, where NVRTC, cuBLASLt and cuDNN may be.
#[pyfunction]
fn suggest_folders(folders: Vec<std::path::PathBuf>) {
    unjit::tools::suggest_folders(folders);
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("Error", module.py().get_type::<Error>())?;
    module.add_class::<load::Program>()?;
    module.add_class::<stream::Stream>()?;
    module.add_class::<pullback::Pullback>()?;
    module.add_class::<dlpack::CudaArray>()?;
    changes::add_to(module)?;
    module.add_function(wrap_pyfunction!(suggest_folders, module)?)?;
    module.add_function(wrap_pyfunction!(cuda::current_stream, module)?)?;
    module.add_function(wrap_pyfunction!(cuda::set_stream, module)?)?;
    module.add_function(wrap_pyfunction!(cuda::empty_cache, module)?)?;
    module.add_function(wrap_pyfunction!(signal::spectrogram, module)?)?;
    module.add_function(wrap_pyfunction!(signal::to_decibels, module)?)?;
    module.add_class::<converters::Handle>()?;
    module.add_class::<converters::Steps>()?;
    #[cfg(feature = "command")]
    module.add_function(wrap_pyfunction!(command, module)?)?;
    Ok(())
}
