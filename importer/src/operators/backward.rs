//! Autograd: marks and gradients, and the backward operators that tracing `torch.autograd.grad` leaves in a model.

use unjit_graph::DType;
use unjit_graph::ops::methods::{Container, Elementwise, Factory, Gradient, Index, Reduce, Scalar, Tensor, View};
use unjit_graph::ops::{FactoryOp, GradientOp, TensorOp};

use super::Table;
use crate::convert::{Builder, Var};

/// Backward operators whose arguments, after the gradient, are those of a forward one.
const OF_FORWARD: &[(&str, &str)] = &[
    ("hardsigmoid_backward", "hardsigmoid"),
    ("hardswish_backward", "hardswish"),
    ("mish_backward", "mish"),
    ("gelu_backward", "gelu"),
    ("logit_backward", "logit"),
    ("softshrink_backward", "softshrink"),
    ("hardshrink_backward", "hardshrink"),
    ("glu_backward", "glu"),
    ("avg_pool2d_backward", "avg_pool2d"),
    ("avg_pool3d_backward", "avg_pool3d"),
    ("reflection_pad1d_backward", "reflection_pad1d"),
    ("reflection_pad2d_backward", "reflection_pad2d"),
    ("replication_pad1d_backward", "replication_pad1d"),
    ("replication_pad2d_backward", "replication_pad2d"),
];

pub(super) fn register(t: &mut Table) {
    use GradientOp::*;
    t.direct("detach prim::data", Detach, "self|a");
    t.row("detach_copy", |b| b.at(0).detach().op(TensorOp::Clone, ()));
    t.row("detach_", |b| {
        b.at(0).detach_in_place();
        b.at(0)
    });
    t.row("requires_grad_", |b| marked(b.at(0), b.at(1)));
    t.direct("prim::requires_grad", RequiresGrad, "a");
    t.direct("prim::grad", Stored, "a");
    t.direct("retain_grad", Retain, "self");
    t.direct("set_grad_enabled", SetEnabled, "val");
    t.direct("is_grad_enabled", IsEnabled, "None");
    t.direct("grad", Grad, "outputs inputs grad_outputs retain_graph create_graph allow_unused");
    t.direct("backward.TensorList", Backward, "tensors None grad_tensors retain_graph create_graph");
    t.row("backward", |b| {
        let [x, seed, retain_graph, create_graph] = b.args("self gradient retain_graph create_graph");
        b.list(x).backward((), [seed], retain_graph, create_graph)
    });
    register_activations(t);
    register_views(t);
    register_layers(t);
}

/// `x`, after it has been marked as `wanted` says.
pub(super) fn marked<'b>(x: Var<'b>, wanted: Var<'b>) -> Var<'b> {
    x.set_requires_grad(wanted);
    x
}

/// Runs `work` with tracking on or off.
pub(super) fn with_tracking<'b>(b: &'b Builder, is_on: bool, work: impl FnOnce() -> Var<'b>) -> Var<'b> {
    let before = b.constant(()).is_grad_enabled();
    b.constant(is_on).set_grad_enabled();
    let result = work();
    before.set_grad_enabled();
    result
}

/// The gradient of `x` through `forward`, by the tape. The first argument is that of the result. The gradient is itself
/// tracked if either of those is.
fn pulled<'b>(b: &'b Builder, x: Var<'b>, forward: impl FnOnce(Var<'b>) -> Var<'b>) -> Var<'b> {
    let any_tracked = x.requires_grad().scalar_or(b.at(0).requires_grad());
    let create_graph = b.constant(()).is_grad_enabled().scalar_and(any_tracked);
    with_tracking(b, true, || {
        let leaf = marked(x.op(TensorOp::Clone, ()), b.constant(true));
        b.list(forward(leaf)).grad([leaf], [b.at(0)], (), create_graph, false).item(0)
    })
}

