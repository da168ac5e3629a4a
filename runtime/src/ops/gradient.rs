//! What the ops of autograd do with no tape, and so with nothing tracked. `grad/` runs them where there is one.

use unjit_graph::ops::GradientOp;

use super::{Args, Fact, Family, Input};
use crate::{Context, Result, Tensor, Value};

impl Family for GradientOp {
    fn run(self, _: &Context, args: Args) -> Result<Value> {
        let x = || args.get::<&Tensor>(0);
        Ok(match self {
            GradientOp::RequiresGrad => x()?.is_trainable().into(),
            GradientOp::Detach => x()?.detached()?.into(),
            GradientOp::WithoutRule => x()?.into(),
            GradientOp::IsEnabled => false.into(),
            GradientOp::Mark | GradientOp::DetachInPlace | GradientOp::SetEnabled | GradientOp::Retain => Value::None,
            GradientOp::Grad | GradientOp::Backward | GradientOp::Stored => {
                bail!("a gradient needs a tape, and this call has none")
            }
        })
    }

    fn fact(self, inputs: &[Input]) -> Fact {
        match self {
            GradientOp::Detach | GradientOp::WithoutRule => inputs[0].alike(),
            _ => Fact::Unknown,
        }
    }
}
