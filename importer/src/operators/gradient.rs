//! `torch.gradient`: derivatives estimated from samples.

use unjit_graph::Type;
use unjit_graph::ops::methods::{Container, Scalar, Tensor};
use unjit_graph::ops::{ArrangeOp, ContainerOp, ScalarOp, TensorOp, ViewOp};

use super::Table;
use crate::convert::{Builder, IntoVar, Var};

fn part<'b>(x: Var<'b>, start: impl IntoVar, end: impl IntoVar) -> Var<'b> {
    x.op(ViewOp::Slice, (-1, start, end, 1))
}

/// The derivative along the last dimension. `gaps` is the distance between samples: a vector, or else a number.
fn derivative<'b>(b: &'b Builder, x: Var<'b>, gaps: Var<'b>, are_even: bool) -> Var<'b> {
    let order = b.arg("edge_order");
    b.require(b.tuple((1, 2)).op(ContainerOp::Contains, order), "edge_order must be 1 or 2");
    b.require(order.op(ScalarOp::Less, x.op(TensorOp::Size, -1)), "a gradient needs more samples than edge_order");
    let slopes = (part(x, 1, ()) - part(x, (), -1)) / gaps;
    let (before, after) = (part(slopes, (), -1), part(slopes, 1, ()));
    // With even gaps a sample has no part in its own derivative, so neither has its NaN.
    let inner = if are_even {
        (part(x, 2, ()) - part(x, (), -2)) / gaps / 2
    } else {
        let (left, right) = (part(gaps, (), -1), part(gaps, 1, ()));
        (before * right + after * left) / (left + right)
    };
    // A parabola's slope between two points is the mean of its derivatives at them.
    let edge = |slope: Var<'b>, next: Var<'b>| b.when(order.equals(1), || slope, || slope * 2 - next);
    let (first, last) =
        (edge(part(slopes, (), 1), part(inner, (), 1)), edge(part(slopes, -1, ()), part(inner, -1, ())));
    b.op(ArrangeOp::Concat, ([first, inner, last], -1))
}

pub(super) fn register(t: &mut Table) {
    t.rows_where(
        "gradient",
        |_| true,
        |b| {
            let type_of = |name: &str| b.schema.arguments.iter().find(|argument| argument.name == name).map(|a| &a.ty);
            let ([x, mut dims], spacing) = (b.args("self dim"), b.arg_or("spacing", ()));
            if !matches!(type_of("dim"), Some(Type::List(_))) {
                dims = b.when(dims.is_none(), || b.call("prim::rangelist", x.apply(TensorOp::Rank)), || b.list(dims));
            }
            let dims = dims.map_items(|dim| b.when(dim.less(0), || dim.scalar_add(x.rank()), || dim));
            if let Some(Type::List(_)) = type_of("spacing") {
                b.need(spacing.length().equals(dims.length()), "a spacing for each of the dimensions {}", &[dims]);
            }
            b.call("prim::rangelist", dims.apply(ContainerOp::Length)).map_items(|at| {
                b.need(dims.count(dims.item(at)).equals(1), "different dimensions, not {}", &[dims]);
                let (gaps, are_even) = match type_of("spacing") {
                    Some(Type::List(item)) if **item == Type::Tensor => {
                        let (points, wanted) = (spacing.item(at), b.list(x.size(dims.item(at))));
                        b.need(
                            points.sizes().equals(wanted),
                            "coordinates of sizes {}, not {}",
                            &[wanted, points.sizes()],
                        );
                        (b.call("diff", points), false)
                    }
                    Some(Type::List(_)) => (spacing.item(at), true),
                    _ => (spacing.or_else(|| b.constant(1)), true),
                };
                let swap = (dims.item(at), -1);
                derivative(b, x.op(ViewOp::Transpose, swap), gaps, are_even)
                    .op(ViewOp::Transpose, swap)
                    .op(ViewOp::Contiguous, 0)
            })
        },
    );
}
