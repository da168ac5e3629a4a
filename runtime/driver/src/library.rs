//! Opens NVIDIA's libraries. cudarc panics on a missing library or function, so both are looked for here first.
//!
//! cudarc opens a library by its usual names. One that was opened by its path beforehand answers to its own name.
#![allow(unsafe_code)]

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use libloading::Library;

use crate::{Error, Result};

static FOLDERS: OnceLock<Vec<PathBuf>> = OnceLock::new();

/// Names folders that may hold NVIDIA's libraries, such as those of Python's packages. Only the first call counts.
pub fn suggest_folders(folders: Vec<PathBuf>) {
    FOLDERS.get_or_init(|| folders);
}

pub(crate) struct Wanted {
    pub title: &'static str,
    /// As in `lib<stem>.so`.
    pub stem: &'static str,
    /// The environment variable that may give its path.
    pub variable: &'static str,
    pub functions: &'static [&'static str],
    pub is_present: unsafe fn() -> bool,
    pub handle: unsafe fn() -> &'static Library,
    pub absence: Error,
}

impl Wanted {
    /// Among the suggested folders, a release for CUDA `major` is preferred. Returns the path, if it was opened by one.
    pub fn open(self, major: i32) -> Result<Option<PathBuf>> {
        let mut opened = std::env::var_os(self.variable).map(PathBuf::from);
        if let Some(path) = &opened {
            keep_open(path).map_err(|cause| Error::WrongPath { variable: self.variable, cause })?;
        } else if let Some(folders) = FOLDERS.get() {
            let names = [major, 13, 12].map(|major| format!("lib{}.so.{major}", self.stem));
            let mut paths = names.iter().flat_map(|name| folders.iter().map(move |folder| folder.join(name)));
            opened = paths.find(|path| path.exists() && keep_open(path).is_ok());
        }
        // SAFETY: NVIDIA's libraries may be opened at any time, and `handle` cannot panic once one is present.
        let library = unsafe { (self.is_present)().then(|| (self.handle)()) }.ok_or(self.absence)?;
        // SAFETY: the symbols are not used.
        let lacks = |name: &&&str| unsafe { library.get::<*const ()>(name.as_bytes()) }.is_err();
        let missing = self.functions.iter().find(lacks);
        missing.map_or(Ok(opened), |function| Err(Error::MissingFunction { library: self.title, function }))
    }
}

pub(crate) fn keep_open(path: &Path) -> Result<(), String> {
    // SAFETY: the user or their installation chose this library, as they choose those on the library path.
    let library = unsafe { Library::new(path) };
    let describe = |error: libloading::Error| std::error::Error::source(&error).unwrap_or(&error).to_string();
    library.map(std::mem::forget).map_err(describe)
}
