//! Lets pools and norms keep a channels-last layout, where the program cannot see it.

use std::sync::Arc;

use unjit_graph::Primitive;
use unjit_graph::ops::{NormOp, PoolOp};

use super::{At, Editor};
use crate::Result;
use crate::ir::{Fused, Op};
use crate::steps::{FreePool, LayoutKeepingNorm};

pub(super) fn free(e: &mut Editor, at: At) -> Result<()> {
    let step: Arc<dyn Fused> = match e.node(at).op {
        _ if e.shows_strides(e.output(at)) => return Ok(()),
        Op::Primitive(Primitive::Pool(op @ (PoolOp::Max | PoolOp::Average | PoolOp::AdaptiveAverage))) => {
            Arc::new(FreePool(op))
        }
        Op::Primitive(Primitive::Norm(op @ (NormOp::GroupNorm | NormOp::InstanceNorm))) => {
            Arc::new(LayoutKeepingNorm(op))
        }
        _ => return Ok(()),
    };
    e.replace(at, Op::Fused(step), e.node(at).inputs.clone());
    Ok(())
}
