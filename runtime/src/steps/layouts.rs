//! Ops whose result keeps the layout that their kernel gave it, for the convolutions around them.

use std::fmt;

use unjit_graph::ops::{NormOp, PoolOp};

use crate::ir::Fused;
use crate::ops::{self, Args};
use crate::{Context, Result, Tensor, Value};

/// A pooling with one result. It takes the op's arguments.
pub(crate) struct FreePool(pub PoolOp);

impl Fused for FreePool {
    fn run(&self, cx: &Context, arguments: &[&Value]) -> Result<Value> {
        if !arguments[0].as_tensor().is_some_and(|x| x.dtype().is_float()) {
            return ops::run(cx, self.0.into(), arguments);
        }
        let (values, _) = ops::pool::pool(cx, self.0, Args::of(self.0, arguments))?;
        Ok(values.into())
    }

    fn changes_layout(&self) -> bool {
        true
    }
}

impl fmt::Display for FreePool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.signature().name)
    }
}

/// A group or instance norm that leaves any channels-last input so. It takes the op's arguments.
pub(crate) struct LayoutKeepingNorm(pub NormOp);

impl Fused for LayoutKeepingNorm {
    fn run(&self, cx: &Context, arguments: &[&Value]) -> Result<Value> {
        let x: &Tensor = arguments[0].get()?;
        if !x.dtype().is_float() || x.numel() == 0 {
            return ops::run(cx, self.0.into(), arguments);
        }
        ops::norm::group_norm(cx, self.0, Args::of(self.0, arguments), x.is_channels_last()).map(Value::from)
    }

    fn changes_layout(&self) -> bool {
        true
    }
}

impl fmt::Display for LayoutKeepingNorm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}_in_any_layout", self.0.signature().name)
    }
}
