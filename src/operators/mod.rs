//! PyTorch's operators, called by name on tensors that are at hand.

mod overloads;
mod program;

use std::collections::HashMap;
use std::sync::{Arc, PoisonError, RwLock};

use unjit_importer::schema::Schema;
use unjit_runtime::{RandomStream, Threads};

use crate::arguments::Lender;
use crate::results::hand_over_on;
use crate::{Call, Error, ErrorKind, Instance, Pullback, Result, Value, device, import};

/// Runs any operator that a model could use, for the work before and after a model's call. Threads may share it.
///
/// ```
/// use unjit::{Call, Operators, Tensor};
///
/// let operators = Operators::new();
/// let scores = Tensor::from_vec(vec![0.1f32, 0.7, 0.2], &[3])?;
/// let best = operators.run(Call::new("argmax").arg(&scores).named("dim", 0))?.tensor()?;
/// assert_eq!(best.to_vec::<i64>()?, [1]);
/// # Ok::<(), unjit::Error>(())
/// ```
pub struct Operators {
    threads: RwLock<Threads>,
    random: RandomStream,
    /// A model of one step for each overload that has been called.
    compiled: RwLock<HashMap<Target, Arc<Instance>>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Target {
    /// The address of the overload's schema in the catalog.
    overload: usize,
    gpu: Option<usize>,
    threads: usize,
}

impl Operators {
    /// They use as many threads as a model does by default.
    pub fn new() -> Operators {
        let (random, compiled) = Default::default();
        Operators { threads: import::default_threads().into(), random, compiled }
    }

    /// The most threads that an operator uses.
    pub fn threads(&self) -> usize {
        self.threads.read().unwrap_or_else(PoisonError::into_inner).count()
    }

    /// Changes [`threads`](Self::threads); 1 is the caller's alone.
    pub fn set_threads(&self, count: usize) -> Result<()> {
        ensure!(count > 0, "an operator needs 1 thread or more");
        *self.threads.write().unwrap_or_else(PoisonError::into_inner) = Threads::new(count);
        Ok(())
    }

    /// Makes the random numbers that operators draw from here on repeatable. They are not PyTorch's.
    pub fn seed(&self, seed: u64) {
        self.random.seed(seed);
    }

    /// Calls an operator such as `aten::add`, in the first overload that takes these arguments.
    ///
    /// `aten::` may be left out, and `add.Scalar` names one overload. It runs on a GPU if an argument is on one.
    /// Several results come as a tuple. A result that is a view in PyTorch is one here, and borrows what its argument
    /// borrowed. Writes reach a tensor from [`from_mut_slice`](crate::Tensor::from_mut_slice), as a model's do.
    pub fn call<'a>(&self, operator: &'a str, arguments: impl IntoIterator<Item = Value<'a>>) -> Result<Value<'a>> {
        self.run(Call::new(operator).args(arguments))
    }

    /// As [`call`](Self::call), with named arguments or limits.
    pub fn run<'a>(&self, call: Call<'a>) -> Result<Value<'a>> {
        let (instance, call) = self.prepare(overloads::choose(&call)?, call)?;
        self.run_prepared(&instance, &call)
    }

    /// As [`Instance::vjp`], for an operator that writes to none of its arguments.
    pub fn vjp<'a>(&self, call: Call<'a>) -> Result<(Value<'a>, Pullback)> {
        let schema = overloads::choose(&call)?;
        if schema.arguments.iter().any(|argument| argument.is_written) {
            let fault = format!("a gradient cannot pass through {}, which writes to an argument", schema.full_name());
            return Err(Error::new(ErrorKind::Unsupported, fault));
        }
        let (instance, call) = self.prepare(schema, call)?;
        let positional = call.positional.iter().map(Value::view).collect();
        let named = call.named.iter().map(|(name, value)| (name.clone(), value.view())).collect();
        let (copy, pullback) = instance.vjp(Call { positional, named, ..call })?;
        // A model's call gives no views, and has random numbers of its own.
        let is_copy_enough = !schema.text.contains("-> Tensor(a") && pullback.differentiable().contains(&true);
        Ok((if is_copy_enough { copy } else { self.run_prepared(&instance, &call)? }, pullback))
    }

    fn run_prepared<'a>(&self, instance: &Instance, call: &Call<'a>) -> Result<Value<'a>> {
        let (model, program) = (instance.model(), instance.model().program());
        let method = model.resolve(call.method)?;
        let mut lender = Lender::new(program, true);
        let arguments = call.bind(model, &instance.state, method, &mut lender)?;
        let result = model.core.call_eagerly(&self.random, method, arguments, call.limits());
        call.on_missed_write.inspect(|tell| lender.missed_writes().for_each(tell));
        let mut result = hand_over_on(model.device, program, &result?, &unjit_graph::Type::Any)?;
        return_views(&mut result, &lender);
        Ok(result)
    }

    /// The model of an overload that takes the call, and the same call as one of that model.
    fn prepare<'a>(&self, schema: &'static Schema, mut call: Call<'a>) -> Result<(Arc<Instance>, Call<'a>)> {
        overloads::complete(schema, &mut call);
        call.method = "forward";
        let gpu = call.positional.iter().chain(call.named.iter().map(|(_, value)| value)).find_map(gpu_of);
        Ok((self.instance(schema, gpu)?, call))
    }

    fn instance(&self, schema: &'static Schema, gpu: Option<usize>) -> Result<Arc<Instance>> {
        let target = Target { overload: std::ptr::from_ref(schema).addr(), gpu, threads: self.threads() };
        if let Some(known) = self.compiled.read().unwrap_or_else(PoisonError::into_inner).get(&target) {
            return Ok(known.clone());
        }
        let model = program::model_of(schema, Threads::new(target.threads), gpu.map(device::gpu).transpose()?)?;
        let instance = Arc::new(model.instance()?);
        Ok(self.compiled.write().unwrap_or_else(PoisonError::into_inner).entry(target).or_insert(instance).clone())
    }
}

impl Default for Operators {
    fn default() -> Operators {
        Operators::new()
    }
}

fn gpu_of(value: &Value) -> Option<usize> {
    match value {
        Value::Tensor(tensor) => tensor.gpu(),
        Value::List(items) | Value::Tuple(items) => items.iter().find_map(gpu_of),
        _ => None,
    }
}

/// Has each view of an argument hold that argument's memory, in place of the loan that is about to end.
fn return_views(result: &mut Value, lender: &Lender) {
    match result {
        Value::Tensor(tensor) => lender.lent.iter().for_each(|(argument, lent)| tensor.return_to(argument, lent)),
        Value::List(items) | Value::Tuple(items) => items.iter_mut().for_each(|item| return_views(item, lender)),
        Value::Dict(entries) => entries.iter_mut().for_each(|(key, item)| {
            return_views(key, lender);
            return_views(item, lender);
        }),
        _ => {}
    }
}
