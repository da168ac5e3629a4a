//! Records a primitive by its [`Rule`](super::rules::Rule): keeps what its formulas read, and later hands that to them.

use smallvec::SmallVec;
use unjit_graph::{DType, Primitive};

use super::backward::Pull;
use super::kept::{Kept, Watched};
use super::node::{Backward, Edge, Edges, Form, Kind, Refusal};
use super::tape::{Tape, attach_all, refuse, trackable};
use super::var::{Scope, Var};
use super::writes::edge_of;
use crate::{Dims, ErrorKind, FromValue, Result, Tensor, Value};

/// The gradient of one parameter of a primitive. For a list of tensors, that of each item.
pub(super) struct Formula {
    pub parameter: &'static str,
    /// The parameters whose elements it reads, and [`RESULT`] if it reads those.
    pub reads: &'static [&'static str],
    /// Its value is summed or broadcast to the parameter's sizes, and converted to its dtype.
    pub gradient: for<'t> fn(&Step<'_, '_, 't>) -> Result<Var<'t>>,
}

pub(super) const RESULT: &str = "result";

/// The primitive's result, computed from its arguments by other ops.
pub(super) type Composed = for<'t> fn(&[Var<'t>]) -> Result<Var<'t>>;

enum Argument {
    Plain(Value),
    Tensor {
        form: Form,
        /// None if no formula that will run reads it.
        kept: Option<Kept>,
        /// Its place among the node's inputs, if it is tracked.
        input: Option<usize>,
    },
    List(Vec<Argument>),
}

struct Recorded {
    op: Primitive,
    formulas: &'static [Formula],
    arguments: Vec<Argument>,
    results: SmallVec<[Kept; 1]>,
    watched: SmallVec<[Watched; 1]>,
}

/// What a formula works with.
pub(super) struct Step<'s, 'p, 't> {
    recorded: &'s Recorded,
    pull: &'s Pull<'p, 't>,
    pub scope: &'t Scope<'t>,
    /// Of the tensor whose gradient is wanted.
    pub sizes: &'s [usize],
    pub dtype: DType,
    /// Its place, if the parameter is a list.
    pub item: usize,
}

impl Argument {
    fn new(value: &Value, is_read: bool, inputs: &mut Edges) -> Result<Argument> {
        Ok(match value {
            Value::Tensor(x) => {
                let input = edge_of(x).map(|edge| {
                    inputs.push(edge);
                    inputs.len() - 1
                });
                Argument::Tensor { form: Form::of(x), kept: is_read.then(|| Kept::new(x)).transpose()?, input }
            }
            // The model may go on to change a list.
            Value::List(list) if !list.is_frozen() || list.read().iter().any(|item| item.as_tensor().is_some()) => {
                Argument::List(
                    list.read().iter().map(|item| Argument::new(item, is_read, inputs)).collect::<Result<_>>()?,
                )
            }
            plain => Argument::Plain(plain.clone()),
        })
    }

    fn items(&self) -> &[Argument] {
        if let Argument::List(items) = self { items } else { std::slice::from_ref(self) }
    }

    fn is_kept(&self) -> bool {
        self.items().iter().any(|item| matches!(item, Argument::Tensor { kept: Some(_), .. }))
    }
}

impl<'t> Step<'_, '_, 't> {
    pub fn op(&self) -> Primitive {
        self.recorded.op
    }

