//! Dynamically quantized recurrent networks and their cells.

use unjit_graph::DType;
use unjit_graph::ops::QuantizedOp;

use super::ByteLayer;
use super::convert::quantize_dynamic;
use crate::backend::Network;
use crate::ops::Args;
use crate::ops::rnn::{Product, run_stepwise, step};
use crate::{Context, Result, Tensor, Value};

enum Weights {
    Int8 {
        layer: Box<ByteLayer>,
        reduce_range: bool,
    },
    /// Rounded to float16, and held as float32.
    Rounded {
        weight: Tensor,
        bias: Option<Tensor>,
    },
}

impl Weights {
    fn pack(cx: &Context, linear: &Value, reduce_range: bool) -> Result<Self> {
        let [weight, bias] = &linear.get::<Vec<Value>>()?[..] else {
            bail!("packed weights must be a weight and a bias")
        };
        Ok(match weight.get::<&Tensor>()? {
            half if half.dtype() == DType::F16 => {
                Self::Rounded { weight: cx.cast(half, DType::F32)?, bias: bias.get()? }
            }
            _ => Self::Int8 { layer: Box::new(ByteLayer::pack(cx, &[weight, bias])?), reduce_range },
        })
    }

    fn multiply(&self, cx: &Context, rows: &Tensor) -> Result<Tensor> {
        match self {
            Self::Int8 { layer, reduce_range } => {
                let rows = quantize_dynamic(cx, rows, DType::QUInt8, *reduce_range)?;
                layer.run(cx, &rows, &[&Value::None, &Value::None, &Value::Bool(false)])
            }
            Self::Rounded { weight, bias } => cx.linear(rows, weight, bias.as_ref()),
        }
    }
}

/// The packed input and hidden weights of each direction of each layer.
pub(crate) struct Recurrent(Vec<[Weights; 2]>);

impl Recurrent {
    pub fn pack(cx: &Context, cells: &[Value]) -> Result<Self> {
        let pack = |cell: &Value| {
            let [_, _, _, ints, linears] = &cell.get::<Vec<Value>>()?[..] else {
                bail!("a cell's parameters must have five parts")
            };
            let [input, hidden] = &linears.get::<Vec<Value>>()?[..] else {
                unsupported!("the recurrent layers of torch.jit.quantized; quantize the model with quantize_dynamic");
            };
            let reduce_range = ints.get::<Vec<bool>>()?.first() == Some(&true);
            Ok([Weights::pack(cx, input, reduce_range)?, Weights::pack(cx, hidden, reduce_range)?])
        };
        cells.iter().map(pack).collect::<Result<_>>().map(Self)
    }

    /// Runs either op. Its `parameters` are not read.
    pub fn run(&self, cx: &Context, op: QuantizedOp, args: Args) -> Result<Value> {
        let (cell, x) = (args.get(0)?, args.get(1)?);
        let multiply = |index: usize, product, rows: &Tensor| match product {
            Product::Input => self.0[index][0].multiply(cx, rows),
            Product::Hidden => self.0[index][1].multiply(cx, rows),
            Product::Projection => Ok(rows.clone()),
        };
        if op == QuantizedOp::Cell {
            return step(cx, cell, x, args.get(2)?, &|product, rows| multiply(0, product, rows));
        }
        let network = Network { cell, layers: args.get(5)?, bidirectional: args.get(6)?, projected: false };
        let fits = network.layers > 0 && network.layers.checked_mul(network.directions()) == Some(self.0.len());
        ensure!(fits, "{} sets of weights do not make {} layers", self.0.len(), network.layers);
        run_stepwise(cx, network, x, args.get(2)?, args.get(3)?, &multiply)
    }
}
