//! Dynamically quantized recurrent networks and their cells.

use unjit_graph::ops::methods::Quantized as _;

use crate::convert::{Builder, Var};
use crate::operators::Table;
use crate::operators::rnn::time_first;

/// The state of a cell object with these two linear layers: for its input and for its hidden state.
fn cell_of<'b>(b: &'b Builder, kind: &str, reduce_range: bool, linear_layers: [Var<'b>; 2]) -> Var<'b> {
    let (tensors, floats) = (b.tuple(Vec::new()), b.tuple(Vec::new()));
    let ints = b.tuple(b.arg_or("reduce_range", reduce_range));
    b.tuple((kind, tensors, floats, ints, b.tuple(&linear_layers[..])))
}

/// The same, for an operator whose weights are packed as linear layers.
fn cell_parameters<'b>(b: &'b Builder, kind: &str, reduce_range: bool) -> Var<'b> {
    // The linear layers hold these too.
    b.ignore("b_ih b_hh bias_ih bias_hh");
    cell_of(b, kind, reduce_range, b.args("w_ih w_hh"))
}

/// One linear layer of a cell of `torch.jit.quantized`, which passes each part as an argument.
fn unpacked_layer<'b>(b: &'b Builder, side: &str) -> Var<'b> {
    b.ignore(&format!("packed_{side} col_offsets_{side}"));
    let [weight, scale, zero_point, bias] = b.args(&format!("w_{side} scale_{side} zero_point_{side} b_{side}"));
    b.tuple((weight.from_integers(scale, zero_point, ()), bias))
}

pub(super) fn register(t: &mut Table) {
    t.row("quantized::make_quantized_cell_params_dynamic", |b| cell_parameters(b, "quantized_dynamic", false));
    t.row("quantized::make_quantized_cell_params_fp16", |b| cell_parameters(b, "quantized_fp16", false));
    for (name, cell) in [("lstm", "lstm"), ("gru", "gru"), ("rnn_tanh", "tanh"), ("rnn_relu", "relu")] {
        t.row(&format!("quantized::quantized_{name}_cell_dynamic"), move |b| {
            let parameters = cell_parameters(b, "quantized_dynamic", true);
            b.constant(cell).quantized_rnn_cell(b.arg("input"), b.arg("hx"), parameters)
        });
        t.row(&format!("quantized_{name}_cell"), move |b| {
            let parameters = cell_of(b, "quantized_dynamic", false, ["ih", "hh"].map(|side| unpacked_layer(b, side)));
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
