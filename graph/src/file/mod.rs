//! The `.unjit` file. `docs/format.md` describes it.

pub(crate) mod flat;
mod mapped;
mod read;
mod write;

pub use mapped::{map, release_pages};
pub use read::read;
use serde::{Deserialize, Serialize};
pub use write::{write, write_atomically};

/// The first bytes of every file.
pub const MAGIC: [u8; 8] = *b"\x89unjit\r\n";
/// The format version that this release writes.
pub const VERSION: u32 = 2;
/// Storages and extra files start at multiples of this.
const ALIGNMENT: u64 = 64;

/// The JSON part: the program, and the lengths of the raw parts that follow it.
#[derive(Serialize, Deserialize)]
struct Contents<P> {
    program: P,
    storages: Vec<u64>,
    extra_files: Vec<(String, u64)>,
}

fn padding_after(position: u64) -> usize {
    (position.wrapping_neg() % ALIGNMENT) as usize
}

/// Why a file does not open.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("it is not a .unjit file; make one with `unjit convert`")]
    NotUnjit,
    #[error("it has format version {0}, and this release reads up to {VERSION}; upgrade unjit")]
    TooNew(u32),
    #[error("it is damaged ({0}); copy or convert it again")]
    Damaged(&'static str),
    #[error("its graph is not valid ({0}); if a newer unjit wrote it, upgrade, and otherwise convert it again")]
    Invalid(String),
}
