//! Calls whose gradients the caller will ask for.

use super::{Model, State, detach};
use crate::backend::Seeds;
use crate::grad::{Pullback, track};
use crate::ir::Method;
use crate::{Error, ErrorKind, Limits, OwnPool, Result, Tensor, Value};

impl Model {
    /// As [`call_then`](Self::call_then), with a tape from the `tracked` tensors, which are lent among the arguments.
    pub fn call_tracked<R>(
        &self,
        state: &State,
        method: Method,
        (mut arguments, tracked): (Vec<Value>, Vec<Option<Tensor>>),
        limits: Limits,
        finish: impl FnOnce(Result<(Value, Pullback)>) -> R,
    ) -> R {
        let values = match self.is_stateful.then(|| state.lock()).transpose() {
            Ok(values) => values,
            Err(error) => return finish(Err(error)),
        };
        let _pool = OwnPool::take();
        let run = || {
            ensure!(std::sync::Arc::ptr_eq(&state.cells, &self.cells), "the state belongs to another model");
            self.prepare(|cx| arguments.iter_mut().try_for_each(|argument| detach::take_over(cx, argument)))?;
            let mut pullback = self.prepare(|cx| track(cx, &{ tracked }))?;
            let values = values.as_ref().map_or(&[][..], |values| values);
            let result = self.run(state, values, method, arguments, limits, Observer::Tape(&mut pullback))?;
            Ok((result, pullback))
        };
        finish(run())
    }

    /// Fails for a program whose `detach` and `no_grad` were erased when it was converted.
    pub fn check_keeps_gradients(&self) -> Result<()> {
        let advice =
            "this file was converted by unjit 0.1.0, which left out what gradients need; convert its .pt file again";
        if self.program().keeps_gradients { Ok(()) } else { Err(Error::new(ErrorKind::Unsupported, advice)) }
    }

    /// The gradient of each input of the pullback, given one for each output. With `again`, the pullback that comes with
    /// them leads from them to the same inputs, and then to the given gradients.
    pub fn pull(
        &self,
        pullback: &Pullback,
        gradients: &[Option<Tensor>],
        again: bool,
        limits: Limits,
    ) -> Result<(Vec<Option<Tensor>>, Pullback)> {
        self.check_keeps_gradients()?;
        let _pool = OwnPool::take();
        self.with_context(&Seeds::at(0, true), limits, |cx| {
            cx.within_limits(|| {
                let (found, next) = pullback.pull(cx, gradients, again)?;
                let mut found = Value::list(found);
                detach::detach(cx, &mut found, false)?;
                Ok((found.get()?, next))
            })
        })
    }
}

/// What follows a call as it runs.
pub(super) enum Observer<'o> {
    Profile(Option<&'o mut crate::Profile>),
    Tape(&'o mut Pullback),
}
