//! Writes `.unjit` files.

use std::io::{BufWriter, Result, Write};
use std::path::Path;

use xxhash_rust::xxh3::Xxh3;

use super::{ALIGNMENT, Contents, MAGIC, VERSION, padding_after};
use crate::Program;

pub fn write(program: &Program, out: &mut dyn Write) -> Result<()> {
    let (storages, extra_files) = (&program.heap.storages, &program.extra_files);
    let json = serde_json::to_vec(&Contents {
        program,
        storages: storages.iter().map(|bytes| bytes.len() as u64).collect(),
        extra_files: extra_files.iter().map(|(name, bytes)| (name.clone(), bytes.len() as u64)).collect(),
    })?;
    let head = [&MAGIC[..], &VERSION.to_le_bytes(), &(json.len() as u64).to_le_bytes(), &json].concat();
    let mut hash = Xxh3::new();
    for part in std::iter::once(&head[..]).chain(storages.iter().chain(extra_files.values()).map(|bytes| &bytes[..])) {
        for bytes in [part, &[0; ALIGNMENT as usize][..padding_after(part.len() as u64)]] {
            hash.update(bytes);
            out.write_all(bytes)?;
        }
    }
    out.write_all(&hash.digest().to_le_bytes())
}

/// Fills a temporary file beside `path` and renames it, so that a failure leaves what was there.
pub fn write_atomically(path: &Path, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    // A link is followed, and a device or a pipe is written as it is: renaming would replace them.
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let existing = path.metadata().ok();
    if existing.as_ref().is_some_and(|metadata| !metadata.is_file()) {
        return fill(&mut std::fs::File::create(path)?);
    }
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut temporary =
        tempfile::Builder::new().prefix(".unjit-").make_in(folder, |path| std::fs::File::create_new(path))?;
    if let Some(metadata) = existing {
        temporary.as_file().set_permissions(metadata.permissions())?;
    }
    let mut out = BufWriter::new(temporary.as_file_mut());
    fill(&mut out)?;
    out.into_inner()?.sync_all()?;
    temporary.persist(path)?;
    Ok(())
}