    /// That of the first result.
    pub fn gradient(&self) -> Var<'t> {
        self.pull.gradient()
    }

    /// That of one of the results that are floats, or None if nothing depends on it.
    pub fn gradient_of(&self, output: usize) -> Option<Var<'t>> {
        self.pull.gradients.get(output).copied().flatten()
    }

    pub fn result(&self) -> Var<'t> {
        self.result_at(0)
    }

    /// One of the tensors of the result. Those that are floats come first in every op that has a formula.
    pub fn result_at(&self, position: usize) -> Var<'t> {
        let is_tracked = self.pull.tape.is_enabled() && position < self.pull.node.outputs.len();
        let kept =
            self.recorded.results.get(position).ok_or_else(|| invalid!("a rule reads a result that it did not keep"));
        self.scope.var_or_error(kept.and_then(|kept| kept.get(is_tracked.then(|| self.pull.output(position)).as_ref())))
    }

    fn argument(&self, name: &str) -> Result<&Argument> {
        let position = self.recorded.op.signature().parameters.iter().position(|own| *own == name);
        position
            .map(|position| &self.recorded.arguments[position])
            .ok_or_else(|| invalid!("a rule reads a missing `{name}`"))
    }

    fn value(&self, argument: &Argument) -> Result<Value> {
        match argument {
            Argument::Plain(value) => Ok(value.clone()),
            Argument::Tensor { kept: Some(kept), input, .. } => kept
                .get(input.filter(|_| self.pull.tape.is_enabled()).map(|input| self.pull.input(input)))
                .map(Value::from),
            Argument::Tensor { kept: None, .. } => bail!("a rule reads a tensor that it did not keep"),
            Argument::List(items) => {
                items.iter().map(|item| self.value(item)).collect::<Result<Vec<_>>>().map(Value::from)
            }
        }
    }

    pub fn arg(&self, name: &str) -> Var<'t> {
        self.scope.var_or_error(self.argument(name).and_then(|argument| self.value(argument)))
    }

    /// Several arguments: `let [x, dim] = s.args("x dim")`.
    pub fn args<const N: usize>(&self, names: &str) -> [Var<'t>; N] {
        let mut names = names.split(' ');
        std::array::from_fn(|_| self.arg(names.next().unwrap_or_default()))
    }

    pub fn get<T: for<'v> FromValue<'v>>(&self, name: &str) -> Result<T> {
        self.value(self.argument(name)?)?.get()
    }

    /// The sizes of a tensor, or of each in a list. It need not be kept.
    pub fn sizes_in(&self, name: &str) -> Result<impl Iterator<Item = &Dims>> {
        let items = self.argument(name)?.items().iter();
        Ok(items.filter_map(|item| if let Argument::Tensor { form, .. } = item { Some(&form.sizes) } else { None }))
    }

    pub fn sizes_of(&self, name: &str) -> Result<&Dims> {
        self.sizes_in(name)?.next().ok_or_else(|| invalid!("`{name}` is no tensor"))
    }

    /// Zeros of the wanted gradient's sizes.
    pub fn zeros(&self) -> Var<'t> {
        self.scope.zeros(self.sizes, self.pull.node.outputs[0].dtype)
    }

    /// The op's own result for another first argument. Its other tensors must have been kept.
    pub fn rerun(&self, op: impl Into<Primitive>, first: Var<'t>) -> Var<'t> {
        use unjit_graph::ops::Emit;
        let rest = self.recorded.arguments[1..].iter().map(|argument| self.scope.var_or_error(self.value(argument)));
        first.emit(op.into(), &rest.collect::<Vec<_>>())
    }
}

impl Backward for Recorded {
    fn pull(&self, pull: &mut Pull) -> Result<()> {
        self.watched.iter().try_for_each(|watched| watched.check(pull.node))?;
        for (name, argument) in self.op.signature().parameters.iter().zip(&self.arguments) {
            for (item, tensor) in argument.items().iter().enumerate() {
                let Argument::Tensor { form: Form { sizes, dtype }, input: Some(input), .. } = tensor else { continue };
                if !pull.wants(*input) {
                    continue;
                }
                let Some(formula) = self.formulas.iter().find(|formula| formula.parameter == *name) else {
                    return Refusal(format!("the `{name}` of {}", self.op.signature().name)).pull(pull);
                };
                let is_empty = |sizes: &Dims| sizes.contains(&0);
                if is_empty(sizes) || pull.node.outputs.iter().all(|output| is_empty(&output.sizes)) {
                    pull.give_zeros(*input)?;
                    continue;
                }
                let step = Step { recorded: self, pull, scope: pull.scope, sizes, dtype: *dtype, item };
                let gradient = (formula.gradient)(&step)?;
                pull.give(*input, gradient)?;
            }
        }
        Ok(())
    }

