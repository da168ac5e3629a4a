//! One stream of calls to a model.

use std::ffi::{c_char, c_void};

use parking_lot::RwLock;
use unjit::{Call, Result, stand_in};

use super::limits::Limits;
use super::model::Model;
use super::status::{Status, attempt, produce};
use super::tensors::{DTypeCode, dtype_of};
use crate::call::{self, Argument};
use crate::handle::{Handle, array, handle, handles, optional_handle, put, text};
use crate::tensor::Access;
use crate::value::Value;

/// A model with one stream's state. It shares the model's weights, so it is cheap to make.
///
/// Calls from several threads run at once if the model has no state, and take turns if it has. A function that changes
/// the instance waits for the calls that are running.
pub struct Instance(RwLock<unjit::Instance>);

impl Handle for Instance {
    const NAME: &'static str = "unjit_instance";
    const TAG: [u8; 8] = *b"unjitINS";
}

unsafe fn read<R>(instance: *const Instance, work: impl FnOnce(&unjit::Instance) -> Result<R>) -> Result<R> {
    work(&handle(instance, "instance")?.0.read())
}

unsafe fn change(instance: *mut Instance, work: impl FnOnce(&mut unjit::Instance) -> Result<()>) -> Status {
    attempt(|| work(&mut handle(instance, "instance")?.0.write()))
}

/// `names` may be null, and so may each of them.
pub unsafe fn read_arguments<'a>(
    values: *const *const Value,
    names: *const *const c_char,
    count: usize,
) -> Result<Vec<Argument<'a>>> {
    let names = array(names, if names.is_null() { 0 } else { count }, "names")?;
    let name_at = |index: usize| names.get(index).filter(|name| !name.is_null()).map(|&name| text(name, "names"));
    let argument = |(index, value)| Ok((name_at(index).transpose()?, value));
    handles(values, count, "arguments")?.into_iter().enumerate().map(argument).collect()
}

/// Makes a new stream, in the model's initial state.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_instance_new(model: *const Model, result: *mut *mut Instance) -> Status {
    produce(result, || Ok(Instance(handle(model, "model")?.0.instance()?.into())))
}

/// Makes another instance, which goes on from this one's state.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_instance_clone(instance: *const Instance, result: *mut *mut Instance) -> Status {
    produce(result, || Ok(Instance(read(instance, unjit::Instance::try_clone)?.into())))
}

/// Gives the model that this is now an instance of.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_instance_model(instance: *const Instance, result: *mut *mut Model) -> Status {
    produce(result, || read(instance, |instance| Ok(Model(instance.model().clone()))))
}

/// Gives a model whose initial state is this instance's current one. Saving that keeps the model as it now is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_instance_snapshot(instance: *const Instance, result: *mut *mut Model) -> Status {
    produce(result, || read(instance, unjit::Instance::snapshot).map(Model))
}

/// Calls a method. "__call__" is forward with the module's hooks. Parameters that have defaults may be left out.
///
/// The method's in-place writes reach a writable tensor, and go to a copy of a read-only one. The result shares no
/// memory with the arguments or the model. A call that fails keeps the writes that it made, and the instance stays
/// usable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_call(
    instance: *const Instance,
    method: *const c_char,
    arguments: *const *const Value,
    count: usize,
    result: *mut *mut Value,
) -> Status {
    unjit_call_with(instance, method, arguments, std::ptr::null(), count, std::ptr::null(), result)
}

/// As unjit_call(), with names or limits, either of which may be NULL. `names` has an entry for each argument: NULL for
/// those that go by position, which come first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_call_with(
    instance: *const Instance,
    method: *const c_char,
    arguments: *const *const Value,
    names: *const *const c_char,
    count: usize,
    limits: *const Limits,
    result: *mut *mut Value,
) -> Status {
    produce(result, || {
        let mut call = Call::new(text(method, "method")?);
        if let Some(limits) = optional_handle(limits, "limits")? {
            call = limits.apply(call);
        }
        read(instance, |instance| call::method(instance, call, &read_arguments(arguments, names, count)?))
    })
}

/// Gives a copy of an attribute as it is now. Its tensors are read-only, since no write to them would reach the model.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_instance_attribute(
    instance: *const Instance,
    name: *const c_char,
    result: *mut *mut Value,
) -> Status {
    produce(result, || {
        let value = read(instance, |instance| instance.attribute(text(name, "name")?))?;
        Value::of(value, Access::ReadOnly, &[])
    })
}

/// Sets an attribute of this instance alone to a copy of `value`, which must be of its type. Unless calls can change
/// that attribute, each method is compiled again at its next call; the weights are not packed again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_instance_set_attribute(
    instance: *mut Instance,
    name: *const c_char,
    value: *const Value,
) -> Status {
    change(instance, |instance| instance.set_attribute(text(name, "name")?, handle(value, "value")?.lend()?))
}

/// Switches to training mode, in which dropout drops and batch norms use each batch's statistics. A model loads in eval
/// mode.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_instance_set_training(instance: *mut Instance, training: bool) -> Status {
    change(instance, |instance| instance.train(training))
}

/// Converts the float parameters and buffers to another float dtype.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_instance_set_dtype(instance: *mut Instance, dtype: DTypeCode) -> Status {
    change(instance, |instance| instance.to_dtype(dtype_of(dtype)?).map(|converted| *instance = converted))
}

/// Changes the most threads that this instance's calls use.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_instance_set_threads(instance: *mut Instance, count: usize) -> Status {
    change(instance, |instance| {
        ensure!(count > 0, "a model needs 1 thread or more");
        stand_in::with_settings(instance, count, stand_in::default_dtype(instance.model()))
            .map(|changed| *instance = changed)
    })
}

/// Moves the instance, with its state, to "cpu", "cuda" or "cuda:N".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_instance_set_device(instance: *mut Instance, device: *const c_char) -> Status {
    change(instance, |instance| instance.to_device(text(device, "device")?).map(|moved| *instance = moved))
}

/// Goes back to the model's initial state.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_instance_reset(instance: *mut Instance) -> Status {
    change(instance, unjit::Instance::reset)
}

/// Makes the random numbers that the model draws from here on repeatable. They are not PyTorch's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_instance_seed(instance: *mut Instance, seed: u64) -> Status {
    attempt(|| handle(instance, "instance").map(|Instance(instance)| instance.read().seed(seed)))
}

/// Gives the length of the state in bytes, and writes those to `buffer` if its capacity is enough. With a capacity of
/// 0, `buffer` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_instance_save_state(
    instance: *const Instance,
    buffer: *mut c_void,
    capacity: usize,
    length: *mut usize,
) -> Status {
    attempt(|| {
        let state = read(instance, unjit::Instance::save_state)?;
        if state.len() <= capacity {
            ensure!(!buffer.is_null(), "`buffer` is NULL, and should have {capacity} bytes");
            buffer.copy_from_nonoverlapping(state.as_ptr().cast(), state.len());
        }
        put(length, state.len())
    })
}

/// Replaces the state with one that was saved from any instance of the same model.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_instance_load_state(
    instance: *mut Instance,
    bytes: *const c_void,
    length: usize,
) -> Status {
    change(instance, |instance| instance.load_state(array(bytes.cast(), length, "bytes")?))
}
