//! A chain of elementwise ops.

use std::fmt;

use smallvec::SmallVec;

use crate::expr::Operand;
use crate::ir::Fused;
use crate::ops::map::Map;
use crate::{Context, Result, Value};

/// Its node's inputs are the map's operands.
pub(crate) struct MapStep {
    pub map: Map,
    /// Whether the result needs the very strides that the ops would give it one after another.
    pub keeps_strides: bool,
}

impl Fused for MapStep {
    fn run(&self, cx: &Context, arguments: &[&Value]) -> Result<Value> {
        let mut operands = SmallVec::<[Operand; 8]>::new();
        for value in arguments {
            operands.push(value.get()?);
        }
        if self.keeps_strides && !operands.iter().filter_map(Operand::tensor).all(|x| x.is_contiguous()) {
            return self.map.run_term_by_term(cx, &operands).map(Value::from);
        }
        self.map.run(cx, &operands).map(Value::from)
    }
}

impl fmt::Display for MapStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "map[{}]", self.map.expression())
    }
}
