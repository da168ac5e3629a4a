//! A program that is ready to be called.

mod change;
mod detach;
mod draft;
mod eager;
mod gradients;
mod mutation;
mod plans;
mod renumber;
mod restore;
mod state;
mod successor;
mod turns;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub use change::{Change, Held};
use draft::Attribute;
pub use eager::RandomStream;
use gradients::Observer;
use indexmap::IndexMap;
pub use plans::Stage;
use plans::{General, Plans};
pub use restore::restore;
use rustc_hash::FxHashMap;
pub use state::State;
use unjit_graph::ops::ViewOp;
use unjit_graph::{Cell, CellId, Class, DType, Effect, Literal, Program};
use unjit_kernels::Threads;

use crate::backend::{Backend, Seeds};
use crate::cpu::Cpu;
use crate::cuda::{Cuda, empty_cache, runs_on_host};
use crate::ir::{Cells, Field, Method, Node, Op};
use crate::{Context, Device, Limits, OwnPool, Profile, Result, Saved, Value, release_idle_memory, with_default_dtype};

/// The call itself may have no time left.
const TIME_TO_UNWIND: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub threads: Threads,
    /// None for the CPU.
    pub device: Option<&'static Device>,
    /// Float16 or bfloat16, if the weights of products may be rounded to that.
    pub precision: Option<DType>,
    /// Without it, calls are inlined and nothing more. Tests compare the two.
    pub optimize: bool,
    /// What a float becomes when no tensor says otherwise.
    pub default_dtype: DType,
}

impl Options {
    /// With PyTorch's precision and default dtype, and no passes.
    pub fn plain(threads: Threads, device: Option<&'static Device>) -> Options {
        Options { threads, device, precision: None, optimize: false, default_dtype: DType::F32 }
    }
}

/// Something that a method needs and unjit, or its CUDA back end, lacks.
#[derive(Clone, Debug, PartialEq)]
pub struct Missing {
    pub what: String,
    pub count: usize,
    /// Each source line that needs it, once.
    pub places: Vec<String>,
}

/// It never changes, so threads share it. What calls change is in a [`State`].
pub struct Model {
    cells: Arc<Cells>,
    options: Options,
    cpu: Cpu,
    cuda: Option<Cuda>,
    plans: Plans,
    tracked_plans: Plans,
    is_stateful: bool,
    has_conjugate_views: bool,
    /// Last, so that it is dropped after all that the model held has gone to a pool.
    _release: ReleaseMemory,
}

