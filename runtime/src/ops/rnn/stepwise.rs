//! A recurrent network as plain ops, one step at a time.

use super::cell::{Product, update};
use crate::backend::{LayerWork, Network};
use crate::{Context, Result, Tensor, Value};

/// Runs a network with `multiply(index, product, rows)` for each direction of each layer. It is given the
/// input of all steps at once, and the hidden state at each step.
pub fn run_stepwise(
    cx: &Context,
    network: Network,
    x: &Tensor,
    batch_sizes: Option<&Tensor>,
    state: &Value,
    multiply: &dyn Fn(usize, Product, &Tensor) -> Result<Tensor>,
) -> Result<Value> {
    network.run(cx, x, batch_sizes, state, &|layer| {
        (0..network.directions()).try_for_each(|direction| {
            run_direction(cx, network, &layer, direction, &|product, rows| {
                multiply(layer.first + direction, product, rows)
            })
        })
    })
}

fn run_direction(
    cx: &Context,
    network: Network,
    layer: &LayerWork,
    direction: usize,
    multiply: &dyn Fn(Product, &Tensor) -> Result<Tensor>,
) -> Result<()> {
    let from_input = multiply(Product::Input, layer.input)?;
    let (hidden, memory) = (layer.hidden.select(0, direction as i64)?, layer.memory.select(0, direction as i64)?);
    let (steps, total, width) = (layer.batch_sizes.len(), layer.input.size(0)?, hidden.size(1)?);
    let output = layer.output.narrow(1, direction * width, width)?;
    let mut done = 0;
    for step in 0..steps {
        cx.poll()?;
        let rows = layer.batch_sizes[if direction == 0 { step } else { steps - 1 - step }];
        let first = if direction == 0 { done } else { total - done - rows };
        let (hidden, memory) = (hidden.narrow(0, 0, rows)?, memory.narrow(0, 0, rows)?);
        let from_hidden = multiply(Product::Hidden, &hidden)?;
        let [mut shown, kept] = update(cx, network.cell, &from_input.narrow(0, first, rows)?, &from_hidden, &memory)?;
        if network.projected {
            shown = multiply(Product::Projection, &shown)?;
            ensure!(shown.sizes() == hidden.sizes(), "the projection gives {shown:?} for the state {hidden:?}");
        }
        cx.write(&memory, &kept)?;
        cx.write(&hidden, &shown)?;
        cx.write(&output.narrow(0, first, rows)?, &shown)?;
        done += rows;
    }
    Ok(())
}
