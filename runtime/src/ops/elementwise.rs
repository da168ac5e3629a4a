//! Single elementwise ops, and the eager forms that other ops are composed of.

use smallvec::SmallVec;
use unjit_graph::ops::ElementwiseOp;

use super::Args;
use crate::map::{Map, Operand};
use crate::{Context, Result, Tensor, Value};

pub(super) fn run(cx: &Context, op: ElementwiseOp, args: Args) -> Result<Value> {
    let mut operands = SmallVec::<[Operand; 5]>::new();
    for index in 0..args.values.len() {
        operands.push(args.get(index)?);
    }
    cx.map(op, &operands).map(Value::from)
}

macro_rules! shorthands {
    ($($name:ident $op:ident),*) => {$(
        pub fn $name<'a>(&self, x: impl Into<Operand<'a>>, y: impl Into<Operand<'a>>) -> Result<Tensor> {
            self.binary(ElementwiseOp::$op, x, y)
        }
    )*};
}

impl Context<'_> {
    /// A new tensor: `op` of the operands, with PyTorch's broadcasting and promotion.
    pub fn map(&self, op: ElementwiseOp, operands: &[Operand]) -> Result<Tensor> {
        let signature = op.signature();
        ensure!(operands.len() == signature.parameters.len(), "{} takes {:?}", signature.name, signature.parameters);
        Map::single(op).run(self, operands)
    }

    pub fn unary(&self, op: ElementwiseOp, x: &Tensor) -> Result<Tensor> {
        self.map(op, &[x.into()])
    }

    pub fn binary<'a>(
        &self,
        op: ElementwiseOp,
        x: impl Into<Operand<'a>>,
        y: impl Into<Operand<'a>>,
    ) -> Result<Tensor> {
        self.map(op, &[x.into(), y.into()])
    }

    shorthands!(add Add, sub Sub, mul Mul, div Div);

    /// `torch.where`.
    pub fn select_where<'a>(
        &self,
        condition: &'a Tensor,
        x: impl Into<Operand<'a>>,
        y: impl Into<Operand<'a>>,
    ) -> Result<Tensor> {
        self.map(ElementwiseOp::Where, &[condition.into(), x.into(), y.into()])
    }
}
