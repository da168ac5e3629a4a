//! A chain of elementwise ops whose result is reduced as it is made, and so is never whole in memory.

use std::fmt;

use smallvec::SmallVec;
use unjit_graph::ops::{Primitive, ReduceOp};

use crate::backend::Reduction;
use crate::expr::{Operand, Shape};
use crate::ir::Fused;
use crate::ops::map::Map;
use crate::{Context, Dims, Ints, Result, Value, wrap_dims};

/// Its node's inputs are the map's operands.
pub(crate) struct ReducedMap {
    pub map: Map,
    pub reduction: Reduction,
    /// None of them stands for all.
    pub dims: Ints,
    pub keep: bool,
    /// The op that reduces, and its arguments after the first.
    pub op: ReduceOp,
    pub settings: Vec<Value>,
}

impl Fused for ReducedMap {
    fn run(&self, cx: &Context, arguments: &[&Value]) -> Result<Value> {
        let operands = arguments.iter().map(|value| value.get()).collect::<Result<SmallVec<[Operand; 8]>>>()?;
        let shape = Shape::of(&operands)?;
        let rank = shape.sizes.len();
        if rank > 0 {
            let dims: Dims = if self.dims.is_empty() { (0..rank).collect() } else { wrap_dims(&self.dims, rank)? };
            if let Some(result) = self.map.reduce_as_made(cx, &operands, &shape, self.reduction, &dims, self.keep)? {
                return Ok(result.into());
            }
        }
        let whole = Value::from(self.map.run(cx, &operands)?);
        let arguments: SmallVec<[&Value; 4]> = std::iter::once(&whole).chain(&self.settings).collect();
        crate::ops::run(cx, self.op.into(), &arguments)
    }
}

impl fmt::Display for ReducedMap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "map[{}]+{}{:?}", self.map.expression(), Primitive::from(self.op).signature().name, self.dims)
    }
}
