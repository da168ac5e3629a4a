//! Gradients with respect to a caller's tensors.

use std::sync::Arc;

use unjit::{DType, Result};

use super::status::{Status, answer, attempt, produce};
use crate::call::{OPERATORS, unrecorded_operator};
use crate::handle::{handle, optional_handle};
use crate::history::{IS_RECORDING, Origin, walk_backward};
use crate::tensor::{Access, Tensor};
use crate::value::{Form, Value};

/// Marks a tensor of floats, or takes the mark off. From then on, each call and operator that it reaches is recorded,
/// so that a gradient can pass back to it. A model's weights get no gradients.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_tensor_set_requires_grad(tensor: *const Value, requires_grad: bool) -> Status {
    attempt(|| {
        use DType::*;
        let tensor = handle(tensor, "tensor")?.as_tensor()?;
        let dtype = tensor.layout().dtype;
        match (tensor.origin(), requires_grad) {
            (None, true) => {
                ensure!(matches!(dtype, F16 | BF16 | F32 | F64 | C64 | C128), "a {dtype} tensor cannot require grad");
                tensor.set_origin(Some(Origin::leaf()));
            }
            (Some(origin), false) => {
                ensure!(origin.is_leaf(), "a result that requires grad cannot stop; call the operator `detach`");
                tensor.set_origin(None);
            }
            _ => {}
        }
        Ok(())
    })
}

/// Gives whether a tensor is marked, or was computed from one that is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_tensor_requires_grad(tensor: *const Value, result: *mut bool) -> Status {
    answer(result, || Ok(handle(tensor, "tensor")?.as_tensor()?.origin().is_some()))
}

/// Gives the sum of what unjit_backward() has found for a marked tensor, or None. It is writable, and in row-major
/// order.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_tensor_grad(tensor: *const Value, result: *mut *mut Value) -> Status {
    produce(result, || {
        let origin = handle(tensor, "tensor")?.as_tensor()?.origin();
        Ok(origin.and_then(|origin| origin.gradient().lock().clone()).map_or(Value::None, Value::Tensor))
    })
}

/// Whether the calling thread's calls are recorded. They are at first.
#[unsafe(no_mangle)]
pub extern "C" fn unjit_grad_enabled() -> bool {
    IS_RECORDING.get()
}

/// Sets that, for the calling thread alone.
#[unsafe(no_mangle)]
pub extern "C" fn unjit_set_grad_enabled(enabled: bool) {
    IS_RECORDING.set(enabled);
}

fn origin_of(tensor: &Value, what: &str) -> Result<Origin> {
    let advice = "mark the inputs before the call, with gradients on";
    tensor.as_tensor()?.origin().ok_or_else(|| invalid!("{what} does not require grad; {advice}"))
}

/// Where a backward pass starts: an output, and a copy of the gradient that it is given.
fn start(output: &Value, weights: Option<&Value>) -> Result<(Origin, unjit::Tensor<'static>)> {
    let (origin, tensor) = (origin_of(output, "an output")?, output.as_tensor()?.lend()?);
    let gradient = match weights {
        None | Some(Value::None) => {
            ensure!(tensor.shape().iter().all(|&size| size == 1), "the output {tensor:?} needs weights, or a sum");
            OPERATORS.call("ones_like", [tensor.into()])?.tensor()?.into_owned()?
        }
        Some(weights) => {
            let weights = weights.as_tensor()?.lend()?;
            ensure!(weights.shape() == tensor.shape(), "the weights {weights:?} do not fit the output {tensor:?}");
            weights.to_dtype(tensor.dtype())?
        }
    };
    Ok((origin, gradient))
}

fn row_major_copy(gradient: &unjit::Tensor) -> Result<Arc<Tensor>> {
    Tensor::of(gradient.to_dtype(gradient.dtype())?, Access::Writable, &[])
}

fn add_to_leaf(origin: &Origin, gradient: &unjit::Tensor) -> Result<()> {
    if origin.is_leaf() {
        let (mut sum, gradient) = (origin.gradient().lock(), row_major_copy(gradient)?);
        if let Some(so_far) = sum.clone() {
            unrecorded_operator("add_", &[(None, &Value::Tensor(so_far)), (None, &Value::Tensor(gradient))])?;
        } else {
            *sum = Some(gradient);
        }
    }
    Ok(())
}

/// Adds, to the gradient of each marked tensor, that of the sum of `output` times `weights`. For an output of one
/// element, `weights` may be NULL. The records that it passes are freed, unless `retain_graph`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_backward(output: *const Value, weights: *const Value, retain_graph: bool) -> Status {
    attempt(|| {
        let start = start(handle(output, "output")?, optional_handle(weights, "weights")?)?;
        walk_backward(vec![start], retain_graph, add_to_leaf)
    })
}

/// As unjit_backward() for lists of outputs and weights, but it adds to nothing. It gives a list with the gradient of
/// each tensor in the list `inputs`, or None where the outputs do not depend on that.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_gradients(
    outputs: *const Value,
    weights: *const Value,
    inputs: *const Value,
    retain_graph: bool,
    result: *mut *mut Value,
) -> Status {
    produce(result, || {
        let outputs = &handle(outputs, "outputs")?.as_container()?.items;
        let weights = optional_handle(weights, "weights")?.map(Value::as_container).transpose()?.map(|own| &own.items);
        ensure!(weights.is_none_or(|own| own.len() == outputs.len()), "`weights` needs an item for each output");
        let starts = outputs.iter().enumerate().map(|(index, output)| start(output, weights.map(|own| &own[index])));
        let inputs = handle(inputs, "inputs")?.as_container()?.items.iter().map(|input| origin_of(input, "an input"));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let mut found = vec![Value::None; inputs.len()];
        walk_backward(starts.collect::<Result<_>>()?, retain_graph, |origin, gradient| {
            for (_, place) in inputs.iter().zip(&mut found).filter(|(input, _)| input.is(origin)) {
                *place = Value::Tensor(row_major_copy(gradient)?);
            }
            Ok(())
        })?;
        Value::container(Form::List, Vec::new(), found)
    })
}
