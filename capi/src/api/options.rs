//! How a model is loaded.

use std::ffi::c_char;

use unjit::Result;

use super::status::{Status, attempt, produce};
use super::tensors::{DTypeCode, dtype_of};
use crate::handle::{Handle, handle_mut, text};

/// Settings for loading a model. They may serve many loads.
#[derive(Default)]
pub struct Options(pub unjit::Options);

impl Handle for Options {
    const NAME: &'static str = "unjit_options";
    const TAG: [u8; 8] = *b"unjitOPT";
}

unsafe fn change(options: *mut Options, change: impl FnOnce(unjit::Options) -> unjit::Options) -> Result<()> {
    let Options(options) = handle_mut(options, "options")?;
    *options = change(std::mem::take(options));
    Ok(())
}

/// Makes options with the defaults.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_options_new(result: *mut *mut Options) -> Status {
    produce(result, || Ok(Options::default()))
}

/// Sets where the model runs: "cpu", which is the default, "cuda" or "cuda:N". The load checks it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_options_set_device(options: *mut Options, device: *const c_char) -> Status {
    attempt(|| {
        let device = text(device, "device")?;
        change(options, |options| options.device(device))
    })
}

/// Sets the most threads that a call uses; 1 is the caller's alone. The default is OMP_NUM_THREADS, or else the CPUs
/// that the process may use.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_options_set_threads(options: *mut Options, count: usize) -> Status {
    attempt(|| change(options, |options| options.threads(count)))
}

/// Adds an entry to the input list, which names forward's arguments by position and checks them on every call. A shape
/// is written as "batch,3,?,224" is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_options_add_input(
    options: *mut Options,
    name: *const c_char,
    shape: *const c_char,
) -> Status {
    attempt(|| {
        let (name, shape) = (text(name, "name")?, text(shape, "shape")?.parse()?);
        change(options, |options| options.input(name, shape))
    })
}

/// Sets the dtype of the floats that a model makes where its code names none, as torch.set_default_dtype would.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_options_set_default_dtype(options: *mut Options, dtype: DTypeCode) -> Status {
    attempt(|| dtype_of(dtype).and_then(|dtype| change(options, |options| options.default_dtype(dtype))))
}

/// With bfloat16 or float16, lets the weights of linear layers be rounded to that. Arguments and results keep their
/// dtypes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_options_set_precision(options: *mut Options, dtype: DTypeCode) -> Status {
    attempt(|| dtype_of(dtype).and_then(|dtype| change(options, |options| options.precision(dtype))))
}

/// Maps a .unjit file in place of reading it. Nothing may write to the file while the model lives.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_options_set_mmap(options: *mut Options, map: bool) -> Status {
    attempt(|| change(options, |options| options.mmap(map)))
}

/// Loads a model that has an operator that unjit lacks, with a warning. A call fails only if it reaches that operator.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_options_set_defer_unsupported(options: *mut Options, defer: bool) -> Status {
    attempt(|| change(options, |options| options.defer_unsupported(defer)))
}
