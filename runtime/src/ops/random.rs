//! Random numbers.

use std::f64::consts::FRAC_1_SQRT_2;

use unjit_graph::DType;
use unjit_graph::ops::RandomOp;

use super::{Args, Family};
use crate::backend::Distribution;
use crate::{Context, MemoryFormat, Result, Scalar, Tensor, Value};

impl Family for RandomOp {
    fn run(self, cx: &Context, args: Args) -> Result<Value> {
        match self {
            RandomOp::Draw => args.call(cx, draw),
            RandomOp::Seed => args.get::<i64>(0).map(|seed| cx.seeds.seed(seed as u64)).map(Value::from),
        }
    }
}

/// The bits of the whole numbers that a dtype holds, its sign aside.
fn digits(dtype: DType) -> u32 {
    match dtype.real() {
        DType::Bool => 1,
        DType::U8 | DType::BF16 => 8,
        DType::F16 => 11,
        DType::F32 => f32::MANTISSA_DIGITS,
        DType::F64 => f64::MANTISSA_DIGITS,
        signed => 8 * signed.size() as u32 - 1,
    }
}

fn draw(cx: &Context, like: &Tensor, name: &str, first: &Value, second: &Value) -> Result<Tensor> {
    let dtype = like.dtype();
    let numbers = if name == "integers" {
        let largest = (i64::MAX >> (63 - digits(dtype))) + i64::from(dtype.is_float());
        let (low, high) =
            (first.get::<i64>()?, second.get::<Option<i64>>()?.map_or(largest, |to| to.saturating_sub(1)));
        ensure!(low <= high && (high <= largest || dtype.is_float()), "{low} to {high} is no range of {dtype} numbers");
        cx.backend.draw_integers(cx.seeds.next(), like.sizes(), low..=high)?
    } else {
        real_numbers(cx, like, name, [first, second])?
    };
    cx.copy_as(&numbers, dtype, MemoryFormat::Preserve.strides_like(like.sizes(), like.strides())?)
}

fn real_numbers(cx: &Context, like: &Tensor, name: &str, parameters: [&Value; 2]) -> Result<Tensor> {
    let dtype = like.dtype();
    let distribution = match name {
        "binomial" => Distribution::Binomial,
        "geometric" => Distribution::Geometric,
        _ if dtype.is_integral() => bail!("{name} numbers cannot be {dtype}"),
        "uniform" => Distribution::Uniform { bits: digits(dtype) },
        "normal" => Distribution::Normal,
        "log_normal" => Distribution::LogNormal,
        "cauchy" => Distribution::Cauchy,
        "exponential" => Distribution::Exponential,
        "poisson" => Distribution::Poisson,
        "gamma" => Distribution::Gamma,
        other => bail!("{other:?} is not a distribution"),
    };
    let [first, second] = parameters.map(|parameter| match parameter {
        Value::Tensor(tensor) if tensor.dtype().is_complex() => unsupported!("a complex parameter of a distribution"),
        Value::Tensor(tensor) => cx.cast(tensor, DType::F64),
        number => Tensor::scalar(number.get::<Option<Scalar>>()?.unwrap_or(Scalar::Int(0)), DType::F64),
    });
    let (first, mut second) = (first?.expand(like.sizes())?, second?);
    // The two parts of a complex number share the variance.
    if dtype.is_complex() && name == "normal" {
        second = cx.mul(&second, FRAC_1_SQRT_2)?;
    }
    let part = || cx.backend.draw(cx.seeds.next(), distribution, [&first, &second.expand(like.sizes())?]);
    if dtype.is_complex() { cx.stack(&[part()?, part()?], -1)?.as_complex() } else { part() }
}
