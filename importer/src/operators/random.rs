//! Random numbers.

use unjit_graph::ops::methods::Scalar;
use unjit_graph::ops::{ContainerOp, ElementwiseOp, FactoryOp, RandomOp, ReduceOp, ScalarOp, SortOp, TensorOp, ViewOp};
use unjit_graph::{DType, Type};

use super::Table;
use super::arranging::sizes;
use super::factories::default_dtype;
use crate::convert::{Builder, IntoVar, Var};
use crate::schema::Schema;

fn draw<'b>(b: &'b Builder, like: Var<'b>, distribution: &str, first: impl IntoVar, second: impl IntoVar) -> Var<'b> {
    if let Some(generator) = b.try_arg("generator") {
        b.when(generator.is_none(), || b.constant(()), || b.refuse("a torch.Generator; seed the model instead"));
    }
    like.op(RandomOp::Draw, (distribution, first, second))
}

/// A tensor with the sizes, the dtype and the layout that a factory asks for.
fn model<'b>(b: &'b Builder, default: impl FnOnce() -> Var<'b>) -> Var<'b> {
    match b.try_arg("size") {
        Some(size) => {
            b.op(FactoryOp::Full, (b.list(Vec::new()), 0, b.arg("dtype").or_else(default), ())).op(ViewOp::Expand, size)
        }
        None => b.at(0).op(FactoryOp::FullLike, (0, b.arg("dtype"), b.arg("memory_format"))),
    }
}

fn is_functional(schema: &Schema) -> bool {
    !schema.arguments.iter().any(|argument| argument.is_written)
}

fn multinomial<'b>(b: &'b Builder) -> Var<'b> {
    let (weights, [count, replacement]) = (b.of_rank("self", 1..=2), b.args("num_samples replacement"));
    b.need(b.constant(0).less(count), "1 sample or more, not {}", &[count]);
    b.need(b.call("is_floating_point", weights), "floating-point weights", &[]);
    let weights = weights.op(ViewOp::To, DType::F64);
    let totals = weights.op(ReduceOp::Sum, (-1, true, ()));
    let shares = weights.apply(ElementwiseOp::Abs) / totals;
    let are_valid = weights
        .op(ElementwiseOp::GreaterEqual, 0)
        .op(ElementwiseOp::LogicalAnd, shares.op(ElementwiseOp::LessEqual, 1));
    let message = "probabilities must be finite, must not be negative, and must not all be zero";
    b.require(b.call("all", are_valid).apply(ScalarOp::ToBool), message);
    let independent = || {
        let bounds = weights.op(ReduceOp::CumulativeSum, (-1, ()));
        let totals = bounds.op(ViewOp::Narrow, (-1, -1, 1));
        let like =
            totals.op(ViewOp::Expand, sizes(totals).op(ContainerOp::Slice, ((), -1, 1)).op(ContainerOp::Join, [count]));
        bounds.op(SortOp::Search, (draw(b, like, "uniform", 0, totals), true))
    };
    // Of exponential clocks with the weights as their rates, the first to ring are a draw without replacement.
    let distinct = || (weights / draw(b, weights, "exponential", 1, ())).op(SortOp::Sort, (-1, true, count)).item(1);
    b.when(replacement, independent, distinct)
}

pub(super) fn register(t: &mut Table) {
    t.direct("manual_seed", RandomOp::Seed, "seed");
    t.rows_where("rand rand_like", is_functional, |b| draw(b, model(b, || default_dtype(b)), "uniform", 0, 1));
    t.rows_where("randn randn_like", is_functional, |b| draw(b, model(b, || default_dtype(b)), "normal", 0, 1));
    t.rows_where("randint randint_like", is_functional, |b| {
        draw(
            b,
            model(b, || b.constant(DType::I64)),
            "integers",
            b.arg_or("low", 0),
            b.arg("high").apply(ScalarOp::ToInt),
        )
    });
    t.row("random random.{from,to}", |b| draw(b, b.at(0), "integers", b.arg_or("from", 0), b.arg_or("to", ())));
    t.row("randperm randperm.generator", |b| {
        let keys = draw(b, b.op(FactoryOp::Full, ([b.arg("n")], 0, DType::I64, ())), "integers", 0, ());
        keys.op(SortOp::Sort, (0, false, ())).item(1).op(ViewOp::To, b.arg("dtype"))
    });
    t.row("multinomial", multinomial);

    for name in ["uniform", "cauchy", "log_normal"] {
        t.row(name, move |b| draw(b, b.at(0), name, b.at(1), b.at(2)));
    }
    for name in ["exponential", "geometric"] {
        t.row(name, move |b| draw(b, b.at(0), name, b.at(1), ()));
    }
    for (name, distribution) in [("normal_ _no_grad_normal_", "normal"), ("_no_grad_uniform_", "uniform")] {
        t.row(name, move |b| {
            b.at(0).op(TensorOp::Write, draw(b, b.at(0), distribution, b.at(1), b.at(2)));
            b.at(0)
        });
    }
    t.row("normal.{Tensor_float,float_Tensor,Tensor_Tensor,float_float}", |b| {
        let [mean, deviation] = b.args("mean std");
        let has_tensor = b.schema.arguments[..2].iter().any(|argument| argument.ty == Type::Tensor);
        draw(b, if has_tensor { mean + deviation } else { model(b, || default_dtype(b)) }, "normal", mean, deviation)
    });
    t.row("bernoulli bernoulli.{p,Tensor}", |b| draw(b, b.at(0), "binomial", b.arg("p|self"), 1));
    t.row("binomial", |b| draw(b, b.at(0) + b.at(1), "binomial", b.arg("prob"), b.arg("count")));
    t.row("poisson", |b| draw(b, b.at(0), "poisson", b.at(0), ()));
    t.row("_standard_gamma", |b| draw(b, b.at(0), "gamma", b.at(0), ()));
    t.row("_sample_dirichlet", |b| {
        let gammas = draw(b, b.at(0).op(ViewOp::To, DType::F64), "gamma", b.at(0), ()) + f64::MIN_POSITIVE;
        (gammas / gammas.op(ReduceOp::Sum, (-1, true, ()))).op(ViewOp::To, b.at(0).apply(TensorOp::DType))
    });
}
