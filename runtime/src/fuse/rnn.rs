//! Recurrent cells and networks whose weights are constants.

use unjit_graph::ValueId;
use unjit_graph::ops::arguments::rnn;

use super::{At, Editor};
use crate::backend::{CellWeights, Network, Region};
use crate::{Result, Tensor};

pub(super) fn fuse(e: &mut Editor, at: At) -> Result<()> {
    match constant_cell(e, at).or_else(|| constant_network(e, at)) {
        Some((region, arguments)) => e.fuse(region, &[at], arguments).map(drop),
        None => Ok(()),
    }
}

fn constant_cell(e: &Editor, at: At) -> Option<(Region, Vec<ValueId>)> {
    let rnn::Cell { cell, x, state, input_weight, hidden_weight, input_bias, hidden_bias } = e.named_inputs(at)?;
    let weights = CellWeights {
        input: e.get(input_weight)?,
        hidden: e.get(hidden_weight)?,
        input_bias: e.get(input_bias)?,
        hidden_bias: e.get(hidden_bias)?,
        projection: None,
    };
    Some((Region::RecurrentCell { cell: e.get(cell)?, weights }, vec![x, state]))
}

fn constant_network(e: &Editor, at: At) -> Option<(Region, Vec<ValueId>)> {
    let rnn::Network { cell, x, batch_sizes, state, weights, has_biases, layers, bidirectional } =
        e.named_inputs(at)?;
    let flat: Vec<Tensor> = e.get(weights)?;
    // Weights that make no network are left for the op to refuse.
    let (network, weights) =
        Network::with_weights(e.get(cell)?, &flat, e.get(has_biases)?, e.get(layers)?, e.get(bidirectional)?).ok()?;
    Some((Region::RecurrentNetwork { network, weights }, vec![x, batch_sizes, state]))
}
