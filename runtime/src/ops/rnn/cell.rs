//! One step of a cell.

use unjit_graph::DType;
use unjit_graph::ops::ElementwiseOp::{Relu, Sigmoid, Tanh};
use unjit_kernels::rnn::Cell;

use crate::backend::split_state;
use crate::ops::norm::working_dtype;
use crate::{Context, Result, Tensor, Value};

/// Which of a cell's matrices to multiply by, adding its bias.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Product {
    Input,
    Hidden,
    /// Asked for only by a network that is `projected`.
    Projection,
}

/// Runs a cell once, and returns its new state.
pub(crate) fn step(
    cx: &Context,
    cell: Cell,
    x: &Tensor,
    state: &Value,
    multiply: &dyn Fn(Product, &Tensor) -> Result<Tensor>,
) -> Result<Value> {
    let [hidden, memory] = split_state(cell, state)?;
    ensure!(hidden.sizes() == memory.sizes(), "the states {hidden:?} and {memory:?} differ in size");
    let [hidden, memory] =
        update(cx, cell, &multiply(Product::Input, x)?, &multiply(Product::Hidden, &hidden)?, &memory)?;
    Ok(if cell == Cell::Lstm { (hidden, memory).into() } else { hidden.into() })
}

/// The output and the new memory.
pub(super) fn update(
    cx: &Context,
    cell: Cell,
    from_input: &Tensor,
    from_hidden: &Tensor,
    memory: &Tensor,
) -> Result<[Tensor; 2]> {
    let &[batch, units] = memory.sizes() else { bail!("the state of a cell must be a matrix, not {memory:?}") };
    for gates in [from_input, from_hidden] {
        let fits = gates.sizes() == [batch, cell.gates() * units] && gates.dtype() == memory.dtype();
        ensure!(fits, "the input and the weights give gates {gates:?}, which do not fit the state {memory:?}");
    }
    if working_dtype(memory)? != DType::F32 {
        return composed_update(cx, cell, from_input, from_hidden, memory);
    }
    let wide = |x| cx.contiguous_as(x, DType::F32);
    let [output, kept] = cx.backend.update_cell(cell, &wide(from_input)?, &wide(from_hidden)?, &wide(memory)?)?;
    Ok([cx.cast(&output, memory.dtype())?, cx.cast(&kept, memory.dtype())?])
}

fn composed_update(
    cx: &Context,
    cell: Cell,
    from_input: &Tensor,
    from_hidden: &Tensor,
    memory: &Tensor,
) -> Result<[Tensor; 2]> {
    let (units, sums) = (memory.size(1)?, cx.add(from_input, from_hidden)?);
    let part = |gates: &Tensor, index: usize| gates.narrow(1, index * units, units);
    let gate = |op, index| cx.unary(op, &part(&sums, index)?);
    let output = match cell {
        Cell::Lstm => {
            let kept = cx.add(&cx.mul(&gate(Sigmoid, 1)?, memory)?, &cx.mul(&gate(Sigmoid, 0)?, &gate(Tanh, 2)?)?)?;
            return Ok([cx.mul(&gate(Sigmoid, 3)?, &cx.unary(Tanh, &kept)?)?, kept]);
        }
        Cell::Gru => {
            let recalled = cx.mul(&gate(Sigmoid, 0)?, &part(from_hidden, 2)?)?;
            let candidate = cx.unary(Tanh, &cx.add(&part(from_input, 2)?, &recalled)?)?;
            cx.add(&cx.mul(&cx.sub(memory, &candidate)?, &gate(Sigmoid, 1)?)?, &candidate)?
        }
        Cell::Tanh => gate(Tanh, 0)?,
        Cell::Relu => gate(Relu, 0)?,
    };
    Ok([output.clone(), output])
}
