//! Calls of methods and of operators, on values as C holds them.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};

use unjit::{Call, Instance, Operators, Result, tools};

use crate::tensor::{Access, Tensor};
use crate::value::Value;

pub static OPERATORS: LazyLock<Operators> = LazyLock::new(Operators::new);

/// A value, with its parameter's name unless it goes by position.
pub type Argument<'a> = (Option<&'a str>, &'a Value);

fn with_arguments<'a>(
    mut call: Call<'a>,
    arguments: &[Argument<'a>],
    lend: &dyn Fn(&'a Tensor) -> Result<unjit::Tensor<'a>>,
) -> Result<Call<'a>> {
    ensure!(arguments.is_sorted_by_key(|(name, _)| name.is_some()), "an argument with no name follows a named one");
    for &(name, value) in arguments {
        call = match name {
            Some(name) => call.named(name, value.lend(lend)?),
            None => call.arg(value.lend(lend)?),
        };
    }
    Ok(call)
}

fn tensors_of<'a>(arguments: &[Argument<'a>]) -> Vec<&'a Arc<Tensor>> {
    let mut tensors = Vec::new();
    arguments.iter().for_each(|(_, value)| value.collect_tensors(&mut tensors));
    tensors
}

/// `call` has the method's name and the limits.
pub fn method<'a>(instance: &Instance, call: Call<'a>, arguments: &[Argument<'a>]) -> Result<Value> {
    let result = instance.run(with_arguments(call, arguments, &Tensor::lend)?)?;
    Value::of(result, &|tensor| Tensor::of(tensor, Access::Writable, &[]))
}

pub fn operator(name: &str, arguments: &[Argument]) -> Result<Value> {
    let missed_a_write = AtomicBool::new(false);
    let note_miss = |_| missed_a_write.store(true, Relaxed);
    let call = with_arguments(tools::on_missed_write(Call::new(name), &note_miss), arguments, &Tensor::lend)?;
    let result = OPERATORS.run(call)?;
    let advice = "clone it first, and set the attribute if it is a model's";
    ensure!(!missed_a_write.load(Relaxed), "{name} cannot write to a read-only tensor; {advice}");
    let tensors = tensors_of(arguments);
    Value::of(result, &|tensor| Tensor::of(tensor, Access::Writable, &tensors))
}

/// The tensor itself if it is on that device already, or else a copy there.
pub fn to_device(tensor: &Arc<Tensor>, device: &str) -> Result<Arc<Tensor>> {
    if tools::gpu_named(device)? == tensor.layout().gpu {
        return Ok(tensor.clone());
    }
    Tensor::of(tensor.lend()?.to_device(device)?, Access::Writable, &[])
}
