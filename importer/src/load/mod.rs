//! Reads a file into a [`TorchModule`]. `docs/loaders.md` describes the two ways for TorchScript, with libtorch and
//! without it, and `docs/exported.md` the way for exported programs.

mod archive;
mod error;
mod export;
mod identify;
pub mod libtorch;
mod limits;
mod native;
mod pickle;
mod sources;
#[cfg(test)]
mod tests;
mod view;

use std::path::{Path, PathBuf};

use archive::{Archive, Records};
pub use error::LoadError;
use limits::Budget;

use crate::module::TorchModule;
use crate::schema::Schema;

#[derive(Clone, Copy, Debug)]
pub enum File<'a> {
    Path(&'a Path),
    Bytes(&'a [u8]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loader {
    /// libtorch, in a process of its own.
    Tch,
    /// Pure Rust.
    Native,
}

impl std::fmt::Display for Loader {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(if *self == Loader::Tch { "tch" } else { "native" })
    }
}

impl std::str::FromStr for Loader {
    type Err = LoadError;

    fn from_str(name: &str) -> Result<Loader, LoadError> {
        match name {
            "tch" => Ok(Loader::Tch),
            "native" => Ok(Loader::Native),
            _ => Err(LoadError::UnknownLoader(name.into())),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct LoadOptions {
    /// With none, `UNJIT_LOADER` decides; with neither, tch is tried first.
    pub loader: Option<Loader>,
    /// The schemas of the operators from outside PyTorch that the file may call.
    pub custom_schemas: Vec<String>,
    /// A folder to look in for the `unjit-loader` program, before that of the running program.
    pub loader_folder: Option<PathBuf>,
    /// The `torch/lib` folder, if the loader does not lie in a package beside torch.
    pub libtorch_folder: Option<PathBuf>,
}

/// Returns the module, and which loader read it. An exported program is always read natively.
pub fn load(file: File<'_>, options: &LoadOptions) -> Result<(TorchModule, Loader), LoadError> {
    let from_environment = || std::env::var("UNJIT_LOADER").ok().filter(|name| !name.is_empty());
    let choice = match options.loader {
        Some(loader) => Some(loader),
        None => from_environment().map(|name| name.parse()).transpose()?,
    };
    let schemas: Vec<_> = options.custom_schemas.iter().map(|text| Schema::parse(text)).collect::<Result<_, _>>()?;
    let piped = archive::read_if_pipe(file)?;
    let file = piped.as_deref().map_or(file, File::Bytes);

    limits::with_deep_stack(|| {
        let records = Records::read(file)?;
        if export::is_exported(&records) {
            return Ok((export::load(&records, &schemas, &Budget::default())?, Loader::Native));
        }
        let archive = Archive::new(records)?;
        let natively = || Ok::<_, LoadError>((native::load(&archive, &schemas, &Budget::default())?, Loader::Native));
        let with_libtorch = || Ok((libtorch::Session::start(file, options, &[])?.describe()?, Loader::Tch));
        let (mut module, loader) = match choice {
            Some(Loader::Native) => natively()?,
            Some(Loader::Tch) => with_libtorch()?,
            None => with_libtorch().or_else(|_: LoadError| natively())?,
        };
        let mut sources = sources::Sources::new(&archive);
        module.functions.values_mut().for_each(|function| sources.locate_all(&mut function.body));
        module.extra_files = archive.records.below("extra/");
        Ok((module, loader))
    })
}
