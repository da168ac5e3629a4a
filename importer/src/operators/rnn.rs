//! Recurrent networks, their cells, and packed sequences.

use unjit_graph::ops::{RnnOp, ScalarOp, ViewOp};

use super::Table;
use crate::convert::{Builder, Var};

pub(super) fn register(t: &mut Table) {
    for (name, cell) in [("lstm", "lstm"), ("gru", "gru"), ("rnn_tanh", "tanh"), ("rnn_relu", "relu")] {
        t.row(&format!("{name}_cell"), move |b| {
            b.constant(cell).op(RnnOp::Cell, &b.args::<6>("input hx w_ih w_hh b_ih b_hh")[..])
        });
        t.row(&format!("{name}.{{input,data}}"), move |b| {
            let [state, weights, biased, layers, both] = b.args("hx params has_biases num_layers bidirectional");
            time_first(b, |x, batch_sizes| {
                b.op(RnnOp::Network, (cell, x, batch_sizes, state, weights, biased, layers, both))
            })
        });
    }
    t.row("_pack_padded_sequence", |b| swap_if_batch_first(b, b.arg("input")).op(RnnOp::Pack, b.arg("lengths")));
    t.row("_pad_packed_sequence", |b| {
        let [padded, lengths] =
            b.op(RnnOp::Unpack, &b.args::<4>("data batch_sizes padding_value total_length")[..]).unpack();
        b.tuple((swap_if_batch_first(b, padded), lengths))
    });
    t.direct("pad_sequence", RnnOp::Pad, "sequences batch_first padding_value padding_side");
}

fn swap_if_batch_first<'b>(b: &'b Builder, x: Var<'b>) -> Var<'b> {
    b.when(b.arg_or("batch_first", false), || x.op(ViewOp::Transpose, (0, 1)), || x)
}

/// Handles what all networks' overloads share. `network` is given the input with time first, and its batch sizes.
pub(super) fn time_first<'b>(b: &'b Builder, network: impl FnOnce(Var<'b>, Var<'b>) -> Var<'b>) -> Var<'b> {
    let [x, layers, dropout, training] = b.args("input|data num_layers dropout train");
    let drops = training.op(ScalarOp::And, dropout.op(ScalarOp::NotEqual, 0.0));
    let drops = drops.op(ScalarOp::And, layers.op(ScalarOp::NotEqual, 1));
    b.when(drops, || b.refuse("dropout between recurrent layers; trace the model in eval mode"), || b.constant(()));
    let result = network(swap_if_batch_first(b, x), b.arg_or("batch_sizes", ()));
    let mut items =
        if b.schema.returns.len() == 3 { result.unpack::<3>().to_vec() } else { result.unpack::<2>().to_vec() };
    items[0] = swap_if_batch_first(b, items[0]);
    b.tuple(items)
}
