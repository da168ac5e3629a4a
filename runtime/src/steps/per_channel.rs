//! The terms of a batch norm that has become part of a map.

use std::fmt;

use crate::ir::Fused;
use crate::{Context, Dims, Result, Tensor, Value};

/// Gives a constant vector as the channels of its argument, which it checks as a batch norm does.
pub(crate) struct PerChannel(pub Tensor);

impl Fused for PerChannel {
    fn run(&self, _: &Context, arguments: &[&Value]) -> Result<Value> {
        let (x, channels) = (arguments[0].get::<&Tensor>()?, self.0.numel());
        if x.numel() == 0 {
            return self.0.select(0, 0).map(Value::from);
        }
        ensure!(x.sizes().get(1) == Some(&channels), "{x:?} does not have the batch norm's {channels} channels");
        let sizes: Dims = (1..x.rank()).map(|dim| if dim == 1 { channels } else { 1 }).collect();
        self.0.view(&sizes).map(Value::from)
    }
}

impl fmt::Display for PerChannel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("per_channel")
    }
}
