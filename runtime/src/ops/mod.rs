//! What each primitive does. An op checks its arguments, then composes other ops or calls a kernel of the back end.

mod args;
pub(crate) mod arrange;
pub(crate) mod attention;
mod container;
mod copy;
pub(crate) mod dense;
mod detect;
mod dispatch;
mod einsum;
mod elementwise;
mod factory;
mod index;
mod linalg;
mod math;
pub(crate) mod norm;
pub(crate) mod pool;
mod product;
pub(crate) mod quantized;
mod random;
mod reduce;
pub(crate) mod resample;
pub(crate) mod rnn;
pub(crate) mod scalar;
mod sort;
pub(crate) mod spectral;
mod statistics;
mod str_methods;
pub(crate) mod tensor;
mod text;
pub(crate) mod view;

pub(crate) use args::Args;
pub(crate) use dispatch::{make_fresh, run};
use unjit_graph::Primitive;

use crate::{Context, Result, Value};

fn run_family(cx: &Context, op: Primitive, args: Args) -> Result<Value> {
    match op {
        Primitive::Attention(op) => attention::run(cx, op, args),
        Primitive::Arrange(op) => arrange::run(cx, op, args),
        Primitive::Container(op) => container::run(cx, op, args),
        Primitive::Dense(op) => dense::run(cx, op, args),
        Primitive::Detect(op) => detect::run(cx, op, args),
        Primitive::Elementwise(op) => elementwise::run(cx, op, args),
        Primitive::Factory(op) => factory::run(cx, op, args),
        Primitive::Index(op) => index::run(cx, op, args),
        Primitive::Linalg(op) => linalg::run(cx, op, args),
        Primitive::Pool(op) => pool::run(cx, op, args),
        Primitive::Norm(op) => norm::run(cx, op, args),
        Primitive::Product(op) => product::run(cx, op, args),
        Primitive::Quantized(op) => quantized::run(cx, op, args),
        Primitive::Random(op) => random::run(cx, op, args),
        Primitive::Reduce(op) => reduce::run(cx, op, args),
        Primitive::Resample(op) => resample::run(cx, op, args),
        Primitive::Rnn(op) => rnn::run(cx, op, args),
        Primitive::Scalar(op) => scalar::run(cx, op, args),
        Primitive::Sort(op) => sort::run(cx, op, args),
        Primitive::Spectral(op) => spectral::run(cx, op, args),
        Primitive::Statistics(op) => statistics::run(cx, op, args),
        Primitive::Tensor(op) => tensor::run(cx, op, args),
        Primitive::Text(op) => text::run(cx, op, args),
        Primitive::View(op) => view::run(cx, op, args),
    }
}
