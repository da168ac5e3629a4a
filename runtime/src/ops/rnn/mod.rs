//! Recurrent networks. The drivers leave the matrix products to their callers, who may have packed or quantized weights.

mod cell;
mod network;
mod packing;

pub(crate) use cell::{Product, step};
pub(crate) use network::{Layer, Network};
use unjit_cpu::rnn::Cell;
use unjit_graph::DType;
use unjit_graph::ops::RnnOp;

use super::Args;
use crate::{Context, FromValue, Result, Tensor, Value};

pub(super) fn run(cx: &Context, op: RnnOp, args: Args) -> Result<Value> {
    match op {
        RnnOp::Cell => args.call(cx, cell),
        RnnOp::Network => args.call(cx, network),
        RnnOp::Pack => args.call(cx, packing::pack),
        RnnOp::Unpack => args.call(cx, packing::unpack),
        RnnOp::Pad => args.call(cx, packing::pad),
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

/// The weights of one direction of one layer.
pub(crate) struct Weights {
    pub input: Tensor,
    pub hidden: Tensor,
    pub input_bias: Option<Tensor>,
    pub hidden_bias: Option<Tensor>,
    pub projection: Option<Tensor>,
}

impl Weights {
    /// Splits PyTorch's flat list, and finds the network that it describes.
    pub fn of_network(
        cell: Cell,
        flat: &[Tensor],
        biased: bool,
        layers: usize,
        bidirectional: bool,
    ) -> Result<(Network, Vec<Weights>)> {
        let (count, plain) = (layers.saturating_mul(1 + usize::from(bidirectional)), if biased { 4 } else { 2 });
        let projected = cell == Cell::Lstm && count.checked_mul(plain + 1) == Some(flat.len());
        let each = plain + usize::from(projected);
        ensure!(
            count > 0 && count.checked_mul(each) == Some(flat.len()),
            "{} weights do not make {layers} layers",
            flat.len()
        );
        let gather = |own: &[Tensor]| Weights {
            input: own[0].clone(),
            hidden: own[1].clone(),
            input_bias: biased.then(|| own[2].clone()),
            hidden_bias: biased.then(|| own[3].clone()),
            projection: own.get(plain).cloned(),
        };
        Ok((Network { cell, layers, bidirectional, projected }, flat.chunks(each).map(gather).collect()))
    }

    fn multiply(&self, cx: &Context, product: Product, rows: &Tensor) -> Result<Tensor> {
        match (product, &self.projection) {
            (Product::Input, _) => cx.linear(rows, &self.input, self.input_bias.as_ref()),
            (Product::Hidden, _) => cx.linear(rows, &self.hidden, self.hidden_bias.as_ref()),
            (Product::Projection, Some(projection)) => cx.linear(rows, projection, None),
            (Product::Projection, None) => Ok(rows.clone()),
        }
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
    let weights = Weights { input, hidden, input_bias, hidden_bias, projection: None };
    step(cx, cell, x, state, &|product, rows| weights.multiply(cx, product, rows))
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
    let (network, weights) = Weights::of_network(cell, &flat, biased, layers, bidirectional)?;
    network.run_stepwise(cx, x, batch_sizes, state, &|index, product, rows| weights[index].multiply(cx, product, rows))
}

/// The last output of a cell, and its memory, which for all but an LSTM is the same.
pub(crate) fn split_state(cell: Cell, state: &Value) -> Result<[Tensor; 2]> {
    if cell != Cell::Lstm {
        return Ok([state.get()?, state.get()?]);
    }
    let pair = state.with_items(|items| match items {
        [Value::Tensor(hidden), Value::Tensor(memory)] => Some([hidden.clone(), memory.clone()]),
        _ => None,
    });
    pair.flatten().ok_or_else(|| invalid!("the state of an LSTM must be two tensors"))
}

/// Lengths or batch sizes, which are above zero and never grow.
fn descending_counts(cx: &Context, counts: &Tensor, name: &str) -> Result<Vec<usize>> {
    let is_list = counts.rank() == 1 && counts.dtype() == DType::I64 && counts.numel() > 0;
    ensure!(is_list, "{name} must be a vector of int64 that is not empty, not {counts:?}");
    let counts = cx.to_vec::<i64>(counts)?;
    ensure!(counts.iter().all(|&count| count > 0), "all {name} must be greater than 0");
    ensure!(counts.is_sorted_by(|a, b| a >= b), "{name} must be sorted in decreasing order");
    Ok(counts.into_iter().map(|count| count as usize).collect())
}

/// The batch sizes of a packed sequence, checked against its rows.
fn batch_sizes_of(cx: &Context, packed: &Tensor, batch_sizes: &Tensor) -> Result<Vec<usize>> {
    let batch_sizes = descending_counts(cx, batch_sizes, "batch sizes")?;
    let rows = batch_sizes.iter().fold(0usize, |rows, &size| rows.saturating_add(size));
    ensure!(rows == packed.size(0)?, "the batch sizes add up to {rows}, but the packed sequence is {packed:?}");
    Ok(batch_sizes)
}
