//! Loading a model, and what it holds.

use std::ffi::{c_char, c_void};

use unjit::stand_in;

use super::options::Options;
use super::status::{Status, attempt, produce};
use crate::handle::{Handle, array, file_path, handle, optional_handle, put, text};
use crate::value::Value;

/// A model's code, weights and initial state. It never changes. Calls go to a unjit_instance of it.
pub struct Model(pub unjit::Model);

impl Handle for Model {
    const NAME: &'static str = "unjit_model";
    const TAG: [u8; 8] = *b"unjitMOD";
}

unsafe fn load(
    options: *const Options,
    result: *mut *mut Model,
    read: impl FnOnce(&unjit::Options) -> unjit::Result<unjit::Model>,
) -> Status {
    produce(result, || read(&optional_handle(options, "options")?.unwrap_or(&Options::default()).0).map(Model))
}

/// Loads a .pt or a .unjit file. Its contents tell which it is. `options` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_model_load(
    path: *const c_char,
    options: *const Options,
    result: *mut *mut Model,
) -> Status {
    load(options, result, |options| options.load(file_path(path)?))
}

/// Loads the contents of such a file. The model keeps no pointer into them. `options` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_model_load_bytes(
    bytes: *const c_void,
    length: usize,
    options: *const Options,
    result: *mut *mut Model,
) -> Status {
    load(options, result, |options| options.load_bytes(array(bytes.cast(), length, "bytes")?))
}

/// Writes a .unjit file, which loads faster than a .pt file. A failure leaves what was at the path.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_model_save(model: *const Model, path: *const c_char) -> Status {
    attempt(|| handle(model, "model")?.0.save(file_path(path)?))
}

/// Gives a list of strings: what deserved notice during the load, such as a method other than forward that cannot run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_model_warnings(model: *const Model, result: *mut *mut Value) -> Status {
    produce(result, || Value::strings(handle(model, "model")?.0.warnings()))
}

/// Gives a list of strings: the names of the archive's extra files.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_model_extra_files(model: *const Model, result: *mut *mut Value) -> Status {
    produce(result, || Value::strings(handle(model, "model")?.0.extra_files().map(|(name, _)| name)))
}

/// Gives the contents of an extra file, with no zero after them. They are valid until this model's handle is freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_model_extra_file(
    model: *const Model,
    name: *const c_char,
    bytes: *mut *const c_char,
    length: *mut usize,
) -> Status {
    attempt(|| {
        let name = text(name, "name")?;
        let found = handle(model, "model")?.0.extra_files().find(|(own, _)| *own == name);
        let (_, contents) = found.ok_or_else(|| invalid!("the model has no extra file named {name:?}"))?;
        put(bytes, contents.as_ptr().cast())?;
        put(length, contents.len())
    })
}

unsafe fn list_names(
    model: *const Model,
    module: *const c_char,
    result: *mut *mut Value,
    names: fn(&unjit::Model, &str) -> Vec<String>,
) -> Status {
    produce(result, || {
        let (Model(model), module) = (handle(model, "model")?, text(module, "module")?);
        ensure!(model.class_name(module).is_some(), "the model has no submodule {module:?}");
        Value::strings(names(model, module))
    })
}

/// Gives a list of strings: the names of a module's methods.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_model_methods(
    model: *const Model,
    module: *const c_char,
    result: *mut *mut Value,
) -> Status {
    list_names(model, module, result, unjit::Model::methods)
}

/// Gives a list of strings: the names of a module's direct submodules.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_model_children(
    model: *const Model,
    module: *const c_char,
    result: *mut *mut Value,
) -> Status {
    list_names(model, module, result, unjit::Model::children)
}

/// Gives a list of strings: the names of a module's attributes, apart from its submodules.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_model_attributes(
    model: *const Model,
    module: *const c_char,
    result: *mut *mut Value,
) -> Status {
    list_names(model, module, result, unjit::Model::attributes)
}

/// Gives a list of strings: which of a module's own attributes are parameters.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_model_parameters(
    model: *const Model,
    module: *const c_char,
    result: *mut *mut Value,
) -> Status {
    list_names(model, module, result, |model, module| {
        let [parameters, _] = stand_in::parameters_and_buffers(model, module);
        parameters
    })
}

/// Gives a list of strings: which of a module's own attributes are buffers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_model_buffers(
    model: *const Model,
    module: *const c_char,
    result: *mut *mut Value,
) -> Status {
    list_names(model, module, result, |model, module| {
        let [_, buffers] = stand_in::parameters_and_buffers(model, module);
        buffers
    })
}

/// Gives a string: what a method takes and returns, as "(x: Tensor, gain: float = 1.0) -> Tensor".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_model_signature(
    model: *const Model,
    method: *const c_char,
    result: *mut *mut Value,
) -> Status {
    produce(result, || Ok(Value::string(&handle(model, "model")?.0.signature(text(method, "method")?)?.to_string())))
}
