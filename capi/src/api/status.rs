//! Turns errors and panics into a code and a message.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

use unjit::{ErrorKind, Result};

use crate::handle::{Handle, check_place, new_handle, put};

/// How a function ended: UNJIT_OK, or one of the UNJIT_ERROR codes. A later release may add to those.
pub type Status = i32;

pub const UNJIT_OK: Status = 0;
/// A file cannot be read or written, or is damaged.
pub const UNJIT_ERROR_FILE: Status = 1;
/// A handle, an option or an argument is wrong.
pub const UNJIT_ERROR_INVALID: Status = 2;
/// PyTorch can do this and unjit cannot.
pub const UNJIT_ERROR_UNSUPPORTED: Status = 3;
/// The model raised an exception or failed an assertion.
pub const UNJIT_ERROR_RAISED: Status = 4;
/// An allocation failed, or would pass the call's limit.
pub const UNJIT_ERROR_OUT_OF_MEMORY: Status = 5;
/// The call passed its deadline, or was asked to stop.
pub const UNJIT_ERROR_INTERRUPTED: Status = 6;
/// The GPU, its driver or NVRTC is missing or has failed.
pub const UNJIT_ERROR_DEVICE: Status = 7;
/// A bug in unjit.
pub const UNJIT_ERROR_INTERNAL: Status = 8;

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// The message of the calling thread's last error, or "". It is valid until that thread's next error.
#[unsafe(no_mangle)]
pub extern "C" fn unjit_last_error() -> *const c_char {
    let after_exit = c"an error came while its thread was ending";
    LAST_ERROR.try_with(|message| message.borrow().as_ptr()).unwrap_or(after_exit.as_ptr())
}

/// Runs the body of a function of the API.
pub fn attempt(work: impl FnOnce() -> Result<()>) -> Status {
    let (status, message) = match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(())) => return UNJIT_OK,
        Ok(Err(error)) => (status_of(error.kind()), error.to_string()),
        Err(panic) => {
            let cause = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
            (UNJIT_ERROR_INTERNAL, format!("unjit has a bug, so please report this: {}", cause.unwrap_or("a panic")))
        }
    };
    _ = LAST_ERROR.try_with(|last| last.replace(CString::new(message.replace('\0', "\\0")).unwrap_or_default()));
    status
}

/// As [`attempt`], for a function that gives a number or a struct.
pub unsafe fn answer<T>(result: *mut T, work: impl FnOnce() -> Result<T>) -> Status {
    attempt(|| put(result, work()?))
}

/// As [`attempt`], for a function that gives a handle.
pub unsafe fn produce<T: Handle>(result: *mut *mut T, work: impl FnOnce() -> Result<T>) -> Status {
    let status = attempt(|| check_place(result).and_then(|()| put(result, new_handle(work()?))));
    if status != UNJIT_OK {
        _ = put(result, std::ptr::null_mut());
    }
    status
}

fn status_of(kind: ErrorKind) -> Status {
    match kind {
        ErrorKind::File => UNJIT_ERROR_FILE,
        ErrorKind::Invalid => UNJIT_ERROR_INVALID,
        ErrorKind::Unsupported => UNJIT_ERROR_UNSUPPORTED,
        ErrorKind::Raised => UNJIT_ERROR_RAISED,
        ErrorKind::OutOfMemory => UNJIT_ERROR_OUT_OF_MEMORY,
        ErrorKind::Interrupted => UNJIT_ERROR_INTERRUPTED,
        ErrorKind::Device => UNJIT_ERROR_DEVICE,
        _ => UNJIT_ERROR_INTERNAL,
    }
}
