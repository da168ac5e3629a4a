//! The files that hold arguments and results.

mod npy;
mod npz;
pub mod recording;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use unjit::{Tensor, Value, tools};

use crate::usage;

/// The extensions of the files that can be inputs, and of those that can be outputs.
pub const READABLE: &[&str] = &["npy", "npz"];
pub const WRITABLE: &[&str] = &["npy", "npz"];

pub fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
}

/// The files in a folder that can be inputs, by name.
pub fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<_> = entries.with_context(|| format!("cannot read the folder {}", folder.display()))?;
    paths.retain(|path: &PathBuf| path.is_file() && READABLE.iter().any(|extension| has_extension(path, extension)));
    paths.sort();
    Ok(paths)
}

fn reading<T>(path: &Path, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    let bytes = std::fs::read(path).map_err(anyhow::Error::from);
    bytes.and_then(|bytes| parse(&bytes)).with_context(|| format!("cannot read {}", path.display()))
}

pub fn read_tensor(path: &Path) -> Result<Tensor<'static>> {
    reading(path, npy::read)
}

/// The arrays of an .npz file, with their names.
pub fn read_archive(path: &Path) -> Result<Vec<(String, Tensor<'static>)>> {
    reading(path, |bytes| npz::arrays(npz::members(bytes)?))
}

/// Fails for a name that [`write`] would refuse, so that no long run is wasted.
pub fn check_output(path: &Path) -> Result<()> {
    match WRITABLE.iter().any(|extension| has_extension(path, extension)) {
        true => Ok(()),
        false => Err(usage(format!("the name {} must end in one of .{}", path.display(), WRITABLE.join(", .")))),
    }
}

/// Writes a result's leaves, in the format that the path's extension names.
pub fn write(path: &Path, leaves: &[(String, Value)]) -> Result<()> {
    let bytes = match leaves {
        _ if has_extension(path, "npz") => npz::write(leaves)?,
        [(_, only)] => npy::write(only)?.context("the result holds nothing to write")?,
        _ => return Err(usage(format!("the result has {} parts, so write it to an .npz file", leaves.len()))),
    };
    Ok(tools::write_file(path, |out| out.write_all(&bytes))?)
}