    fn holds_tensors(&self) -> bool {
        !self.results.is_empty() || self.arguments.iter().any(Argument::is_kept)
    }
}

impl Tape<'_> {
    /// Keeps the arguments. Also says whether a formula will read the result.
    fn begin(&self, op: Primitive, formulas: &'static [Formula], values: &[&Value]) -> Result<(Recorded, Edges, bool)> {
        let names = op.signature().parameters;
        let will_run = |formula: &&Formula| {
            let position = names.iter().position(|name| *name == formula.parameter);
            position.is_some_and(|position| super::tape::any_tracked(&values[position..=position]))
        };
        let running: SmallVec<[&Formula; 4]> = formulas.iter().filter(will_run).collect();
        let is_read = |name: &str| running.iter().any(|formula| formula.reads.contains(&name));
        let (mut inputs, mut arguments, mut watched) =
            (Edges::new(), Vec::with_capacity(values.len()), SmallVec::new());
        for (name, value) in names.iter().zip(values) {
            arguments.push(Argument::new(value, is_read(name), &mut inputs)?);
            if is_read(name) && super::rules::pytorch_needs_arguments(op) {
                watched.extend(value.as_tensor().and_then(Watched::new));
            }
        }
        Ok((Recorded { op, formulas, arguments, results: SmallVec::new(), watched }, inputs, is_read(RESULT)))
    }

    pub(super) fn with_formulas(
        &self,
        op: Primitive,
        formulas: &'static [Formula],
        values: &[&Value],
    ) -> Result<Value> {
        let (mut recorded, inputs, reads_result) = self.begin(op, formulas, values)?;
        let result = self.untracked(&op.into(), values)?;
        if reads_result {
            let tensors =
                result.as_tensor().map_or_else(|| result.get::<Vec<Tensor>>(), |only| Ok(vec![only.clone()]))?;
            recorded.results = tensors.iter().map(Kept::new).collect::<Result<_>>()?;
        }
        let outputs = trackable(&result);
        if inputs.iter().any(|input| input.form().dtype.is_quantized()) {
            refuse(&outputs, values, || self.describe(&op.into()));
        } else if !outputs.is_empty() {
            attach_all(Kind::step(recorded), inputs, &outputs);
        }
        Ok(result)
    }

    /// The history that the first argument of an op that writes to it will have. Its formulas cannot read the result.
    pub(super) fn begin_in_place(&self, op: Primitive, values: &[&Value]) -> Result<Edge> {
        let formulas =
            if let super::rules::Rule::Formulas(formulas) = super::rules::of(op, values) { formulas } else { &[] };
        let (recorded, inputs, _) = self.begin(op, formulas, values)?;
        Ok(Edge::new(Kind::step(recorded), inputs, Form::of(values[0].get()?)))
    }

    /// The op gives the result and the errors, and the other ops give its history.
    pub(super) fn same_as(&self, op: Primitive, composed: Composed, values: &[&Value]) -> Result<Value> {
        let result = self.untracked(&op.into(), values)?;
        let (outputs, scope) = (trackable(&result), Scope::new(self));
        let arguments: SmallVec<[Var; 12]> = values.iter().map(|&value| scope.var(value)).collect();
        let copies = match composed(&arguments).and_then(Var::get::<Value>) {
            Ok(copies) => trackable(&copies),
            Err(error) if matches!(error.kind(), ErrorKind::Invalid | ErrorKind::Unsupported) => {
                refuse(&outputs, values, || format!("{} with these arguments ({error})", self.describe(&op.into())));
                return Ok(result);
            }
            Err(error) => return Err(error),
        };
        let fits = |(output, copy): (&Tensor, &Tensor)| output.sizes() == copy.sizes();
        if outputs.len() != copies.len() || !outputs.iter().zip(&copies).all(fits) {
            refuse(&outputs, values, || format!("{} with these sizes", self.describe(&op.into())));
            return Ok(result);
        }
        for (output, copy) in outputs.iter().zip(&copies) {
            if let Some(edge) = edge_of(copy) {
                Edge::new(Kind::step(super::window::Copied), [edge], Form::of(output)).attach(output);
            }
        }
        Ok(result)
    }
}
