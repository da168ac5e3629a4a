//! Pooling, and undoing it.

use unjit_graph::ops::methods::{Scalar, Tensor};
use unjit_graph::ops::{ContainerOp, PoolOp, ViewOp};

use super::Table;
use crate::convert::{Builder, Var};

/// Emits `op(self, rank, ...)` with the named arguments.
fn pool<'b>(b: &'b Builder, op: PoolOp, rank: i64, names: &str) -> Var<'b> {
    let rest =
        names.split_whitespace().map(|name| if name == "divisor_override" { b.arg_or(name, ()) } else { b.arg(name) });
    b.op(op, [b.at(0), b.constant(rank)].into_iter().chain(rest).collect::<Vec<_>>())
}

fn unpool<'b>(b: &'b Builder, rank: i64) -> Var<'b> {
    // The output's size is given, so these change nothing.
    b.ignore("padding");
    if let Some(stride) = b.try_arg("stride") {
        b.need(b.constant(0).less(b.call("prim::min.self_int", stride)), "strides above zero, not {}", &[stride]);
    }
    let (x, sizes) = (b.of_rank("self", rank + 1..=rank + 2), b.arg("output_size"));
    let indices = b.of_sizes("indices", x.sizes());
    let flat = |x: Var<'b>| x.op(ViewOp::Flatten, (-rank, -1));
    let leading = b.call("size", x).op(ContainerOp::Slice, ((), -rank, 1));
    let zeros = flat(b.call("new_zeros", (x, b.call("add.t", (leading, sizes)))));
    b.call("scatter.src", (zeros, -1, flat(indices), flat(x))).op(ViewOp::Unflatten, (-1, sizes))
}

pub(super) fn register(t: &mut Table) {
    use PoolOp::*;
    const MAX: &str = "kernel_size stride padding dilation ceil_mode";
    const AVERAGE: &str = "kernel_size stride padding ceil_mode count_include_pad divisor_override";
    let rows = [
        ("max_pool#d", 1..=3, Max, MAX),
        ("mkldnn_max_pool#d", 2..=3, Max, MAX),
        ("max_pool#d_with_indices", 1..=3, MaxWithIndices, MAX),
        ("avg_pool#d", 1..=3, Average, AVERAGE),
        ("adaptive_avg_pool#d", 1..=3, AdaptiveAverage, "output_size"),
        ("_adaptive_avg_pool#d", 2..=3, AdaptiveAverage, "output_size"),
        ("mkldnn_adaptive_avg_pool#d", 2..=2, AdaptiveAverage, "output_size"),
        ("adaptive_max_pool#d", 1..=3, AdaptiveMax, "output_size"),
        ("fractional_max_pool#d", 2..=3, FractionalMax, "kernel_size output_size random_samples"),
    ];
    for (pattern, ranks, op, names) in rows {
        for rank in ranks {
            t.row(&pattern.replace('#', &rank.to_string()), move |b| pool(b, op, rank, names));
        }
    }
    t.row("max_unpool2d", |b| unpool(b, 2));
    t.row("max_unpool3d", |b| unpool(b, 3));
}
