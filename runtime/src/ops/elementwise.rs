//! Single elementwise ops, and the eager forms that other ops are composed of.

use smallvec::SmallVec;
use unjit_graph::ops::ElementwiseOp;

use super::map::Map;
use super::{Args, Fact, Family, Input};
use crate::expr::{Operand, OperandType, Strength};
use crate::{Context, Result, Tensor, Value};

impl Family for ElementwiseOp {
    fn run(self, cx: &Context, args: Args) -> Result<Value> {
        let mut operands = SmallVec::<[Operand; 5]>::new();
        for index in 0..args.values.len() {
            operands.push(args.get(index)?);
        }
        let result = cx.map(self, &operands)?;
        Ok(if self == ElementwiseOp::MaskedFill { cx.contiguous(&result)? } else { result }.into())
    }

    fn fact(self, inputs: &[Input]) -> Fact {
        let rank = |input: &Input| match input.fact {
            Fact::None | Fact::Int | Fact::OtherNumber => Some(0),
            fact => fact.rank(),
        };
        let types: Option<Vec<_>> = inputs.iter().map(operand_type).collect();
        let program = types.and_then(|types| Map::single(self).expression().program(&types).ok());
        let rank = inputs.iter().try_fold(0, |most, input| Some(rank(input)?.max(most)));
        Fact::Tensor { dtype: program.map(|program| program.dtype), rank }
    }
}

macro_rules! shorthands {
    ($($name:ident $op:ident),*) => {$(
        pub(crate) fn $name<'a>(&self, x: impl Into<Operand<'a>>, y: impl Into<Operand<'a>>) -> Result<Tensor> {
            self.binary(ElementwiseOp::$op, x, y)
        }
    )*};
}

impl Context<'_> {
    /// A new tensor: `op` of the operands, with PyTorch's broadcasting and promotion.
    pub(crate) fn map(&self, op: ElementwiseOp, operands: &[Operand]) -> Result<Tensor> {
        let signature = op.signature();
        ensure!(operands.len() == signature.parameters.len(), "{} takes {:?}", signature.name, signature.parameters);
        Map::single(op).run(self, operands)
    }

    pub(crate) fn unary(&self, op: ElementwiseOp, x: &Tensor) -> Result<Tensor> {
        self.map(op, &[x.into()])
    }

    pub(crate) fn binary<'a>(
        &self,
        op: ElementwiseOp,
        x: impl Into<Operand<'a>>,
        y: impl Into<Operand<'a>>,
    ) -> Result<Tensor> {
        self.map(op, &[x.into(), y.into()])
    }

    shorthands!(add Add, sub Sub, mul Mul, div Div);

    /// `torch.where`.
    pub(crate) fn select_where<'a>(
        &self,
        condition: &'a Tensor,
        x: impl Into<Operand<'a>>,
        y: impl Into<Operand<'a>>,
    ) -> Result<Tensor> {
        self.map(ElementwiseOp::Where, &[condition.into(), x.into(), y.into()])
    }
}

/// The type that an input has as an operand, if that is known. The inner None is the type of the value None.
fn operand_type(input: &Input) -> Option<Option<OperandType>> {
    match input.fact {
        Fact::Tensor { dtype, rank } => {
            let strength = if rank? == 0 { Strength::ZeroDim } else { Strength::Tensor };
            Some(Some(OperandType { dtype: dtype.filter(|dtype| !dtype.is_quantized())?, strength }))
        }
        Fact::Int => Some(Operand::from(0).ty()),
        _ => input.get::<Operand>().map(|operand| operand.ty()),
    }
}
