//! Finds threads that use the same global memory in one launch with nothing to order them: those of different blocks,
//! or of one block between two barriers. An allocation is watched from the launch's first store to it, so that inputs
//! cost nothing.

use std::ops::Range;

use super::Violation;

const PAGE: usize = 4096;

/// Each thread gets a new number at each barrier, and numbers rise. 0 is nobody.
#[derive(Clone, Copy, Default)]
pub struct Clock {
    /// The first number of this block, and that since its last barrier, which stands for several threads.
    block: u32,
    phase: u32,
}

impl Clock {
    pub fn start_block(&mut self, threads: usize) {
        self.pass_barrier(threads);
        self.block = self.phase;
    }

    pub fn pass_barrier(&mut self, threads: usize) {
        self.phase = self.phase.wrapping_add(threads as u32 + 1);
    }

    fn number(self, thread: usize) -> u32 {
        self.phase.wrapping_add(1 + thread as u32)
    }

    fn is_unordered(self, earlier: u32, own: u32) -> bool {
        earlier != 0 && earlier != own && !(self.block..self.phase).contains(&earlier)
    }

    /// What stands for both users of a byte.
    fn joined(self, earlier: u32, own: u32) -> u32 {
        if self.is_unordered(earlier, own) { earlier.min(self.phase) } else { own }
    }
}

#[derive(Clone, Copy, Default)]
struct Users {
    writer: u32,
    reader: u32,
}

/// Who has used each byte of an allocation in this launch.
#[derive(Default)]
pub struct Watch(Vec<Option<Box<[Users]>>>);

impl Watch {
    pub fn is_on(&self) -> bool {
        !self.0.is_empty()
    }

    pub fn load(&mut self, bytes: Range<usize>, thread: usize, clock: Clock) -> Result<(), Violation> {
        let own = clock.number(thread);
        for users in self.users(bytes) {
            if clock.is_unordered(users.writer, own) {
                return Err(Violation::Race);
            }
            users.reader = clock.joined(users.reader, own);
        }
        Ok(())
    }

    /// Threads may all store the same value.
    pub fn store(&mut self, bytes: Range<usize>, thread: usize, clock: Clock, is_same: bool) -> Result<(), Violation> {
        let own = clock.number(thread);
        for users in self.users(bytes) {
            if clock.is_unordered(users.reader, own) || (!is_same && clock.is_unordered(users.writer, own)) {
                return Err(Violation::Race);
            }
            users.writer = clock.joined(users.writer, own);
        }
        Ok(())
    }

    /// An aligned access lies in one page.
    fn users(&mut self, bytes: Range<usize>) -> &mut [Users] {
        let page = bytes.start / PAGE;
        if self.0.len() <= page {
            self.0.resize_with(page + 1, || None);
        }
        let users = self.0[page].get_or_insert_with(|| vec![Users::default(); PAGE].into());
        &mut users[bytes.start % PAGE..][..bytes.len()]
    }
}
