//! Finds NVIDIA's libraries, and takes each function from the very library that was chosen.
#![allow(unsafe_code)]

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use libloading::Library;

use crate::{Error, Result};

/// Any of the libraries' opaque pointers.
pub(crate) type Handle = usize;

/// One of a library's objects, with the function that destroys it.
pub(crate) struct Owned {
    pub handle: Handle,
    destroy: unsafe extern "C" fn(Handle) -> i32,
}

impl Owned {
    /// `create` fills in the handle.
    pub fn new(
        destroy: unsafe extern "C" fn(Handle) -> i32,
        create: impl FnOnce(&mut Handle) -> Result<()>,
    ) -> Result<Self> {
        let mut handle = 0;
        create(&mut handle).map(|()| Owned { handle, destroy })
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: nothing uses the handle again, and work that is under way needs no descriptor or graph.
        unsafe { (self.destroy)(self.handle) };
    }
}

static FOLDERS: OnceLock<Vec<PathBuf>> = OnceLock::new();

/// Names folders that may hold NVIDIA's libraries, such as those of Python's packages. Only the first call counts.
pub fn suggest_folders(folders: Vec<PathBuf>) {
    FOLDERS.get_or_init(|| folders);
}

/// Whether this environment variable turns something off.
pub(crate) fn is_off(variable: &str) -> bool {
    std::env::var_os(variable).is_some_and(|setting| setting == "off")
}

pub(crate) struct Wanted<'a> {
    pub title: &'static str,
    /// As in `lib<stem>.so.<version>`.
    pub stem: &'static str,
    /// The best first.
    pub versions: &'a [i32],
    /// The environment variable that may give its path.
    pub variable: &'static str,
}

/// A library that stays open as long as the process lives.
pub(crate) struct Opened {
    title: &'static str,
    library: &'static Library,
    /// A bare name, if the system's search found it.
    pub path: PathBuf,
}

impl Wanted<'_> {
    /// Looks at the variable, in the suggested folders, and on the library path. None if it is nowhere.
    pub fn open(self) -> Result<Option<Opened>> {
        let open = |path: PathBuf| keep_open(&path).map(|library| Opened { title: self.title, library, path });
        if let Some(path) = std::env::var_os(self.variable) {
            return open(path.into()).map(Some).map_err(|cause| Error::WrongPath { variable: self.variable, cause });
        }
        let in_each_place = |version: &i32| {
            let name = PathBuf::from(format!("lib{}.so.{version}", self.stem));
            let suggested = FOLDERS.get().into_iter().flatten().map(|folder| folder.join(&name));
            suggested.filter(|path| path.exists()).chain([name.clone()]).collect::<Vec<_>>()
        };
        let unversioned = PathBuf::from(format!("lib{}.so", self.stem));
        Ok(self.versions.iter().flat_map(in_each_place).chain([unversioned]).find_map(|path| open(path).ok()))
    }
}

impl Opened {
    /// # Safety
    /// `F` must be the function's type.
    pub unsafe fn function<F: Copy>(&self, function: &'static str) -> Result<F> {
        // SAFETY: the caller vouches for the type, and the library is never closed.
        let found = unsafe { self.library.get::<F>(function.as_bytes()) };
        found.map(|symbol| *symbol).map_err(|_| Error::MissingFunction { library: self.title, function })
    }
}

pub(crate) fn keep_open(path: &Path) -> Result<&'static Library, String> {
    // SAFETY: the user or their installation chose this library, as they choose those on the library path.
    let library = unsafe { Library::new(path) };
    let describe = |error: libloading::Error| std::error::Error::source(&error).unwrap_or(&error).to_string();
    library.map(|library| &*Box::leak(Box::new(library))).map_err(describe)
}

/// Declares a struct of a library's functions, each of which returns a status that is 0 for success.
macro_rules! functions {
    ($visibility:vis struct $name:ident { $(fn $function:ident($($parameter:ident: $type:ty),* $(,)?);)* }) => {
        #[allow(non_snake_case)]
        $visibility struct $name {
            $(pub $function: unsafe extern "C" fn($($parameter: $type),*) -> i32,)*
        }

        impl $name {
            pub fn of(library: &$crate::library::Opened) -> $crate::Result<Self> {
                // SAFETY: each is declared as in the library's header.
                unsafe { Ok($name { $($function: library.function(stringify!($function))?,)* }) }
            }
        }
    };
}

/// Calls one of the [`functions`], and has their `failure` method make an error of a status other than 0.
macro_rules! call {
    ($functions:expr, $function:ident($($argument:expr),* $(,)?)) => {
        match ($functions.$function)($($argument),*) {
            0 => Ok(()),
            status => Err($functions.failure(stringify!($function), status)),
        }
    };
}
