//! What keeps a damaged or hostile file from using up the stack, the memory or the day. `docs/loaders.md` lists them.

use std::time::Duration;

pub use unjit_graph::MAX_NESTING;

use super::error::{LoadError, Result};

/// For libtorch to open a file.
pub const DEADLINE: Duration = Duration::from_secs(120);
/// In one pickle.
pub const MAX_PICKLED_VALUES: usize = 20_000_000;

/// The most bytes that an archive of this length may unpack to.
pub fn max_unpacked(length: u64) -> u64 {
    length.saturating_mul(100).max(256 << 20)
}

pub fn check_nesting(depth: usize) -> Result<()> {
    if depth > MAX_NESTING {
        return Err(LoadError::OverLimit(format!("its code or values nest more than {MAX_NESTING} deep")));
    }
    Ok(())
}

/// Runs `work` with stack enough for [`MAX_NESTING`] levels, whichever thread calls.
pub fn with_deep_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(32 << 20).spawn_scoped(scope, work)?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
