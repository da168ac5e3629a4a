//! A region that a back end has a kernel for.

use std::fmt;

use crate::backend::{Kernel, Region};
use crate::ir::{Fused, Replay};
use crate::{Context, Result, Value};

pub(crate) struct RegionStep {
    pub region: Region,
    pub kernel: Box<dyn Kernel>,
    pub replay: Replay,
}

impl Fused for RegionStep {
    fn run(&self, cx: &Context, arguments: &[&Value]) -> Result<Value> {
        match self.kernel.run(cx, arguments)? {
            Some(result) => Ok(result),
            None => self.replay.run(cx, arguments),
        }
    }

    fn changes_layout(&self) -> bool {
        self.region.changes_layout()
    }
}

impl fmt::Display for RegionStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.region.fmt(f)
    }
}
