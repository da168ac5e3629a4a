//! Changes to a loaded model: its attributes, its weights and its mode.

use std::sync::Arc;

use unjit_graph::{Field, Op, Program, Type};
use unjit_runtime::{self as runtime, Change};

use crate::arguments::Lender;
use crate::{Instance, Model, Result, Tensor, Value};

/// A change leaves other instances, and the [`Model`] that this one came from, as they are. One that fails changes nothing.
///
/// An attribute among [`Model::state_names`] changes in the state, so [`reset`](Self::reset) undoes that. For any other,
/// the instance gets a [`model`](Self::model) of its own. That shares the old one's weights, packed as they are, and
/// compiles each method again at its next call.
impl Instance {
    /// Sets the attribute with this dotted name to a copy of `value`, which must be of its type.
    pub fn set_attribute<'a>(&mut self, name: &str, value: impl Into<Value<'a>>) -> Result<()> {
        self.change(&[(name.to_owned(), value.into())], &[])
    }

    /// Copies elements into parameters and buffers, by their dotted names. Each keeps its dtype and its sizes, and those
    /// that are not named stay as they are.
    pub fn load_weights<'a>(
        &mut self,
        weights: impl IntoIterator<Item = (impl Into<String>, Tensor<'a>)>,
    ) -> Result<()> {
        let weights: Vec<_> = weights.into_iter().map(|(name, tensor)| (name.into(), Value::Tensor(tensor))).collect();
        for (name, _) in &weights {
            ensure!(self.model().field(name)?.is_weight, "`{name}` is neither a parameter nor a buffer");
        }
        self.change(&[], &weights)
    }

    /// Switches to training mode, in which dropout drops and batch norms use and record each batch's statistics, or back
    /// to eval mode.
    pub fn train(&mut self, mode: bool) -> Result<()> {
        self.change(&mode_flags(self.model(), "", mode), &[])
    }

    /// A model whose initial state is this instance's current one. Saving that keeps the model as it now is.
    pub fn snapshot(&self) -> Result<Model> {
        let model = self.model();
        Ok(Model { saved_in_training: Vec::new(), ..model.with_program(model.core.snapshot(&self.state)?)? })
    }

    fn change(&mut self, assignments: &[(String, Value)], writes: &[(String, Value)]) -> Result<()> {
        if let Some(changed) = change(self, assignments, writes)? {
            *self = changed;
        }
        Ok(())
    }
}

/// Writes to tensors in place, and then sets attributes. Returns the instance to go on with, if the model has changed.
pub fn change(
    instance: &Instance,
    assignments: &[(String, Value)],
    writes: &[(String, Value)],
) -> Result<Option<Instance>> {
    let (model, mut changes) = (instance.model(), Vec::new());
    let mut lender = Lender::new(model.program(), false);
    for (name, elements) in writes {
        let lent = lender.lend(elements, &Type::Tensor).map_err(|error| error.within(format_args!("`{name}`")))?;
        changes.push((name.as_str(), Change::Write(lent.get()?)));
    }
    for (name, value) in assignments {
        let copy = copy_for(model, name, value).map_err(|error| error.within(format_args!("cannot set `{name}`")))?;
        changes.push((name.as_str(), Change::Assign(copy)));
    }
    let mut changed = model.core.change(&instance.state, changes)?.map(|successor| instance.succeeded_by(successor));
    let sets_mode = assignments.iter().any(|(name, _)| name.rsplit('.').next() == Some("training"));
    if sets_mode && !model.saved_in_training.is_empty() {
        let mut own = changed.map_or_else(|| instance.try_clone(), Ok)?;
        own.model.saved_in_training.clear();
        changed = Some(own);
    }
    Ok(changed)
}

/// The assignments that put a module and its submodules in training mode or in eval mode.
pub fn mode_flags(model: &Model, module: &str, mode: bool) -> Vec<(String, Value<'static>)> {
    let dotted = |name: &str| if module.is_empty() { name.to_owned() } else { format!("{module}.{name}") };
    let own = model.field(&dotted("training")).is_ok().then(|| (dotted("training"), mode.into()));
    let children = model.children(module);
    own.into_iter().chain(children.iter().flat_map(|child| mode_flags(model, &dotted(child), mode))).collect()
}

/// The value in the form that an attribute holds. It has memory of its own, since its loans have ended.
fn copy_for(model: &Model, name: &str, value: &Value) -> Result<runtime::Value> {
    let (program, field) = (model.program(), model.field(name)?);
    ensure!(model.module(name).is_none(), "it is a submodule; set its attributes or load its weights");
    ensure!(!field.is_final, "it is a constant, whose value is built into the model's code");
    // That release did not record which attributes are constants. The code reads none of them.
    ensure!(
        program.marks_enums || field.is_weight || field.name == "training" || is_read(program, field),
        "unjit 0.1.0 converted this model, and the attribute may be a constant; convert the model again"
    );
    Lender::new(program, false).lend(value, &field.ty)
}

fn is_read(program: &Program, wanted: &Field) -> bool {
    let mut is_read = false;
    for function in &program.functions {
        function.graph.body.walk(&mut |node| {
            if let Op::GetField { class, field } = node.op {
                is_read |= std::ptr::eq(&program.classes[class.index()].fields[field], wanted);
            }
        });
    }
    is_read
}

impl Instance {
    pub(crate) fn succeeded_by(&self, (core, state): (runtime::Model, runtime::State)) -> Instance {
        let threads = core.options().threads;
        Instance { model: Model { core: Arc::new(core), threads, ..self.model.clone() }, state }
    }
}