struct ReleaseMemory(Option<&'static Device>);

impl Drop for ReleaseMemory {
    fn drop(&mut self) {
        release_idle_memory();
        _ = self.0.map(empty_cache);
    }
}

impl Model {
    /// The program must have been verified.
    pub fn new(program: Arc<Program>, options: Options) -> Result<Model> {
        Ok(Model::with_cells(mutation::sort_cells(program, options.default_dtype, &FxHashMap::default())?, options))
    }

    fn with_cells(cells: Cells, options: Options) -> Model {
        let Options { threads, device, precision, optimize, .. } = options;
        let is_stateful = cells.state_cells().next().is_some();
        let (cuda, plans) = (device.map(|device| Cuda::new(device, threads)), Plans::new(optimize, precision));
        let conjugate = unjit_graph::Op::Primitive(ViewOp::Conjugate.into());
        let has_conjugate_views = mutation::functions_with(&cells.program, |op| *op == conjugate).contains(&true);
        Model {
            cells: Arc::new(cells),
            options,
            cpu: Cpu { threads },
            cuda,
            plans,
            tracked_plans: Plans::tracked(optimize),
            is_stateful,
            has_conjugate_views,
            _release: ReleaseMemory(device),
        }
    }

    fn backend(&self) -> &dyn Backend {
        self.cuda.as_ref().map_or(&self.cpu, |cuda| cuda)
    }

    fn with_context<R>(&self, seeds: &Seeds, limits: Limits, work: impl FnOnce(&Context) -> Result<R>) -> Result<R> {
        let mut cx = Context::new(self.backend(), self.cpu.threads, seeds, limits);
        cx.has_conjugate_views = self.has_conjugate_views;
        let run = || with_default_dtype(self.options.default_dtype, || work(&cx));
        if let Some(cuda) = self.cuda { cuda.checked(run) } else { run() }
    }

    /// For work that must not depend on one call: it would be kept, in a plan, if a deadline cut it short. It runs
    /// on the host, where constants must be.
    fn prepare<R>(&self, work: impl FnOnce(&Context) -> R) -> R {
        let seeds = Seeds::at(0, true);
        let cx = Context::new(&self.cpu, self.cpu.threads, &seeds, Limits::default());
        with_default_dtype(self.options.default_dtype, || work(&cx))
    }

    pub fn program(&self) -> &Arc<Program> {
        &self.cells.program
    }

    pub fn options(&self) -> Options {
        self.options
    }

    fn find_attribute(&self, name: &str) -> Result<Attribute> {
        let (object, last) = self.owner(name)?;
        match (&self.program().heap.cells[object.index()], self.field(object, last)) {
            (&Cell::Object { class, .. }, Some((index, _))) => Ok(Attribute { object, field: Field { class, index } }),
            _ => bail!("the model has no attribute {name:?}"),
        }
    }

    /// Follows a dotted name to the object that has its last part. A submodule's own name has no dot.
    fn owner<'n>(&self, name: &'n str) -> Result<(CellId, &'n str)> {
        let (path, last) = name.rsplit_once('.').map_or((None, name), |(path, last)| (Some(path), last));
        let mut object = self.program().root;
        for part in path.into_iter().flat_map(|path| path.split('.')) {
            object = match self.field(object, part) {
                Some((_, Literal::Cell(cell))) if self.program().object(*cell).is_some() => *cell,
                _ => bail!("the model has no submodule {part:?}, which {name:?} names"),
            };
        }
        Ok((object, last))
    }

    fn field(&self, object: CellId, name: &str) -> Option<(usize, &Literal)> {
        let (class, values) = self.program().object(object)?;
        class.fields.iter().position(|field| field.name == name).map(|index| (index, &values[index]))
    }

    /// A method by its dotted name, as `encoder.forward`.
    pub fn method(&self, name: &str) -> Result<Method> {
        let (object, last) = self.owner(name)?;
        let function = self.program().object(object).and_then(|(class, _)| class.methods.get(last));
        let function =
            function.ok_or_else(|| invalid!("the model has no method {name:?}; {}", self.known_methods()))?;
        Ok(Method { object, function: *function })
    }

    /// The model's methods in a few words, the top module's first.
    fn known_methods(&self) -> String {
        const MOST_SHOWN: usize = 12;
        let mut modules = self.program().modules();
        modules.sort_by_key(|(path, _)| path.split_terminator('.').count());
        let mut names = Vec::new();
        for (path, module) in modules {
            let own = self.program().object(module).into_iter().flat_map(|(class, _)| class.methods.keys());
            let dot = if path.is_empty() { "" } else { "." };
            names.extend(own.filter(|name| !name.starts_with("__")).map(|name| format!("{path}{dot}{name}")));
        }
        match names.len() {
            0 => "it holds only attributes".into(),
            1..=MOST_SHOWN => format!("it has {}", names.join(", ")),
            count => format!("it has {} and {} more", names[..MOST_SHOWN].join(", "), count - MOST_SHOWN),
        }
    }

    /// What stands in the way of a method once its dead branches are gone, in the order of first use.
    pub fn missing(&self, method: Method) -> Result<Vec<Missing>> {
        let suspects = mutation::functions_with(self.program(), |op| matches!(op, unjit_graph::Op::Unsupported { .. }));
        if !suspects[method.function.index()] {
            return Ok(Vec::new());
        }
        let general = self.prepare(|cx| Plans::general(cx, &self.cells, method, true))?;
        Ok(self
            .tally(&general, |node| if let Op::Unsupported(what) = &node.op { Some(what.to_string()) } else { None }))
    }

    /// The operators of a method that the host would run for a GPU, in the order of first use.
    pub fn left_to_host(&self, method: Method) -> Result<Vec<Missing>> {
        let general = self.prepare(|cx| Plans::general(cx, &self.cells, method, true))?;
        let constants: FxHashMap<_, _> = (general.graph.body.nodes.iter())
            .map_while(|node| if let Op::Constant(value) = &node.op { Some((node.outputs[0], value)) } else { None })
            .collect();
        Ok(self.tally(&general, |node| {
            let Op::Primitive(op) = node.op else { return None };
            let name = Some(general.sites.operator(&self.cells, node.source)).filter(|name| !name.is_empty());
            let constant = |index: usize| constants.get(node.inputs.get(index)?).copied();
            runs_on_host(op, constant).then(|| name.unwrap_or(op.signature().name).to_owned())
        }))
    }

    /// Counts the nodes that `name` names.
    fn tally(&self, general: &General, name: impl Fn(&Node) -> Option<String>) -> Vec<Missing> {
        let mut found = IndexMap::<_, (usize, indexmap::IndexSet<_>)>::new();
        general.graph.body.walk(&mut |node| {
            if let Some(what) = name(node) {
                let (count, places) = found.entry(what).or_default();
                *count += 1;
                places.extend(general.sites.places(&self.cells, node.source).into_iter().next());
            }
        });
        found
            .into_iter()
            .map(|(what, (count, places))| Missing { what, count, places: places.into_iter().collect() })
            .collect()
    }

    /// Whether a method has a random op outside its dead branches.
    pub fn draws_random_numbers(&self, method: Method) -> Result<bool> {
        let is_random =
            |op: &_| matches!(op, unjit_graph::Op::Primitive(op) if op.signature().effect == Effect::Random);
        let mut draws = false;
        if mutation::functions_with(self.program(), is_random)[method.function.index()] {
            let general = self.prepare(|cx| self.plans.kept_general(cx, &self.cells, method))?;
            general.graph.body.walk(&mut |node| draws |= node.op.effect() == Effect::Random);
        }
        Ok(draws)
    }

    pub fn is_stateful(&self) -> bool {
        self.is_stateful
    }

    /// The dotted names of the attributes that calls may change.
    pub fn state_names(&self) -> Vec<String> {
        let mut names = Vec::new();
        for (path, module) in self.program().modules() {
            let Cell::Object { class, fields } = &self.program().heap.cells[module.index()] else { continue };
            for (index, (field, value)) in self.program().classes[class.index()].fields.iter().zip(fields).enumerate() {
                let mut changes = self.cells.is_rebound(Field { class: *class, index });
                value.for_each_cell(&mut |cell| {
                    let is_module = self.program().object(cell).is_some_and(|(class, _)| class.is_module);
                    changes |= self.cells.slot(cell).is_some() && !is_module;
                });
                names.extend(
                    changes
                        .then(|| if path.is_empty() { field.name.clone() } else { format!("{path}.{}", field.name) }),
                );
            }
        }
        names
    }

    /// The state that the model was saved with.
    pub fn new_state(&self) -> Result<State> {
        Ok(State::new(self.cells.clone(), self.cells.initial_state()?))
    }

    pub fn save_state(&self, state: &State) -> Result<Saved> {
        state.save()
    }

    /// What stands in a saved state for one of the program's cells, if that is state.
    pub fn cell_in(&self, saved: &Saved, cell: CellId) -> Option<CellId> {
        // The first item is the place in the random stream.
        if let Literal::Cell(cell) = saved.items.get(1 + self.cells.slot(cell)?)? { Some(*cell) } else { None }
    }

    pub fn load_state(&self, saved: &Saved) -> Result<State> {
        State::load(self.cells.clone(), saved)
    }

    /// A copy of a literal's value, such as a parameter's default.
    pub fn literal(&self, state: &State, literal: &Literal) -> Result<Value> {
        self.read(state, |values| Ok(self.cells.value(values, literal)))
    }

    /// A copy of an attribute's current value, by its dotted name.
    pub fn attribute(&self, state: &State, name: &str) -> Result<Value> {
        let attribute = self.find_attribute(name)?;
        self.read(state, |values| attribute.value(&self.cells, values))
    }

    fn read(&self, state: &State, read: impl FnOnce(&[Value]) -> Result<Value>) -> Result<Value> {
        let values = state.lock()?;
        let mut value = read(&values)?;
        self.prepare(|cx| detach::detach(cx, &mut value, false))?;
        Ok(value)
    }

    /// Runs a method on all its arguments but `self`. A call that fails keeps the writes that it made.
    ///
    /// The method's writes reach lent memory alone. It gets a copy of anything else that the caller can still reach.
    pub fn call(
        &self,
        state: &State,
        method: Method,
        arguments: Vec<Value>,
        limits: Limits,
        profile: Option<&mut Profile>,
    ) -> Result<Value> {
        self.call_then(state, method, arguments, limits, profile, |result| result)
    }

    /// As [`call`](Self::call), and `finish` runs before another call can use the state. Loans must end there.
    pub fn call_then<R>(
        &self,
        state: &State,
        method: Method,
        mut arguments: Vec<Value>,
        limits: Limits,
        profile: Option<&mut Profile>,
        finish: impl FnOnce(Result<Value>) -> R,
    ) -> R {
        let values = match self.is_stateful.then(|| state.lock()).transpose() {
            Ok(values) => values,
            Err(error) => return finish(Err(error)),
        };
        let _pool = OwnPool::take();
        let run = || {
            ensure!(Arc::ptr_eq(&state.cells, &self.cells), "the state belongs to another model");
            self.prepare(|cx| arguments.iter_mut().try_for_each(|argument| detach::take_over(cx, argument)))?;
            self.run(
                state,
                values.as_ref().map_or(&[], |values| values),
                method,
                arguments,
                limits,
                Observer::Profile(profile),
            )
        };
        finish(run())
    }

    /// `values` are those of `state`, whose lock is held.
    fn run(
        &self,
        state: &State,
        values: &[Value],
        method: Method,
        arguments: Vec<Value>,
        limits: Limits,
        observer: Observer,
    ) -> Result<Value> {
        let wanted = self.program().functions[method.function.index()].parameters.len() - 1;
        ensure!(arguments.len() == wanted, "the method takes {wanted} arguments, not {}", arguments.len());
        let (plans, profile, pullback) = match observer {
            Observer::Profile(profile) => (&self.plans, profile, None),
            Observer::Tape(pullback) => (&self.tracked_plans, None, Some(pullback)),
        };
        let plan = self.prepare(|cx| plans.plan(cx, self.backend(), &self.cells, method, &arguments))?;
        self.with_context(&state.seeds, limits, |cx| {
            let result = cx.within_limits(|| {
                let mut result = plan.run(cx, &self.cells, values, arguments, profile)?;
                pullback.map_or(Ok(()), |pullback| pullback.end_at(&result))?;
                detach::detach(cx, &mut result, plan.changes_layout).map(|()| result)
            });
            let ended = if plan.is_taped { crate::grad::end_tracking(cx, values) } else { Ok(()) };
            if result.is_err() {
                cx.open_blocks.take().into_iter().rev().for_each(|manager| self.unwind(state, values, manager, limits));
            }
            result.and_then(|result| ended.map(|()| result))
        })
    }

    /// Runs the `__exit__` of a `with` block that failed. The first error is the one that counts.
    #[cold]
    fn unwind(&self, state: &State, values: &[Value], manager: Value, limits: Limits) {
        let Value::Object(object) = &manager else { return };
        let class = self.program().classes.get(object.class.index());
        let Some(&function) = class.and_then(|class| class.methods.get(Class::UNWIND)) else { return };
        let limits = Limits { deadline: Some(Instant::now() + TIME_TO_UNWIND), interrupted: None, ..limits };
        _ = self.run(
            state,
            values,
            Method { object: self.program().root, function },
            vec![manager],
            limits,
            Observer::Profile(None),
        );
    }

    /// What a call with these arguments runs, as text.
    pub fn listing(&self, method: Method, arguments: &[Value], stage: Stage) -> Result<String> {
        self.prepare(|cx| self.plans.listing(cx, self.backend(), &self.cells, method, arguments, stage))
    }
}

/// Runs `work` on the host with one thread, outside any model.
pub fn with_host<R>(work: impl FnOnce(&Context) -> R) -> R {
    with_device(None, work)
}

/// As [`with_host`], on a GPU if one is given.
pub fn with_device<R>(device: Option<&'static Device>, work: impl FnOnce(&Context) -> R) -> R {
    let run =
        |backend: &dyn Backend| work(&Context::new(backend, Threads::ONE, &Seeds::at(0, true), Limits::default()));
    match device {
        Some(device) => run(&Cuda::new(device, Threads::ONE)),
        None => run(&Cpu { threads: Threads::ONE }),
    }
}
