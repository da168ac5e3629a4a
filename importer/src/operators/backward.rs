//! The steps of a backward pass that a model may call by name, as one that computes its own saliency does.

use unjit_graph::ops::methods::{Elementwise, Factory, Index, Reduce, Tensor, View};

use super::Table;

pub(super) fn register(t: &mut Table) {
    t.row("_softmax_backward_data", |b| {
        let [y, dim, dtype] = b.args("output dim input_dtype");
        let gradient = b.of_sizes("grad_output", y.sizes());
        (y * (gradient - (gradient * y).sum(dim, true, ()))).to(dtype)
    });
    t.row("_log_softmax_backward_data", |b| {
        let [y, dim, dtype] = b.args("output dim input_dtype");
        let gradient = b.of_sizes("grad_output", y.sizes());
        (gradient - y.exp() * gradient.sum(dim, true, ())).to(dtype)
    });
    t.row("native_dropout_backward", |b| b.arg("grad_output") * b.arg("mask") * b.arg("scale"));
    t.row("max_pool2d_with_indices_backward", |b| {
        // The indices say all that these would.
        b.ignore("kernel_size stride padding dilation ceil_mode");
        let (x, indices) = (b.of_rank("self", 3..=4), b.arg("indices"));
        let gradient = b.of_sizes("grad_output", indices.sizes());
        let pixels = x.full_like(0, (), 0).flatten(-2, -1);
        pixels.scatter(-1, indices.flatten(-2, -1), gradient.flatten(-2, -1), "sum", true).view(x.sizes())
    });
}
