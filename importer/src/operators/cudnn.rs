//! What `optimize_for_inference` leaves in a model that was on a GPU.

use unjit_graph::ops::methods::{Dense, Elementwise};

use super::Table;
use crate::convert::{Builder, Var};

fn convolution<'b>(b: &'b Builder<'b>) -> Var<'b> {
    b.ignore("benchmark deterministic allow_tf32");
    let [x, weight, stride, padding, dilation, groups] = b.args("self weight stride padding dilation groups");
    x.convolution(weight, b.arg_or("bias", ()), stride, padding, dilation, groups)
}

pub(super) fn register(t: &mut Table) {
    // A model's code sees every tensor on the CPU.
    t.row("cudnn_is_acceptable", |b| {
        b.ignore("self");
        b.constant(false)
    });
    t.row("cudnn_convolution", convolution);
    t.row("cudnn_convolution_relu", |b| convolution(b).relu());
    t.row("cudnn_convolution_add_relu", |b| {
        let [residual, scale] = b.args("z alpha");
        let is_plain = scale.or_else(|| b.constant(1)).equals(1);
        (convolution(b) + b.when(is_plain, || residual, || residual * scale)).relu()
    });
}
