//! The limits of a launch, which are those of compute capability 7.5.

use crate::fault::{Result, fault};
use crate::kernel::Kernel;

const MAX_THREADS: usize = 1024;
const MAX_BLOCK: [usize; 3] = [1024, 1024, 64];
const MAX_GRID_HEIGHT: usize = 65535;
const MAX_SHARED: usize = 48 << 10;
const MAX_ARGUMENTS: usize = 4096;

#[derive(Clone)]
pub struct Launch {
    pub grid: [usize; 3],
    pub block: [usize; 3],
    /// The bytes of dynamic shared memory.
    pub shared: usize,
    pub arguments: Vec<u8>,
}

impl Launch {
    pub fn check(&self, kernel: &Kernel, most_blocks: usize) -> Result<()> {
        let max_grid = [most_blocks, MAX_GRID_HEIGHT, MAX_GRID_HEIGHT];
        for (name, sizes, limits) in [("grid", self.grid, max_grid), ("block", self.block, MAX_BLOCK)] {
            if sizes.iter().zip(limits).any(|(size, limit)| !(1..=limit).contains(size)) {
                return Err(fault!(InvalidValue, "a {name} of {sizes:?} is not between 1 and {limits:?}"));
            }
        }
        let shared = self.shared + kernel.shared.iter().filter_map(|variable| variable.size).sum::<usize>();
        let parameters = kernel.parameters.last().map_or(0, |parameter| parameter.end);
        for (name, amount, limit) in [
            ("threads in a block", self.block.iter().product(), kernel.max_threads.unwrap_or(MAX_THREADS)),
            ("bytes of shared memory", shared, MAX_SHARED),
            ("bytes of parameters", parameters, MAX_ARGUMENTS),
        ] {
            if amount > limit {
                return Err(fault!(InvalidValue, "{amount} {name} are over the limit of {limit}"));
            }
        }
        if self.arguments.len() != parameters {
            let (given, places) = (self.arguments.len(), &kernel.parameters);
            return Err(fault!(InvalidValue, "{given} bytes of arguments do not match parameters at bytes {places:?}"));
        }
        Ok(())
    }
}
