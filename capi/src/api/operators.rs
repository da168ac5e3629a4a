//! PyTorch's operators, by name.

use std::ffi::c_char;

use super::instance::read_arguments;
use super::status::{Status, answer, attempt, produce};
use crate::call::{self, OPERATORS};
use crate::handle::text;
use crate::value::Value;

/// Calls an operator such as "aten::add", in the first overload that takes these arguments. "aten::" may be left out,
/// and "add.Scalar" names one overload. `names` is as in unjit_call_with(), and may be NULL.
///
/// It runs on a GPU if an argument is on one. Several results come as a tuple. A result that is a view in PyTorch
/// shares its argument's memory here too. An in-place operator writes to its argument, which must be writable; but no
/// handle's sizes ever change, so take the result of one such as "unsqueeze_". Offsets count from a tensor's first
/// element.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_operator(
    name: *const c_char,
    arguments: *const *const Value,
    names: *const *const c_char,
    count: usize,
    result: *mut *mut Value,
) -> Status {
    produce(result, || call::operator(text(name, "name")?, &read_arguments(arguments, names, count)?))
}

/// Gives the most threads that an operator uses. The default is a model's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_operators_threads(result: *mut usize) -> Status {
    answer(result, || Ok(OPERATORS.threads()))
}

/// Sets that, for the whole process. Models have their own.
#[unsafe(no_mangle)]
pub extern "C" fn unjit_operators_set_threads(count: usize) -> Status {
    attempt(|| OPERATORS.set_threads(count))
}

/// Makes the random numbers that operators draw from here on repeatable, for the whole process. They are not PyTorch's.
#[unsafe(no_mangle)]
pub extern "C" fn unjit_operators_seed(seed: u64) -> Status {
    attempt(|| {
        OPERATORS.seed(seed);
        Ok(())
    })
}
