//! A file opened by libtorch, in the `unjit-loader` process.

mod process;
mod request;
mod step;

use std::ffi::OsString;
use std::io::Write;

use process::Process;
use serde::Deserialize;
pub use step::Step;
use unjit_graph::{Heap, Literal};

use super::archive::{Archive, read_if_pipe};
use super::error::{LoadError, Result};
use super::limits::DEADLINE;
use super::sources::Sources;
use super::{File, LoadOptions};
use crate::module::TorchModule;
use crate::schema::catalog;

/// Literals, with the heap that holds their tensors and containers.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct Values {
    pub heap: Heap,
    pub items: Vec<Literal>,
}

/// What the loader sends: `Started` and `Opened` at first, and then one answer to each request. A traced call sends
/// `Operator`, `Arguments` and `Results` for each step before its answer. `Failed` may stand for any of them.
#[derive(Deserialize)]
enum Reply {
    Started,
    Opened,
    Module(Box<TorchModule>),
    Operator(step::Operator),
    Arguments(Values),
    Results(Values),
    Returned(Values),
    Failed(String),
}

fn out_of_turn() -> LoadError {
    LoadError::Libtorch("unjit-loader answered out of turn; it may be from another release".into())
}

/// One instance of a model under libtorch, in eval mode. Its state lasts between calls.
pub struct Session {
    process: Process,
    /// For the source lines of steps.
    archive: Option<Archive>,
}

impl Session {
    pub fn open(file: File<'_>, options: &LoadOptions) -> Result<Session> {
        let piped = read_if_pipe(file)?;
        let file = piped.as_deref().map_or(file, File::Bytes);
        let archive = Archive::read(file)?;
        let code = || {
            archive
                .records
                .iter()
                .filter(|(name, _)| name.ends_with(".py"))
                .map(|(_, text)| String::from_utf8_lossy(text))
        };
        let is_called = |package: &&str| code().any(|text| text.contains(&format!("ops.{package}.")));
        let packages: Vec<_> = ["torchvision", "torchaudio"].into_iter().filter(is_called).collect();
        Ok(Session { archive: Some(archive), ..Session::start(file, options, &packages)? })
    }

    /// Opens a file that has passed [`Archive::read`]. Of outside operators, only those of `packages` can be run.
    pub(super) fn start(file: File<'_>, options: &LoadOptions, packages: &[&str]) -> Result<Session> {
        let program = process::find_program(options)?;
        let mut copy = None;
        let path = match file {
            // tch takes only UTF-8 paths, and a link such as /dev/stdin means another file to another process.
            File::Path(path) => path.canonicalize().ok().filter(|path| path.to_str().is_some()),
            File::Bytes(_) => None,
        };
        let path = match path {
            Some(path) => path,
            None => {
                let copy = copy.insert(tempfile::NamedTempFile::new()?);
                match file {
                    File::Path(path) => _ = std::io::copy(&mut std::fs::File::open(path)?, copy)?,
                    File::Bytes(bytes) => copy.write_all(bytes)?,
                }
                copy.path().to_owned()
            }
        };
        let outside = catalog::names().filter(|name| name.starts_with("torch")).flat_map(catalog::overloads);
        let schemas = options.custom_schemas.iter().chain(outside.map(|schema| &schema.text));
        let arguments: Vec<OsString> = std::iter::once(path.into())
            .chain(packages.iter().map(|name| format!("+{name}").into()))
            .chain(schemas.map(OsString::from))
            .collect();

        let mut process = Process::start(program, &arguments, options)?;
        let Reply::Opened = process.receive(Some(DEADLINE))? else { return Err(out_of_turn()) };
        Ok(Session { process, archive: None })
    }

    pub(super) fn describe(&mut self) -> Result<TorchModule> {
        self.process.send(b"D")?;
        let Reply::Module(module) = self.process.receive(Some(DEADLINE))? else { return Err(out_of_turn()) };
        Ok(*module)
    }

    /// Calls a method by its dotted name, and returns one item. `__call__` is `forward` with the module's hooks.
    pub fn call(&mut self, method: &str, arguments: &Values) -> Result<Values> {
        self.process.send(&request::call(method, arguments, false)?)?;
        let Reply::Returned(result) = self.process.receive(None)? else { return Err(out_of_turn()) };
        Ok(result)
    }

    /// Calls a method, and shows `visit` each operator that makes a tensor, until `visit` returns false.
    pub fn trace(&mut self, method: &str, arguments: &Values, visit: &mut dyn FnMut(Step) -> bool) -> Result<Values> {
        self.process.send(&request::call(method, arguments, true)?)?;
        let (mut sources, mut is_wanted) = (self.archive.as_ref().map(Sources::new), true);
        loop {
            let mut operator = match self.process.receive(None)? {
                Reply::Returned(result) => return Ok(result),
                Reply::Operator(operator) => operator,
                _ => return Err(out_of_turn()),
            };
            let Reply::Arguments(arguments) = self.process.receive(None)? else { return Err(out_of_turn()) };
            let Reply::Results(results) = self.process.receive(None)? else { return Err(out_of_turn()) };
            if let Some(sources) = &mut sources {
                operator.location = sources.locate(operator.location);
            }
            is_wanted = is_wanted && visit(Step::new(operator, arguments, results));
        }
    }
}
