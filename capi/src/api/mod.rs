//! The functions that C calls, in the order of the header.
//!
//! All that is unsafe here is to read the caller's pointers through [`crate::handle`], and to call its callbacks. The
//! rules at the top of the header, which are in `cbindgen.toml`, make that sound, so no call repeats them.
#![allow(unsafe_code, unsafe_op_in_unsafe_fn)]

mod status;

mod options;

mod model;

mod instance;

mod limits;

mod values;

mod containers;

mod tensors;

mod dlpack;

mod operators;

mod gradients;

use std::ffi::{c_char, c_void};

use status::{Status, attempt};

use crate::handle::free;
use crate::value::Value;

/// The library's version, such as "0.2.0". The text is never freed.
#[unsafe(no_mangle)]
pub extern "C" fn unjit_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Frees a handle of any type, and does nothing to NULL. No other thread may be using that handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_free(handle: *const c_void) -> Status {
    attempt(|| {
        let is_freed = handle.is_null()
            || free::<Value>(handle)
            || free::<instance::Instance>(handle)
            || free::<model::Model>(handle)
            || free::<options::Options>(handle)
            || free::<limits::Limits>(handle);
        ensure!(is_freed, "`handle` is not one of unjit's");
        Ok(())
    })
}
