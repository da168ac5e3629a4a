//! All that the runtime knows of a primitive.

use unjit_graph::Primitive;

use super::{Args, Fact, Input};
use crate::{Context, Result, Value};

/// Each family's file implements it, so an op's meaning, its facts and its layout rule lie together.
pub(crate) trait Family: Copy {
    /// Checks the arguments as PyTorch does, and gives PyTorch's result, with its strides. `args` has one for each
    /// parameter. It may return an argument, or a view of one, where a new tensor is due: [`run`](super::run) copies that.
    fn run(self, cx: &Context, args: Args) -> Result<Value>;

    /// What is true of the result whenever `run` succeeds. Debug builds check it against each value that is computed.
    fn fact(self, _inputs: &[Input]) -> Fact {
        Fact::Unknown
    }

    /// How it depends on its inputs' strides. Fused steps may give a tensor other strides wherever no op can tell.
    fn layout(self) -> Layout {
        Layout::Inherits
    }
}

/// What an op makes of its inputs' strides.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Layout {
    /// They decide nothing but the result's strides.
    Inherits,
    /// They decide nothing at all.
    Own,
    /// They decide whether the result is a view of the first input or a copy, which a later write shows.
    ViewsOrCopies {
        /// Whether they decide the result's strides too.
        inherits: bool,
    },
    /// They decide the result's value, or whether the op fails.
    Reveals,
}

/// Evaluates `$body` with `$op` as the member of its own family.
macro_rules! with_family {
    ($primitive:expr, $op:ident => $body:expr) => {
        with_family!(@match $primitive, $op, $body;
            Align Attention Arrange Container Dense Detect Elementwise Factory Gradient Index Linalg Pool Norm Product Quantized
            Random Reduce Resample Rnn Scalar Sort Spectral Statistics Tensor Text View)
    };
    (@match $primitive:expr, $op:ident, $body:expr; $($family:ident)*) => {
        match $primitive {
            $(Primitive::$family($op) => $body,)*
        }
    };
}

impl Family for Primitive {
    fn run(self, cx: &Context, args: Args) -> Result<Value> {
        with_family!(self, op => op.run(cx, args))
    }

    fn fact(self, inputs: &[Input]) -> Fact {
        with_family!(self, op => op.fact(inputs))
    }

    fn layout(self) -> Layout {
        with_family!(self, op => op.layout())
    }
}
