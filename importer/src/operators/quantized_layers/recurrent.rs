//! Dynamically quantized recurrent networks and their cells.

use unjit_graph::ops::methods::Quantized as _;

use crate::convert::{Builder, Var};
use crate::operators::Table;
use crate::operators::rnn::time_first;

/// The state of a cell object whose input and hidden weights are packed as linear layers.
fn cell_parameters<'b>(b: &'b Builder, kind: &str, reduce_range: bool) -> Var<'b> {
    // The linear layers hold these too.
    b.ignore("b_ih b_hh bias_ih bias_hh");
    let (tensors, floats) = (b.tuple(Vec::new()), b.tuple(Vec::new()));
    let ints = b.tuple(b.arg_or("reduce_range", reduce_range));
    let linear_layers = b.tuple((b.arg("w_ih"), b.arg("w_hh")));
    b.tuple((kind, tensors, floats, ints, linear_layers))
}

pub(super) fn register(t: &mut Table) {
    t.row("quantized::make_quantized_cell_params_dynamic", |b| cell_parameters(b, "quantized_dynamic", false));
    t.row("quantized::make_quantized_cell_params_fp16", |b| cell_parameters(b, "quantized_fp16", false));
    for (name, cell) in [("lstm", "lstm"), ("gru", "gru"), ("rnn_tanh", "tanh"), ("rnn_relu", "relu")] {
        t.row(&format!("quantized::quantized_{name}_cell_dynamic"), move |b| {
            let parameters = cell_parameters(b, "quantized_dynamic", true);
            b.constant(cell).quantized_rnn_cell(b.arg("input"), b.arg("hx"), parameters)
        });
    }
    for cell in ["lstm", "gru"] {
        t.row(&format!("quantized_{cell}.{{input,data}}"), move |b| {
            // The parameters themselves say all this.
            b.ignore("has_biases dtype use_dynamic");
            let [state, parameters, layers, bidirectional] = b.args("hx params num_layers bidirectional");
            time_first(b, |x, batch_sizes| {
                b.constant(cell).quantized_rnn(x, batch_sizes, state, parameters, layers, bidirectional)
            })
        });
    }
}
