//! A loaded model.

use std::fmt;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use unjit_graph::{CellId, Class, Field, Literal, Program};
use unjit_runtime as runtime;
use unjit_runtime::{Device, Threads};

use crate::error::file_error;
use crate::results::{hand_over, short};
use crate::{Instance, Loader, Options, Result, Value, inputs};

/// A model's code, weights and initial state. It never changes, and a clone is cheap. Calls go to an [`Instance`].
///
/// Submodules, methods and attributes go by dotted names, such as `encoder.forward`. The top module's name is empty.
#[derive(Clone)]
pub struct Model {
    pub(crate) core: Arc<runtime::Model>,
    pub(crate) threads: Threads,
    pub(crate) device: Option<&'static Device>,
    pub(crate) loader: Option<Loader>,
    pub(crate) warnings: Vec<String>,
    /// The program's field of this name, which can change here without a new `core`.
    pub(crate) saved_in_training: Vec<String>,
}

/// What a method takes and returns. It prints as Python would write it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Signature {
    /// Without `self`.
    pub parameters: Vec<Parameter>,
    /// The result's TorchScript type.
    pub result: String,
}

/// One parameter of a method.
#[derive(Debug)]
#[non_exhaustive]
pub struct Parameter {
    /// The input list's name for it, or else the model's.
    pub name: String,
    /// Its TorchScript type, such as `Optional[Tensor]`.
    pub annotation: String,
    /// What the input list demands of it, such as `float32[batch, 3]`.
    pub shape: Option<String>,
    /// What it is when a call leaves it out.
    pub default: Option<Value<'static>>,
}

impl Model {
    /// Loads a `.pt`, a `.pt2` or a `.unjit` file. [`Options`] has more choices.
    pub fn load(path: impl AsRef<Path>) -> Result<Model> {
        Options::new().load(path)
    }

