//! What a stream or a graph can hold.

use std::sync::Arc;

use crate::launch::Launch;

/// It gets the contents of some ranges of device memory, and changes the last.
pub type Computation = dyn Fn(&mut [Vec<u8>]) + Send + Sync;

#[derive(Clone)]
pub enum Work {
    Kernel {
        function: usize,
        launch: Launch,
    },
    Upload {
        target: u64,
        bytes: Vec<u8>,
    },
    Copy {
        target: u64,
        source: u64,
        len: usize,
    },
    /// The work of a stand-in for a library. Each range is an address and a length.
    Library {
        ranges: Vec<[u64; 2]>,
        compute: Arc<Computation>,
    },
}
