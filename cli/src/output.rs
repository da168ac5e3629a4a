//! Standard output.

use std::cell::Cell;
use std::io::{Error, ErrorKind, Write};

use anyhow::{Context, Result};

/// Prints a line in which a model's names cannot steer the terminal.
macro_rules! say {
    ($($text:tt)*) => { $crate::output::write((unjit::tools::printable(&format!($($text)*)) + "\n").as_bytes()) };
}

thread_local! {
    static FAILURE: Cell<Option<Error>> = const { Cell::new(None) };
}

/// A failure waits for [`finish`]. A closed pipe is none: its reader has seen enough.
pub fn write(bytes: &[u8]) {
    if let Err(error) = std::io::stdout().write_all(bytes)
        && error.kind() != ErrorKind::BrokenPipe
    {
        FAILURE.set(Some(error));
    }
}

pub fn finish() -> Result<()> {
    FAILURE.take().map_or(Ok(()), Err).context("cannot write to standard output")
}
