//! Recurrent networks. A step leaves the matrix products to its caller, who may have quantized weights.

mod cell;
mod packing;
mod stepwise;

pub(crate) use cell::{Product, step};
pub(crate) use stepwise::run_stepwise;
use unjit_graph::ops::RnnOp;
use unjit_kernels::rnn::Cell;

use super::{Args, Fact, Family, Input};
use crate::backend::{CellWeights, Network};
use crate::{Context, FromValue, Result, Tensor, Value};

impl Family for RnnOp {
    fn run(self, cx: &Context, args: Args) -> Result<Value> {
        match self {
            RnnOp::Cell => args.call(cx, cell),
            RnnOp::Network => args.call(cx, network),
            RnnOp::Pack => args.call(cx, packing::pack),
            RnnOp::Unpack => args.call(cx, packing::unpack),
            RnnOp::Pad => args.call(cx, packing::pad),
        }
    }

    fn fact(self, inputs: &[Input]) -> Fact {
        match (self, inputs) {
            (RnnOp::Cell, [cell, _, state, ..]) => match cell.get() {
                Some(Cell::Lstm) => Fact::Sequence { length: 2 },
                Some(_) => Fact::Tensor { dtype: state.dtype(), rank: Some(2) },
                None => Fact::Something,
            },
            _ => Fact::Unknown,
        }
    }
}

impl FromValue<'_> for Cell {
    fn from_value(value: &Value) -> Result<Self> {
        match value.get()? {
            "lstm" => Ok(Cell::Lstm),
            "gru" => Ok(Cell::Gru),
            "tanh" => Ok(Cell::Tanh),
            "relu" => Ok(Cell::Relu),
            other => bail!("there is no recurrent cell named {other:?}"),
        }
    }
}

fn multiply(cx: &Context, weights: &CellWeights, product: Product, rows: &Tensor) -> Result<Tensor> {
    match (product, &weights.projection) {
        (Product::Input, _) => cx.linear(rows, &weights.input, weights.input_bias.as_ref()),
        (Product::Hidden, _) => cx.linear(rows, &weights.hidden, weights.hidden_bias.as_ref()),
        (Product::Projection, Some(projection)) => cx.linear(rows, projection, None),
        (Product::Projection, None) => Ok(rows.clone()),
    }
}

#[expect(clippy::too_many_arguments, reason = "they are the op's")]
fn cell(
    cx: &Context,
    cell: Cell,
    x: &Tensor,
    state: &Value,
    input: Tensor,
    hidden: Tensor,
    input_bias: Option<Tensor>,
    hidden_bias: Option<Tensor>,
) -> Result<Value> {
    let weights = CellWeights { input, hidden, input_bias, hidden_bias, projection: None };
    step(cx, cell, x, state, &|product, rows| multiply(cx, &weights, product, rows))
}

#[expect(clippy::too_many_arguments, reason = "they are the op's")]
fn network(
    cx: &Context,
    cell: Cell,
    x: &Tensor,
    batch_sizes: Option<&Tensor>,
    state: &Value,
    flat: Vec<Tensor>,
    biased: bool,
    layers: usize,
    bidirectional: bool,
) -> Result<Value> {
    let (network, weights) = Network::with_weights(cell, &flat, biased, layers, bidirectional)?;
    let multiply = |index: usize, product, rows: &Tensor| multiply(cx, &weights[index], product, rows);
    run_stepwise(cx, network, x, batch_sizes, state, &multiply)
}
