//! Calls, and the state that they change.

use std::collections::HashSet;
use std::ffi::CStr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use pyo3::exceptions::PyUserWarning;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use unjit::{Call, Instance, tools};

use crate::load::Program;
use crate::pullback::Pullback;
use crate::values::{Reader, to_python};
use crate::{Error, cuda, failure};

/// How long a call runs before it takes the GIL to see whether Ctrl-C was pressed.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(100);

const MISSED_WRITE: &CStr =
    c"the model wrote to a DLPack argument that does not say that it may be changed, so only a \
    copy was; pass a NumPy array or a torch tensor to see the write";

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The base of `unjit.Model`: the methods that must cost little.
#[pyclass(frozen, subclass, module = "unjit._native")]
pub struct Stream {
    /// Replaced as a whole, so a call that is running ends on the instance that it began on.
    instance: Mutex<Arc<Instance>>,
    timeout: Option<Duration>,
    max_memory: Option<usize>,
    /// Whether torch tensors were the last to go in, for results and attributes that have nothing else to go by.
    speaks_torch: AtomicBool,
    is_on_gpu: AtomicBool,
    /// Whether an attribute was read since the last call; see `unjit._copies`.
    has_handed_out_copies: AtomicBool,
}

/// Runs Python's signal handlers now and then, and keeps the exception that one raised.
#[derive(Default)]
pub struct Signals(Mutex<(Option<Instant>, Option<PyErr>)>);

impl Signals {
    /// Fails with the exception that a handler raised.
    pub fn check(&self) -> PyResult<()> {
        lock(&self.0).1.take().map_or(Ok(()), Err)
    }

    pub fn were_raised(&self) -> bool {
        let (now, (last, raised)) = (Instant::now(), &mut *lock(&self.0));
        if raised.is_none() && now - *last.get_or_insert(now) >= SIGNAL_INTERVAL {
            *raised = Python::try_attach(|py| py.check_signals().err()).flatten();
            *last = None;
        }
        raised.is_some()
    }
}

impl Stream {
    pub fn instance(&self) -> Arc<Instance> {
        lock(&self.instance).clone()
    }

    /// Works with the GIL released: a running call may hold the state, and need the GIL to look for signals.
    pub fn with<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&Instance) -> unjit::Result<T> + Send,
    ) -> PyResult<T> {
        let instance = self.instance();
        py.detach(|| work(&instance)).map_err(failure)
    }

    /// Makes a call. It has a pullback if the reader tracks anything.
    fn run<'py>(
        &self,
        reader: &Reader,
        method: &str,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<(Bound<'py, PyAny>, Option<Pullback>)> {
        let (py, signals) = (args.py(), Signals::default());
        let stop = || signals.were_raised();
        let missed_writes = Mutex::new(Vec::new());
        let note_missed_write = |identity| lock(&missed_writes).push(identity);
        let mut call =
            tools::on_missed_write(cuda::on_current_stream(Call::new(method)).stop_if(&stop), &note_missed_write);
        if self.has_handed_out_copies.load(Relaxed) && self.has_handed_out_copies.swap(false, Relaxed) {
            py.import("unjit._copies")?.call_method0("check_all")?;
        }
        for argument in args.iter_borrowed() {
            call = call.arg(reader.read(&argument)?);
        }
        for (name, argument) in kwargs.into_iter().flatten() {
            call = call.named(name.extract::<String>()?, reader.read(&argument)?);
        }
        if let Some(limit) = self.timeout {
            call = call.timeout(limit);
        }
        if let Some(bytes) = self.max_memory {
            call = call.max_memory(bytes);
        }
        if reader.met_tensor() {
            self.speaks_torch.store(reader.met_torch.get(), Relaxed);
        }
        let as_torch = if reader.met_tensor() { reader.met_torch.get() } else { self.speaks_torch.load(Relaxed) };
        let (is_vjp, is_tracked) = (reader.to_track.is_some(), !reader.tracked.borrow().is_empty());
        let result = self.with(py, |instance| {
            if !is_vjp && !is_tracked {
                return Ok((instance.run(call)?, None));
            }
            let (result, pullback) = if is_vjp { instance.vjp(call) } else { tools::run_tracked(instance, call) }?;
            Ok((result, Some(pullback)))
        });
        signals.check()?;
        if lock(&missed_writes).iter().any(|identity| reader.foreign.borrow().contains(identity)) {
            PyErr::warn(py, &py.get_type::<PyUserWarning>(), MISSED_WRITE, 1)?;
        }
        let (result, core) = result?;
        let pullback = core.map(|core| Pullback { core, is_on_gpu: self.is_on_gpu.load(Relaxed), as_torch });
        Ok((to_python(py, result, as_torch)?, pullback))
    }

    fn replace(&self, instance: Instance) {
        *lock(&self.instance) = Arc::new(instance);
    }

    /// Goes on with an instance of another model, which it returns.
    pub fn become_instance(&self, instance: Instance) -> Program {
        let program = Program(instance.model().clone());
        self.is_on_gpu.store(program.0.device() != "cpu", Relaxed);
        self.replace(instance);
        program
    }
}

