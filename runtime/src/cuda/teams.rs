//! How the threads of a block share lines of a tensor, for `kernels/teams.cu`.

use unjit_driver::Grid;

use super::launch::{BLOCK, tasks};

pub(super) const TEAMS: &str = include_str!("kernels/teams.cu");

/// The fewest elements of a line that are worth another thread.
const GRAIN: usize = 8;
/// The threads that read neighbours in memory together.
const WARP: usize = 32;

#[derive(Clone, Copy)]
pub(super) struct Teams {
    pub size: usize,
    interleaved: bool,
}

impl Teams {
    /// `interleaved` says that lines lie closer to each other than the elements of one do.
    pub fn new(lines: usize, len: usize, interleaved: bool) -> Teams {
        let side_by_side = if interleaved { lines.min(WARP).next_power_of_two() } else { 1 };
        Teams { size: len.div_ceil(GRAIN).min(BLOCK / side_by_side).next_power_of_two(), interleaved }
    }

    pub fn grid(self, lines: usize) -> Grid {
        tasks(lines.div_ceil(BLOCK / self.size))
    }

    pub fn argument(self) -> [usize; 2] {
        [self.size, self.interleaved.into()]
    }
}
