//! The C++ shim, which reaches the parts of libtorch that tch does not.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_void};
use std::path::{Path, PathBuf};

use tch::CModule;

unsafe extern "C" {
    safe fn unjit_start();
    safe fn unjit_library_path() -> *const c_char;
    fn unjit_declare(schema: *const c_char) -> bool;
    fn unjit_report(failure: *const u8, length: usize);
    fn unjit_serve(module: *mut c_void, request: *const u8, length: usize);
}

/// Takes standard output for the answers, silences the model, and removes the operators that touch files.
pub fn start() {
    unjit_start();
}

pub fn library_path() -> Option<PathBuf> {
    let path = unjit_library_path();
    // SAFETY: a path that is not null is the dynamic linker's own C string, which lives as long as the library.
    (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) }.to_string_lossy().into_owned().into())
}

/// Lets code that calls an outside operator load.
pub fn declare(schema: &str) -> Result<(), String> {
    // SAFETY: the C string outlives the call, which copies it.
    let declared = CString::new(schema).is_ok_and(|schema| unsafe { unjit_declare(schema.as_ptr()) });
    declared.then_some(()).ok_or_else(|| format!("libtorch does not accept the schema `{schema}`"))
}

/// Loads a library that registers operators, for good.
pub fn load_library(path: &Path) -> Result<(), String> {
    // SAFETY: it is an extension of the libtorch that this process runs on, and is never unloaded.
    let library = unsafe { libloading::Library::new(path) };
    library.map(std::mem::forget).map_err(|error| format!("cannot load {}: {error:?}", path.display()))
}

/// Answers that the file is open, or why it is not.
pub fn report(failure: Option<&str>) {
    let (text, length) = failure.map_or((std::ptr::null(), 0), |text| (text.as_ptr(), text.len()));
    // SAFETY: the pointer is null, or to `length` bytes that outlive the call.
    unsafe { unjit_report(text, length) }
}

pub fn serve(module: &mut CModule, request: &[u8]) {
    const { assert!(size_of::<CModule>() == size_of::<*mut c_void>()) };
    // SAFETY: tch keeps private the one field of a `CModule`, which points to a live `torch::jit::Module`. The shim
    // keeps neither pointer, and lets no exception out.
    unsafe { unjit_serve(std::mem::transmute_copy::<CModule, *mut c_void>(module), request.as_ptr(), request.len()) }
}

/// Ends the process without libtorch's destructors, which are slow, and unsafe while a model runs.
pub fn exit() -> ! {
    // SAFETY: `_exit` has no precondition.
    unsafe { libc::_exit(0) }
}