    /// Loads the contents of a `.pt`, a `.pt2` or a `.unjit` file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Model> {
        Options::new().load_bytes(bytes)
    }

    /// Writes a `.unjit` file. A failure leaves what was at the path.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        crate::tools::write_file(path.as_ref(), |out| self.write_to(out))
    }

    /// Writes the contents of a `.unjit` file.
    pub fn write(&self, mut out: impl Write) -> Result<()> {
        self.write_to(&mut out).map_err(file_error)
    }

    fn write_to(&self, out: &mut dyn Write) -> std::io::Result<()> {
        let saved_in_training = self.saved_in_training.clone();
        unjit_graph::file::write(&Program { saved_in_training, ..self.program().clone() }, out)
    }

    /// A new stream, in the model's initial state.
    pub fn instance(&self) -> Result<Instance> {
        Instance::new(self.clone())
    }

    /// What deserved notice during the load, such as a method other than `forward` that cannot run.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The most threads that a call uses.
    pub fn threads(&self) -> usize {
        self.threads.count()
    }

    /// Where the model runs: `cpu` or `cuda:N`.
    pub fn device(&self) -> String {
        crate::device::name(self.device)
    }

    /// The archive's extra files, by name.
    pub fn extra_files(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.program().extra_files.iter().map(|(name, bytes)| (name.as_str(), &bytes[..]))
    }

    /// The dotted names of the attributes that calls can change.
    pub fn state_names(&self) -> Vec<String> {
        self.core.state_names()
    }

    /// The name of a module's class, if there is such a module.
    pub fn class_name(&self, module: &str) -> Option<String> {
        self.module(module).map(|(class, _)| short(&class.name))
    }

    /// The names of a module's methods.
    pub fn methods(&self, module: &str) -> Vec<String> {
        let names = self.module(module).into_iter().flat_map(|(class, _)| class.methods.keys());
        names
            .filter(|name| !matches!(name.as_str(), "__call__" | "__setstate__" | "__init__" | Class::UNWIND))
            .cloned()
            .collect()
    }

    /// The names of a module's direct submodules.
    pub fn children(&self, module: &str) -> Vec<String> {
        self.fields(module, |_, value| self.as_module(value).is_some())
    }

    /// The names of a module's attributes, apart from its submodules.
    pub fn attributes(&self, module: &str) -> Vec<String> {
        self.fields(module, |_, value| self.as_module(value).is_none())
    }

    /// The dotted names of a module's parameters and buffers, and of its submodules', in the order of `state_dict`.
    pub fn weights(&self, module: &str) -> Vec<String> {
        let mut names = self.fields(module, |field, value| field.is_weight && *value != Literal::None);
        for child in self.children(module) {
            let path = if module.is_empty() { child.clone() } else { format!("{module}.{child}") };
            names.extend(self.weights(&path).iter().map(|name| format!("{child}.{name}")));
        }
        names
    }

    /// What a method takes and returns.
    pub fn signature(&self, name: &str) -> Result<Signature> {
        let (method, state) = (self.resolve(name)?, self.core.new_state()?);
        let (parameters, listed) = self.parameters(method);
        let describe = |(index, parameter): (usize, &unjit_graph::Parameter)| {
            let input = listed.get(index);
            let default = |literal| hand_over(self.program(), &self.core.literal(&state, literal)?, &parameter.ty);
            Ok(Parameter {
                name: input.map_or(&parameter.name, |input| &input.name).clone(),
                annotation: parameter.ty.to_string(),
                shape: input.filter(|i| i.shape != unjit_graph::Shape::Open).map(|i| inputs::describe(&i.shape)),
                default: parameter.default.as_ref().map(default).transpose()?,
            })
        };
        let result = self.program().functions[method.function.index()].result.to_string();
        Ok(Signature { parameters: parameters.iter().enumerate().map(describe).collect::<Result<_>>()?, result })
    }

    pub(crate) fn program(&self) -> &Program {
        self.core.program()
    }

    /// A model with this one's options and another program.
    pub(crate) fn with_program(&self, program: Program) -> Result<Model> {
        Ok(Model { core: Arc::new(runtime::Model::new(Arc::new(program), self.core.options())?), ..self.clone() })
    }

    /// `__call__` is `forward` with the module's hooks, if it has any.
    pub(crate) fn resolve(&self, name: &str) -> Result<runtime::Method> {
        let has_hooks = |module: &str| {
            let module = self.module(module.strip_suffix('.').unwrap_or(module));
            module.is_some_and(|(class, _)| class.methods.contains_key("__call__"))
        };
        Ok(match name.strip_suffix("__call__") {
            Some("") if !has_hooks("") => self.core.method("forward"),
            Some(module) if !has_hooks(module) => self.core.method(&format!("{module}forward")),
            _ => self.core.method(name),
        }?)
    }

    /// A method's parameters after `self`, and the entries of the input list that bind them.
    pub(crate) fn parameters(&self, method: runtime::Method) -> (&[unjit_graph::Parameter], &[unjit_graph::Input]) {
        let program = self.program();
        let is_forward = |(class, _): (&Class, _)| {
            ["forward", "__call__"].into_iter().any(|name| class.methods.get(name) == Some(&method.function))
        };
        let is_bound = |_: &&[_]| method.object == program.root && program.object(program.root).is_some_and(is_forward);
        let parameters = program.functions[method.function.index()].parameters.get(1..).unwrap_or_default();
        (parameters, program.inputs.as_deref().filter(is_bound).unwrap_or_default())
    }

    fn as_module(&self, value: &Literal) -> Option<CellId> {
        let Literal::Cell(cell) = *value else { return None };
        self.program().object(cell).filter(|(class, _)| class.is_module).map(|_| cell)
    }

    pub(crate) fn module_cell(&self, path: &str) -> Option<CellId> {
        path.split_terminator('.').try_fold(self.program().root, |module, name| {
            let (class, values) = self.program().object(module)?;
            self.as_module(class.fields.iter().zip(values).find(|(field, _)| field.name == name)?.1)
        })
    }

    pub(crate) fn module(&self, path: &str) -> Option<(&Class, &[Literal])> {
        self.program().object(self.module_cell(path)?)
    }

    /// A module's attribute, by its dotted name.
    pub(crate) fn field(&self, name: &str) -> Result<&Field> {
        let (module, last) = name.rsplit_once('.').unwrap_or(("", name));
        let field = self.module(module).and_then(|(class, _)| class.fields.iter().find(|field| field.name == last));
        field.ok_or_else(|| invalid!("the model has no attribute {name:?}"))
    }

    pub(crate) fn fields(&self, module: &str, wanted: impl Fn(&Field, &Literal) -> bool) -> Vec<String> {
        let fields = self.module(module).into_iter().flat_map(|(class, values)| class.fields.iter().zip(values));
        fields.filter(|(field, value)| wanted(field, value)).map(|(field, _)| field.name.clone()).collect()
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model").field("class", &self.class_name("")).field("methods", &self.methods("")).finish()
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parameter = |Parameter { name, annotation, shape, default }: &Parameter| {
            let default = default.as_ref().map(|value| match value {
                Value::None => " = None".to_owned(),
                Value::Bool(value) => format!(" = {}", if *value { "True" } else { "False" }),
                Value::Int(value) => format!(" = {value}"),
                Value::Float(value) => format!(" = {value:?}"),
                Value::Str(text) => format!(" = {text:?}"),
                _ => " = ...".to_owned(),
            });
            format!("{name}: {}{}", shape.as_ref().unwrap_or(annotation), default.unwrap_or_default())
        };
        write!(f, "({}) -> {}", self.parameters.iter().map(parameter).collect::<Vec<_>>().join(", "), self.result)
    }
}
