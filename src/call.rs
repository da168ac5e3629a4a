//! One call of a method, in full.

use std::time::{Duration, Instant};

use smallvec::SmallVec;
use unjit_runtime as runtime;

use crate::arguments::Lender;
use crate::inputs::Checker;
use crate::{Model, Result, Value};

/// A call with arguments by name, or with limits. [`Instance::run`](crate::Instance::run) makes it.
///
/// ```no_run
/// # let vad = unjit::Model::load("vad.pt")?.instance()?;
/// # let chunk = unjit::Tensor::from_vec(vec![0f32; 512], &[1, 512])?;
/// use std::time::Duration;
///
/// let call = unjit::Call::new("forward").arg(&chunk).named("sr", 16000).timeout(Duration::from_millis(50));
/// let speech = vad.run(call)?;
/// # Ok::<(), unjit::Error>(())
/// ```
#[must_use]
pub struct Call<'a> {
    pub(crate) method: &'a str,
    pub(crate) positional: Vec<Value<'a>>,
    pub(crate) named: Vec<(String, Value<'a>)>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) max_memory: Option<usize>,
    /// Told the identity of each argument that the model wrote to a copy of.
    pub(crate) on_missed_write: Option<&'a (dyn Fn(usize) + Sync)>,
    pub(crate) stop: Option<&'a (dyn Fn() -> bool + Sync)>,
    pub(crate) stream: Option<runtime::Stream>,
}

impl<'a> Call<'a> {
    /// A call of the method with this dotted name. `__call__` is `forward` with the module's hooks.
    pub fn new(method: &'a str) -> Self {
        Call {
            method,
            positional: Vec::new(),
            named: Vec::new(),
            timeout: None,
            max_memory: None,
            stop: None,
            stream: None,
            on_missed_write: None,
        }
    }

    /// Adds the next argument.
    pub fn arg(self, value: impl Into<Value<'a>>) -> Self {
        self.args([value])
    }

    /// Adds the next arguments.
    pub fn args(mut self, values: impl IntoIterator<Item: Into<Value<'a>>>) -> Self {
        self.positional.extend(values.into_iter().map(Into::into));
        self
    }

    /// Adds an argument by name.
    pub fn named(mut self, name: impl Into<String>, value: impl Into<Value<'a>>) -> Self {
        self.named.push((name.into(), value.into()));
        self
    }

    /// Makes the call fail once it has run for this long.
    pub fn timeout(self, limit: Duration) -> Self {
        Call { timeout: Some(limit), ..self }
    }

    /// Makes the call fail if it would hold more bytes than this, besides its arguments and the model.
    pub fn max_memory(self, bytes: usize) -> Self {
        Call { max_memory: Some(bytes), ..self }
    }

    /// Makes the call fail once `stop` says yes. It is asked often, on the calling thread.
    pub fn stop_if(self, stop: &'a (dyn Fn() -> bool + Sync)) -> Self {
        Call { stop: Some(stop), ..self }
    }

    /// Its time starts now.
    pub(crate) fn limits(&self) -> runtime::Limits<'a> {
        runtime::Limits {
            deadline: self.timeout.and_then(|timeout| Instant::now().checked_add(timeout)),
            memory: self.max_memory,
            interrupted: self.stop.map(|stop| stop as _),
        }
    }

    /// One checked value for each of the method's parameters.
    pub(crate) fn bind<'v>(
        &'v self,
        model: &Model,
        state: &runtime::State,
        method: runtime::Method,
        lender: &mut Lender<'v>,
    ) -> Result<Vec<runtime::Value>> {
        let (parameters, listed) = model.parameters(method);
        let name_of = |index: usize| listed.get(index).map_or(&parameters[index].name, |input| &input.name);
        let misuse = |fault: std::fmt::Arguments| {
            let name = self.method.replace("__call__", "forward");
            let signature = model.signature(self.method).map(|signature| signature.to_string()).unwrap_or_default();
            invalid!("{fault} in a call of {name}{signature}")
        };
        if self.positional.len() > parameters.len() {
            return Err(misuse(format_args!("{} arguments are too many", self.positional.len())));
        }
        let mut given: SmallVec<[_; 8]> = (0..parameters.len()).map(|index| self.positional.get(index)).collect();
        for (name, value) in &self.named {
            let index = (0..parameters.len()).find(|&index| name_of(index) == name);
            let index = index.ok_or_else(|| misuse(format_args!("no input is named `{name}`")))?;
            if given[index].replace(value).is_some() {
                return Err(misuse(format_args!("input `{name}` is given twice")));
            }
        }
        let mut checker = Checker::default();
        let mut arguments = Vec::with_capacity(parameters.len() + 1);
        for (index, (parameter, value)) in parameters.iter().zip(given).enumerate() {
            let checked = |lent| listed.get(index).map_or(Ok(()), |i| checker.check(&lent, &i.shape)).map(|()| lent);
            arguments.push(match (value, &parameter.default) {
                (Some(value), _) => {
                    let lent = lender.lend(value, &parameter.ty).and_then(checked);
                    lent.map_err(|error| error.within(format_args!("input `{}`", name_of(index))))?
                }
                (None, Some(default)) => model.core.literal(state, default)?,
                (None, None) => return Err(misuse(format_args!("input `{}` is missing", name_of(index)))),
            });
        }
        Ok(arguments)
    }
}
