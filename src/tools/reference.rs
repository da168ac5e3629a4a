//! A model under libtorch, for `unjit check` to compare with.

use std::path::Path;

use unjit_graph::{Source, Type};
use unjit_importer::libtorch::{Session, Step, Values};
use unjit_importer::{File, LoadError};
use unjit_runtime::Saved;

use crate::arguments::Lender;
use crate::custom::Rows;
use crate::import::{from_module, load_error};
use crate::results::hand_over;
use crate::{Call, Error, ErrorKind, Instance, Model, Options, Result, Value};

/// One instance of a `.pt` file in the loader's process. unjit's model of the same file types its calls.
pub struct Reference {
    session: Session,
    instance: Instance,
}

/// The first operator whose result differs from libtorch's, when both are given the same arguments.
pub struct Culprit {
    pub operator: String,
    pub place: Option<String>,
    pub difference: String,
}

impl Reference {
    pub fn open(options: &Options, path: &Path, model: &Model) -> Result<Reference> {
        let session = Session::open(File::Path(path), &options.loading).map_err(load_error);
        let session = session.map_err(|error| error.within(format_args!("cannot run {} in libtorch", path.display())));
        Ok(Reference { session: session?, instance: model.instance()? })
    }

    /// An exception in libtorch has the kind `Raised`.
    pub fn call(&mut self, call: &Call) -> Result<Value<'static>> {
        let arguments = self.arguments(call)?;
        let result = self.session.call(call.method, &arguments).map_err(raised)?;
        let model = self.instance.model();
        value_of(model, result, &model.program().functions[model.resolve(call.method)?.function.index()].result)
    }

    /// Makes the call, and repeats each of its operators in unjit. `compare(ours, theirs)` says how two results differ.
    pub fn find_culprit(
        &mut self,
        call: &Call,
        compare: &dyn Fn(&Value, &Value) -> Option<String>,
    ) -> Result<Option<Culprit>> {
        let (arguments, mut culprit) = (self.arguments(call)?, None);
        let mut visit = |Step { operator, location, module, result }| {
            // What an `empty` tensor holds is arbitrary.
            if operator.split('(').next().is_some_and(|name| name.contains("empty")) {
                return true;
            }
            let difference = || {
                let model = from_module(module, &Rows::default(), &Options::new())?;
                let ours = model.instance()?.call("forward", [])?;
                Ok(compare(&ours, &value_of(&model, result, &Type::Any)?))
            };
            let difference = difference().unwrap_or_else(|error: Error| Some(error.to_string()));
            let source = Source { operator, file: location.file, line: location.line, code: location.code };
            culprit =
                difference.map(|difference| Culprit { place: source.place(), operator: source.operator, difference });
            culprit.is_none()
        };
        let outcome = self.session.trace(call.method, &arguments, &mut visit);
        if culprit.is_none() {
            outcome.map_err(raised)?;
        }
        Ok(culprit)
    }

    fn arguments(&self, call: &Call) -> Result<Values> {
        let model = self.instance.model();
        let mut lender = Lender::new(model.program(), false);
        let arguments = call.bind(model, &self.instance.state, model.resolve(call.method)?, &mut lender)?;
        let Saved { heap, items } = Saved::of(&arguments)?;
        Ok(Values { heap, items })
    }
}

fn raised(error: LoadError) -> Error {
    if matches!(error, LoadError::Libtorch(_)) { Error::new(ErrorKind::Raised, error) } else { load_error(error) }
}

fn value_of(model: &Model, Values { heap, items }: Values, ty: &Type) -> Result<Value<'static>> {
    let values = Saved { heap, items }.values()?;
    hand_over(model.program(), values.first().ok_or_else(|| invalid!("libtorch returned nothing"))?, ty)
}
