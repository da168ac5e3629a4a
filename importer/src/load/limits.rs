//! What keeps a damaged or hostile file from using up the stack, the memory or the day. `docs/loaders.md` lists them.

use std::cell::Cell;
use std::time::Duration;

pub use unjit_graph::MAX_NESTING;

use super::error::{LoadError, Result};

/// For libtorch to open a file.
pub const DEADLINE: Duration = Duration::from_secs(120);
/// In one pickle.
pub const MAX_PICKLED_VALUES: usize = 20_000_000;
const MAX_NODES: usize = 2_000_000;
/// Tensors' elements are not counted.
const MAX_DECODED_BYTES: usize = 1 << 30;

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

/// What the native loader may still make of one file. Types and tuples are copied wherever they are used, so a small
/// file could otherwise ask for any amount.
pub struct Budget {
    bytes: Cell<usize>,
    nodes: Cell<usize>,
}

impl Default for Budget {
    fn default() -> Self {
        Budget::new(MAX_DECODED_BYTES, MAX_NODES)
    }
}

fn take(left: &Cell<usize>, amount: usize) -> Option<()> {
    left.get().checked_sub(amount).map(|rest| left.set(rest))
}

impl Budget {
    pub fn new(bytes: usize, nodes: usize) -> Self {
        Budget { bytes: bytes.into(), nodes: nodes.into() }
    }

    pub fn spend(&self, bytes: usize) -> Result<()> {
        let over = || LoadError::OverLimit(format!("its code and attributes take over {MAX_DECODED_BYTES} bytes"));
        take(&self.bytes, bytes).ok_or_else(over)
    }

    pub fn spend_node(&self) -> Result<()> {
        take(&self.nodes, 1).ok_or_else(|| LoadError::OverLimit(format!("its code has more than {MAX_NODES} nodes")))
    }
}
