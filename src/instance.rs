//! One stream of calls to a model.

use unjit_graph::{Heap, Literal, Type};
use unjit_runtime::{self as runtime, Profile, Saved};
use xxhash_rust::xxh3::xxh3_64;

use crate::arguments::Lender;
use crate::cuda::GpuWork;
use crate::error::file_error;
use crate::results::{hand_over, hand_over_on};
use crate::{Call, Model, Result, Value};

const STATE_MAGIC: &[u8] = b"\x89unjit state 1\r\n";

/// A model with one stream's state. It shares the model's weights, so it is cheap to make and to copy.
///
/// Threads may share it. Calls run at once if the model has no state, and take turns if it has. A call that fails keeps
/// the writes it made, and the instance stays usable.
pub struct Instance {
    /// First, so that its memory has gone to a pool when the model empties that.
    pub(crate) state: runtime::State,
    pub(crate) model: Model,
}

impl Instance {
    pub(crate) fn new(model: Model) -> Result<Instance> {
        Ok(Instance { state: model.core.new_state()?, model })
    }

    /// The model that this is an instance of.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// Calls `forward`, with the top module's hooks, as calling a module does in PyTorch.
    pub fn forward<'a>(&self, arguments: impl IntoIterator<Item: Into<Value<'a>>>) -> Result<Value<'static>> {
        self.run(Call::new("__call__").args(arguments))
    }

    /// Calls the method with this dotted name.
    pub fn call<'a>(&self, method: &'a str, arguments: impl IntoIterator<Item = Value<'a>>) -> Result<Value<'static>> {
        self.run(Call::new(method).args(arguments))
    }

    /// Makes a call that has named arguments or limits.
    pub fn run(&self, call: Call<'_>) -> Result<Value<'static>> {
        self.run_profiled(call, None)
    }

    pub(crate) fn run_profiled(&self, call: Call<'_>, profile: Option<&mut Profile>) -> Result<Value<'static>> {
        let (model, program) = (&self.model, self.model.program());
        let method = model.resolve(call.method)?;
        let limits = call.limits();
        let work = GpuWork::begin(model.device, call.stream)?;
        let mut lender = Lender::new(program, true);
        let arguments = call.bind(model, &self.state, method, &mut lender)?;
        let device = model.device.filter(|_| lender.met_gpu);
        let end_loans = |result| {
            call.on_missed_write.inspect(|tell| lender.missed_writes().for_each(tell));
            drop(lender);
            work.submit().and(result)
        };
        let result = model.core.call_then(&self.state, method, arguments, limits, profile, end_loans);
        let value = hand_over_on(device, program, &result?, &program.functions[method.function.index()].result)?;
        work.end().map(|()| value)
    }

    /// A copy of the attribute with this dotted name, as it is now.
    pub fn attribute(&self, name: &str) -> Result<Value<'static>> {
        let value = self.model.core.attribute(&self.state, name)?;
        hand_over(self.model.program(), &value, self.model.field(name).map_or(&Type::Any, |field| &field.ty))
    }

    /// Another instance that goes on from this one's state. It draws the same random numbers only if this one was seeded.
    pub fn try_clone(&self) -> Result<Instance> {
        Ok(Instance { model: self.model.clone(), state: self.state.duplicate()? })
    }

    /// Goes back to the model's initial state.
    pub fn reset(&mut self) -> Result<()> {
        self.state = self.model.core.new_state()?;
        Ok(())
    }

    /// Makes the random numbers that the model draws from here on repeatable. They are not PyTorch's.
    pub fn seed(&self, seed: u64) {
        self.state.seed(seed);
    }

    /// The state as bytes, which [`load_state`](Self::load_state) takes in any instance of the same model.
    pub fn save_state(&self) -> Result<Vec<u8>> {
        let Saved { heap, items } = self.model.core.save_state(&self.state)?;
        let lengths: Vec<_> = heap.storages.iter().map(|storage| storage.len()).collect();
        let mut bytes = STATE_MAGIC.to_vec();
        serde_json::to_writer(&mut bytes, &(self.state_layout(), &heap, items, lengths)).map_err(file_error)?;
        bytes.push(b'\n');
        heap.storages.iter().for_each(|storage| bytes.extend_from_slice(storage));
        bytes.extend(xxh3_64(&bytes).to_le_bytes());
        Ok(bytes)
    }

    /// Replaces the state with one that [`save_state`](Self::save_state) gave.
    pub fn load_state(&mut self, bytes: &[u8]) -> Result<()> {
        let damaged = || file_error("this is not a saved state, or it is damaged");
        let intact = bytes.split_last_chunk().filter(|(body, hash)| xxh3_64(body) == u64::from_le_bytes(**hash));
        let body = intact.and_then(|(body, _)| body.strip_prefix(STATE_MAGIC)).ok_or_else(damaged)?;
        let mut parts = body.splitn(2, |&byte| byte == b'\n');
        let (json, mut raw) = parts.next().zip(parts.next()).ok_or_else(damaged)?;
        let (names, mut heap, items, lengths): (Vec<String>, Heap, Vec<Literal>, Vec<usize>) =
            serde_json::from_slice(json).map_err(|error| file_error(format_args!("{}: {error}", damaged())))?;
        ensure!(
            names == self.state_layout(),
            "the saved state is another model's, or from before a change: it holds {names:?}"
        );
        for length in lengths {
            heap.add_storage(raw.split_off(..length).ok_or_else(damaged)?.to_vec());
        }
        self.state = self.model.core.load_state(&Saved { heap, items })?;
        Ok(())
    }

    /// What two models must agree in for a state to pass between them.
    fn state_layout(&self) -> Vec<String> {
        let numbering = self.model.program().cell_numbering;
        self.model.state_names().into_iter().chain((numbering != 0).then(|| format!("#{numbering:x}"))).collect()
    }

    /// An instance that goes on from this one's state on `cpu`, `cuda` or `cuda:N`.
    pub fn to_device(&self, name: &str) -> Result<Instance> {
        let (old, device) = (&self.model, crate::device::open(name)?);
        if device == old.device {
            return self.try_clone();
        }
        let core = runtime::Model::new(old.core.program().clone(), runtime::Options { device, ..old.core.options() })?;
        let model = Model { core: core.into(), device, ..old.clone() };
        Ok(Instance { state: model.core.load_state(&old.core.save_state(&self.state)?)?, model })
    }
}

impl std::fmt::Debug for Instance {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Instance").field(&self.model).finish()
    }
}
