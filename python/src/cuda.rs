//! The stream that this thread's calls go to. `unjit.cuda` is the public side of this.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ptr::without_provenance_mut;

use pyo3::prelude::*;
use unjit::Call;

use crate::failure;

thread_local! {
    static STREAM: Cell<Option<usize>> = const { Cell::new(None) };
}

/// Its handle, or None if calls wait for their work.
#[pyfunction]
pub fn current_stream() -> Option<usize> {
    STREAM.get()
}

#[pyfunction]
pub fn set_stream(handle: Option<usize>) {
    STREAM.set(handle);
}

#[pyfunction]
pub fn empty_cache(py: Python<'_>) -> PyResult<()> {
    py.detach(unjit::empty_cuda_cache).map_err(failure)
}

pub fn on_current_stream(call: Call<'_>) -> Call<'_> {
    match STREAM.get() {
        // SAFETY: `unjit.cuda.stream` asks the same of its user, and the arguments were asked for on this stream.
        Some(handle) => unsafe { call.on_stream(without_provenance_mut(handle)) },
        None => call,
    }
}
