//! Pooling whose result keeps the layout that its kernel gave it.

use std::fmt;
use std::sync::Arc;

use unjit_graph::Primitive;
use unjit_graph::ops::PoolOp;

use super::float32;
use crate::fuse::{At, Editor};
use crate::ir::{Fused, Op};
use crate::ops::{self, Args};
use crate::{Context, Result, Value};

struct FreePool(PoolOp);

pub(in crate::fuse) fn free_pool_layout(e: &mut Editor, at: At) -> Result<()> {
    if let Op::Primitive(Primitive::Pool(op @ (PoolOp::Max | PoolOp::Average | PoolOp::AdaptiveAverage))) =
        e.node(at).op
        && !e.is_observed(e.output(at))
    {
        e.replace(at, Op::Fused(Arc::new(FreePool(op))), e.node(at).inputs.clone());
    }
    Ok(())
}

impl Fused for FreePool {
    fn run(&self, cx: &Context, Args { values, .. }: Args) -> Result<Value> {
        if float32(values[0]).is_none() {
            return ops::run(cx, self.0.into(), values);
        }
        let names = Primitive::from(self.0).signature().parameters;
        Ok(ops::pool::pool(cx, self.0, Args { values, names })?.0.into())
    }

    fn changes_layout(&self) -> bool {
        true
    }
}

impl fmt::Display for FreePool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Primitive::from(self.0).signature().name)
    }
}