/// These are common in force fields, so they need no tape.
fn register_activations(t: &mut Table) {
    t.row("tanh_backward", |b| b.at(0) * (b.constant(1) - b.at(1) * b.at(1)).conj());
    t.row("sigmoid_backward", |b| b.at(0) * ((b.constant(1) - b.at(1)) * b.at(1)).conj());
    t.row("silu_backward", |b| {
        let gate = b.at(1).sigmoid();
        b.at(0) * gate * (b.at(1) * (b.constant(1) - gate) + 1)
    });
    t.row("softplus_backward", |b| {
        let scaled = b.at(1) * b.arg("beta");
        scaled.gt(b.arg("threshold")).select_where(b.at(0), b.at(0) * scaled.sigmoid())
    });
    t.row("log_sigmoid_backward", |b| {
        b.ignore("buffer");
        b.at(0) * (-b.at(1)).sigmoid()
    });
    t.row("threshold_backward", |b| b.at(1).le(b.arg("threshold")).select_where(0, b.at(0)));
    t.row("hardtanh_backward", |b| {
        b.at(1).le(b.arg("min_val")).logical_or(b.at(1).ge(b.arg("max_val"))).select_where(0, b.at(0))
    });
    t.row("leaky_relu_backward", |b| {
        b.ignore("self_is_result");
        b.at(1).gt(0).select_where(b.at(0), b.at(0) * b.arg("negative_slope"))
    });
    t.row("elu_backward", |b| {
        let [alpha, scale, input_scale, is_result, x] = b.args("alpha scale input_scale is_result self_or_result");
        let depth = alpha.scalar_mul(scale);
        let below = b.when(is_result, || x + depth, || (x.clamp((), 0) * input_scale).exp() * depth) * input_scale;
        x.le(0).select_where(b.at(0) * below, b.at(0) * scale)
    });
}

/// Zeros with the dtype of the gradient, which is the first argument.
fn zeros<'b>(b: &'b Builder, sizes: Var<'b>) -> Var<'b> {
    sizes.op(FactoryOp::Full, (0, b.at(0).dtype(), ()))
}

fn register_views(t: &mut Table) {
    for (name, view) in
        [("slice_backward", "slice.Tensor"), ("select_backward", "select.int"), ("diagonal_backward", "diagonal")]
    {
        t.row(name, move |b| {
            let whole = zeros(b, b.at(1));
            b.call(view, [vec![whole], b.rest(2)].concat()).write(b.at(0));
            whole
        });
    }
    t.row("unfold_backward", |b| pulled(b, zeros(b, b.at(1)), |x| b.call("unfold", [vec![x], b.rest(2)].concat())));
    t.row("index_select_backward", |b| b.call("index_add", (zeros(b, b.at(1)), b.arg("dim"), b.arg("index"), b.at(0))));
    t.row("gather_backward", |b| {
        b.ignore("sparse_grad");
        b.call("scatter_add", (zeros(b, b.at(1).sizes()), b.arg("dim"), b.arg("index"), b.at(0)))
    });
    t.row("value_selecting_reduction_backward", |b| {
        let [dim, indices, sizes, keep] = b.args("dim indices sizes keepdim");
        let has_dim = keep.scalar_or(sizes.length().equals(0));
        let [indices, gradient] = [indices, b.at(0)].map(|x| b.when(has_dim, || x, || x.unsqueeze(dim)));
        b.call("scatter.src", (zeros(b, sizes), dim, indices, gradient))
    });
}

/// For a difference that cancels, and so would magnify the rounding of half types.
fn at_least_float32(x: Var) -> Var {
    x.to(x.dtype().promote_types(DType::F32))
}

fn register_layers(t: &mut Table) {
    for &(name, forward) in OF_FORWARD {
        t.row(name, move |b| pulled(b, b.at(1), |x| b.call(forward, [vec![x], b.rest(2)].concat())));
    }
    t.row("_adaptive_avg_pool2d_backward", |b| {
        pulled(b, b.at(1), |x| b.call("adaptive_avg_pool2d", (x, b.at(0).sizes().sequence_slice(-2, (), 1))))
    });
    t.row("_softmax_backward_data", |b| {
        let [y, dim, dtype] = b.args("output dim input_dtype");
        let [y, gradient] = [y, b.of_sizes("grad_output", y.sizes())].map(at_least_float32);
        (y * (gradient - (gradient * y).sum(dim, true, ()))).to(dtype).contiguous(0)
    });
    t.row("_log_softmax_backward_data", |b| {
        let [y, dim, dtype] = b.args("output dim input_dtype");
        let [y, gradient] = [y, b.of_sizes("grad_output", y.sizes())].map(at_least_float32);
        (gradient - y.exp() * gradient.sum(dim, true, ())).to(dtype).contiguous(0)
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
