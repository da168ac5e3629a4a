//! Calls whose results may be views of their arguments, as those of PyTorch's operators are.

use super::Model;
use crate::backend::Seeds;
use crate::ir::Method;
use crate::ops::conjugate::resolved;
use crate::{Limits, OwnPool, Result, Value};

/// The random numbers that several stateless models draw in turn.
pub struct RandomStream(Seeds);

impl Default for RandomStream {
    fn default() -> Self {
        RandomStream(Seeds::unseeded())
    }
}

impl RandomStream {
    pub fn seed(&self, seed: u64) {
        self.0.seed(seed);
    }
}

impl Model {
    /// As [`call`](Self::call), for a model with no state, but the result is not copied: it may share memory with the
    /// arguments, whose tensors must all be lent.
    pub fn call_eagerly(
        &self,
        random: &RandomStream,
        method: Method,
        mut arguments: Vec<Value>,
        limits: Limits,
    ) -> Result<Value> {
        ensure!(!self.is_stateful, "a model with state cannot be called as an operator");
        let _pool = OwnPool::take();
        self.prepare(|cx| arguments.iter_mut().try_for_each(|argument| super::detach::take_over(cx, argument)))?;
        let plan = self.prepare(|cx| self.plans.plan(cx, self.backend(), &self.cells, method, &arguments))?;
        self.with_context(&random.0, limits, |cx| {
            cx.within_limits(|| match plan.run(cx, &self.cells, &[], arguments, None)? {
                Value::Tensor(tensor) => resolved(cx, &tensor).map(Value::Tensor),
                other => Ok(other),
            })
        })
    }
}
