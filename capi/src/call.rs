//! Calls of methods and of operators, on values as C holds them. One that meets a tensor that requires grad is
//! recorded.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};

use unjit::{Call, Error, ErrorKind, Instance, Operators, Pullback, Result, tools};

use crate::history::{IS_RECORDING, Origin};
use crate::tensor::{Access, Tensor};
use crate::value::Value;

pub static OPERATORS: LazyLock<Operators> = LazyLock::new(Operators::new);

/// A value, with its parameter's name unless it goes by position.
pub type Argument<'a> = (Option<&'a str>, &'a Value);

fn with_arguments<'a>(mut call: Call<'a>, arguments: &[Argument<'a>]) -> Result<Call<'a>> {
    ensure!(arguments.is_sorted_by_key(|(name, _)| name.is_some()), "an argument with no name follows a named one");
    for &(name, value) in arguments {
        call = match name {
            Some(name) => call.named(name, value.lend()?),
            None => call.arg(value.lend()?),
        };
    }
    Ok(call)
}

fn tensors_of<'a>(arguments: &[Argument<'a>]) -> Vec<&'a Arc<Tensor>> {
    let mut tensors = Vec::new();
    arguments.iter().for_each(|(_, value)| value.collect_tensors(&mut tensors));
    tensors
}

/// Those of the tensors that a call must track.
fn origins_of(tensors: &[&Arc<Tensor>]) -> Vec<Origin> {
    if IS_RECORDING.get() { tensors.iter().filter_map(|tensor| tensor.origin()).collect() } else { Vec::new() }
}

fn record(result: &Value, arguments: Vec<Origin>, pullback: Pullback) {
    let (mut tensors, differentiable) = (Vec::new(), pullback.differentiable());
    result.collect_tensors(&mut tensors);
    let origins = Origin::of_results(arguments, tensors.len(), Arc::new(move |gradients| pullback.pull(gradients)));
    for ((tensor, origin), is_differentiable) in tensors.into_iter().zip(origins).zip(differentiable) {
        // An operator such as `contiguous` may give its very argument, which has an origin already.
        if is_differentiable && tensor.origin().is_none() {
            tensor.set_origin(Some(origin));
        }
    }
}

/// `call` has the method's name and the limits.
pub fn method<'a>(instance: &Instance, call: Call<'a>, arguments: &[Argument<'a>]) -> Result<Value> {
    let (call, origins) = (with_arguments(call, arguments)?, origins_of(&tensors_of(arguments)));
    if origins.is_empty() {
        return Value::of(instance.run(call)?, Access::Writable, &[]);
    }
    let (result, pullback) = instance.vjp(call)?;
    Value::of(result, Access::Writable, &[]).inspect(|result| record(result, origins, pullback))
}

pub fn operator(name: &str, arguments: &[Argument]) -> Result<Value> {
    let tensors = tensors_of(arguments);
    let origins = origins_of(&tensors);
    if origins.is_empty() {
        return unrecorded_operator(name, arguments);
    }
    let (base, _overload) = name.split_once('.').unwrap_or((name, ""));
    if let Some(functional) = base.strip_suffix('_').filter(|rest| !rest.ends_with('_')) {
        return recorded_write(functional, arguments);
    }
    let (result, pullback) = OPERATORS.vjp(with_arguments(Call::new(name), arguments)?)?;
    Value::of(result, Access::Writable, &tensors).inspect(|result| record(result, origins, pullback))
}

pub fn unrecorded_operator(name: &str, arguments: &[Argument]) -> Result<Value> {
    let missed_a_write = AtomicBool::new(false);
    let note_miss = |_| missed_a_write.store(true, Relaxed);
    let result = OPERATORS.run(with_arguments(tools::on_missed_write(Call::new(name), &note_miss), arguments)?)?;
    let advice = "clone it first, and set the attribute if it is a model's";
    ensure!(!missed_a_write.load(Relaxed), "{name} cannot write to a read-only tensor; {advice}");
    Value::of(result, Access::Writable, &tensors_of(arguments))
}

/// Runs an in-place operator as its functional form, whose result gives the target its elements and its origin.
fn recorded_write(functional: &str, arguments: &[Argument]) -> Result<Value> {
    let (_, target) = arguments[0];
    let tensor = target.as_tensor()?;
    let is_leaf = tensor.origin().is_some_and(|origin| origin.is_leaf());
    ensure!(!is_leaf, "{functional}_ cannot write to a leaf that requires grad, unless gradients are off");
    let refuse = |what: &str| {
        let advice = format!("use {functional}, or detach what requires grad");
        Error::new(ErrorKind::Unsupported, format!("a gradient cannot pass through {functional}_ {what}; {advice}"))
    };
    if tensor.has_views() {
        return Err(refuse("on a view, or on a tensor that has views"));
    }
    let computed = operator(functional, arguments)?;
    if computed.as_tensor()?.layout().sizes != tensor.layout().sizes || tensor.has_views() {
        return Err(refuse("where that changes sizes or strides"));
    }
    let converted = operator("type_as", &[(None, &computed), (None, target)])?;
    unrecorded_operator("copy_", &[(None, target), (None, &converted)])?;
    tensor.set_origin(converted.as_tensor()?.origin());
    Ok(target.clone())
}

/// The tensor itself if it is on that device already, or else a copy there.
pub fn to_device(tensor: &Arc<Tensor>, device: &str) -> Result<Arc<Tensor>> {
    if tools::gpu_named(device)? == tensor.layout().gpu {
        return Ok(tensor.clone());
    }
    let (moved, origins) =
        (Tensor::of(tensor.lend()?.to_device(device)?, Access::Writable, &[])?, origins_of(&[tensor]));
    if !origins.is_empty() {
        let home = tensor.device();
        let move_back = move |gradients: &[Option<unjit::Tensor>]| {
            gradients.iter().map(|gradient| gradient.as_ref().map(|own| own.to_device(&home)).transpose()).collect()
        };
        moved.set_origin(Origin::of_results(origins, 1, Arc::new(move_back)).next());
    }
    Ok(moved)
}
