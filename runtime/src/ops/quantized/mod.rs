//! Quantized tensors, with the integers that PyTorch's FBGEMM engine gives.

mod arithmetic;
mod convert;
mod encoding;
mod headers;
mod layers;
mod ordinary;
mod recurrent;
mod spatial;

pub(crate) use arithmetic::by_table;
pub(super) use headers::run_on_header;
pub(crate) use layers::ByteLayer;
pub(super) use ordinary::run_ordinary;
pub(crate) use recurrent::Recurrent;
use unjit_graph::DType;
use unjit_graph::ops::{ArrangeOp, QuantizedOp};

use super::{Args, Fact, Family, Input};
use crate::backend::ByteArithmetic;
use crate::{Context, MemoryFormat, Result, Tensor, Value};

impl Family for QuantizedOp {
    fn run(self, cx: &Context, args: Args) -> Result<Value> {
        match self {
            QuantizedOp::Quantize => args.call(cx, convert::quantize),
            QuantizedOp::QuantizeDynamic => args.call(cx, convert::quantize_dynamic),
            QuantizedOp::Dequantize => Ok(cx.dequantize(args.get(0)?)?.into()),
            QuantizedOp::DequantizeFused => args.call(cx, convert::dequantize_fused),
            QuantizedOp::DequantizeRows => args.call(cx, convert::dequantize_rows),
            QuantizedOp::Integers => Ok(encoding::integers(args.get(0)?)?.into()),
            QuantizedOp::FromIntegers => args.call(cx, encoding::from_integers),
            QuantizedOp::Parameters => args.call(cx, encoding::parameters),
            QuantizedOp::Scheme => args.call(cx, encoding::scheme),
            QuantizedOp::ChooseParameters => args.call(cx, convert::choose_parameters),
            QuantizedOp::Linear | QuantizedOp::Convolution => {
                let (weights, output) = ByteLayer::split(args.values);
                Ok(ByteLayer::pack(cx, weights)?.run(cx, args.get(0)?, output)?.into())
            }
            QuantizedOp::Add => arithmetic::combine(cx, ByteArithmetic::Add, args),
            QuantizedOp::Mul => arithmetic::combine(cx, ByteArithmetic::Mul, args),
            QuantizedOp::AddNumber => args.call(cx, arithmetic::add_number),
            QuantizedOp::MulNumber => args.call(cx, arithmetic::mul_number),
            QuantizedOp::Concat => {
                let parts = arithmetic::requantize_all(cx, &args.get::<Vec<_>>(0)?, args.get(2)?, args.get(3)?)?;
                cx.op(ArrangeOp::Concat, &[parts.into(), args.get(1)?])
            }
            QuantizedOp::Cell => Recurrent::pack(cx, &[args.get(3)?])?.run(cx, self, args),
            QuantizedOp::Network => Recurrent::pack(cx, &args.get::<Vec<Value>>(4)?)?.run(cx, self, args),
        }
    }

    fn fact(self, inputs: &[Input]) -> Fact {
        let dtype = match (self, inputs) {
            (QuantizedOp::Dequantize | QuantizedOp::DequantizeFused, _) => Some(DType::F32),
            (QuantizedOp::Quantize, [.., dtype]) => dtype.get(),
            (QuantizedOp::Linear, [.., scale, _, _]) => scale.is_none().then_some(DType::F32),
            (QuantizedOp::QuantizeDynamic | QuantizedOp::Convolution, _) => None,
            (QuantizedOp::Scheme, _) => return Fact::Int,
            _ => return Fact::Unknown,
        };
        Fact::Tensor { dtype, rank: inputs[0].rank() }
    }
}

/// `x` itself if it is dense, and otherwise a copy that is.
fn dense(cx: &Context, x: &Tensor) -> Result<Tensor> {
    if x.is_dense() { Ok(x.clone()) } else { cx.copy(x, MemoryFormat::Preserve) }
}
