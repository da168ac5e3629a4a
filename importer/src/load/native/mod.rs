//! The loader that needs no libtorch. It parses the archive's pickles and compiles its code, and runs neither.

mod annotations;
mod classes;
mod compile;
mod library;
mod literals;
mod packed;
mod syntax;
mod tensors;
mod types;
mod upgraders;
mod values;

use indexmap::IndexMap;
use unjit_graph::{Cell, Literal};

use super::archive::Archive;
use super::error::{LoadError, Result, damaged};
use super::limits::Budget;
use crate::module::TorchModule;
use crate::schema::Schema;

/// The newest archive version whose meaning is known.
const NEWEST_VERSION: u32 = 10;

/// One file of code.
#[derive(Clone, Copy)]
struct Code<'a> {
    name: &'a str,
    text: &'a str,
}

impl Code<'_> {
    fn error(self, offset: syntax::Offset, message: impl Into<String>) -> LoadError {
        let line = 1 + self.text.bytes().take(offset as usize).filter(|byte| *byte == b'\n').count();
        LoadError::Code { file: self.name.escape_debug().to_string(), line, message: message.into() }
    }
}

pub fn load(archive: &Archive, custom_schemas: &[Schema], budget: &Budget) -> Result<TorchModule> {
    let version = archive.version()?;
    if version > NEWEST_VERSION {
        return Err(LoadError::Unsupported(format!("code of TorchScript version {version}")));
    }
    archive.records.check_byte_order()?;
    let mut files = Vec::new();
    for (name, bytes) in archive.records.iter() {
        let Some(path) = name.strip_prefix("code/").and_then(|name| name.strip_suffix(".py")) else { continue };
        let text = std::str::from_utf8(bytes).map_err(|error| damaged(format!("{name:?} is not text: {error}")))?;
        files.push((path.replace('/', "."), Code { name, text }, syntax::parse(Code { name, text }, budget)?));
    }
    files.push((upgraders::NAMESPACE.into(), upgraders::CODE, syntax::parse(upgraders::CODE, budget)?));

    let mut library = library::Library::new(archive, version, custom_schemas, budget);
    files.iter().try_for_each(|(namespace, code, statements)| library.declare(namespace, *code, statements))?;
    let root = match library.value(values::Tree::Data, archive.data.root, 0)? {
        Literal::Cell(cell) if matches!(library.heap.cells[cell.index()], Cell::Object { .. }) => cell,
        _ => return Err(damaged("it holds no module")),
    };
    library.compile_reachable()?;
    let classes = library.classes.into_values().filter_map(|entry| entry.map(|entry| entry.class.clone())).collect();
    let (functions, heap, restores) = (library.functions, library.heap, library.restores);
    Ok(TorchModule { classes, functions, heap, root, restores, extra_files: IndexMap::new() })
}