#[pymethods]
impl Stream {
    #[new]
    fn new(program: &Program, timeout: Option<f64>, max_memory: Option<usize>) -> PyResult<Self> {
        let seconds = |seconds| Duration::try_from_secs_f64(seconds);
        let timeout = timeout.map(seconds).transpose();
        Ok(Stream {
            instance: Mutex::new(Arc::new(program.0.instance().map_err(failure)?)),
            timeout: timeout
                .map_err(|error| Error::new_err(format!("`timeout` must be a number of seconds, or None: {error}")))?,
            max_memory,
            speaks_torch: AtomicBool::new(false),
            has_handed_out_copies: AtomicBool::new(false),
            is_on_gpu: AtomicBool::new(program.0.device() != "cpu"),
        })
    }

    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        self.call("__call__", args, kwargs)
    }

    /// Calls the method with this dotted name, such as "encoder.forward".
    #[pyo3(signature = (method, /, *args, **kwargs))]
    fn call<'py>(
        &self,
        method: &str,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let reader = Reader::new(self.is_on_gpu.load(Relaxed));
        match self.run(&reader, method, args, kwargs)? {
            (result, None) => Ok(result),
            (result, Some(pullback)) => args
                .py()
                .import("unjit._autograd")?
                .call_method1("join_graph", (result, pullback, reader.tracked.take())),
        }
    }

    /// The result, its pullback, and the arguments that this gives gradients for. `to_track` has their identities.
    fn _vjp<'py>(
        &self,
        method: &str,
        args: &Bound<'py, PyTuple>,
        kwargs: &Bound<'py, PyDict>,
        to_track: HashSet<usize>,
    ) -> PyResult<Bound<'py, PyTuple>> {
        let mut reader = Reader::new(self.is_on_gpu.load(Relaxed));
        reader.to_track = Some(to_track);
        let (result, pullback) = self.run(&reader, method, args, Some(kwargs))?;
        (result, pullback, reader.tracked.take()).into_pyobject(args.py())
    }

    fn _attribute<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
        self.has_handed_out_copies.store(true, Relaxed);
        to_python(py, self.with(py, |instance| instance.attribute(name))?, self.speaks_torch.load(Relaxed))
    }

    /// The optimized graph that calling the model with these arguments runs.
    fn _plan(&self, py: Python<'_>, args: &Bound<'_, PyTuple>) -> PyResult<String> {
        let reader = Reader::new(self.is_on_gpu.load(Relaxed));
        let call = Call::new("__call__").args(args.iter().map(|arg| reader.read(&arg)).collect::<PyResult<Vec<_>>>()?);
        self.with(py, |instance| tools::plan_text(instance, &call))
    }

    /// Calls the model, and lists each step that ran with how often it fell back to the ops that it replaced.
    fn _replays(&self, py: Python<'_>, args: &Bound<'_, PyTuple>) -> PyResult<Vec<(String, u64)>> {
        let reader = Reader::new(self.is_on_gpu.load(Relaxed));
        let call = Call::new("__call__").args(args.iter().map(|arg| reader.read(&arg)).collect::<PyResult<Vec<_>>>()?);
        let mut profile = tools::Profile::default();
        self.with(py, |instance| tools::run_profiled(instance, call, &mut profile))?;
        Ok(profile.steps.into_iter().map(|step| (step.op, step.replays)).collect())
    }

    fn _reset(&self, py: Python<'_>) -> PyResult<()> {
        self.with(py, |instance| instance.model().instance()).map(|fresh| self.replace(fresh))
    }

    fn _copy_state(&self, py: Python<'_>, other: &Stream) -> PyResult<()> {
        other.with(py, Instance::try_clone).map(|copy| self.replace(copy))
    }

    fn _save_state(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        self.with(py, Instance::save_state)
    }

    fn _load_state(&self, py: Python<'_>, bytes: &[u8]) -> PyResult<()> {
        let mut fresh = self.with(py, |instance| instance.model().instance())?;
        fresh.load_state(bytes).map(|()| self.replace(fresh)).map_err(failure)
    }

    fn _seed(&self, py: Python<'_>, seed: u64) {
        let instance = self.instance();
        py.detach(|| instance.seed(seed));
    }

    /// Makes results and attributes torch tensors from the start.
    fn _speak_torch(&self) {
        self.speaks_torch.store(true, Relaxed);
    }

    fn _to_device(&self, py: Python<'_>, name: &str) -> PyResult<Program> {
        self.with(py, |instance| instance.to_device(name)).map(|moved| self.become_instance(moved))
    }
}
