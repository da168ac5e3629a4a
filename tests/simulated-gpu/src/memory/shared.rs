//! A block's shared memory. Two threads may use a byte between two barriers only if both read it, both update it
//! atomically, or both store the same value. That holds in whatever order the threads happen to run here.

use std::ops::Range;

use super::{Violation, bounded, ones, read_value, write_value};
use crate::kernel::SharedVariable;

const SLOT_BITS: u32 = 20;

/// The address of a kernel's shared variable, which has no more alignment than it asked for.
pub fn shared_address(index: usize, align: usize) -> u64 {
    ((index << SLOT_BITS) + (1 << (SLOT_BITS - 1)) + align) as u64
}

/// Who has used a byte since the last barrier: a thread's number plus one, or one of these.
type User = u16;
const NOBODY: User = 0;
const ATOMICS: User = 0x7000;
const SEVERAL: User = 0x7fff;

pub struct SharedMemory {
    /// Each variable's address, and its place in `bytes`.
    variables: Vec<(u64, Range<usize>)>,
    bytes: Vec<u8>,
    /// 1 for each byte that this block has written.
    written: Vec<u8>,
    writers: Vec<User>,
    readers: Vec<User>,
}

impl SharedMemory {
    pub fn new(variables: &[SharedVariable], dynamic: usize) -> Self {
        // Every variable of the launch's size names the same bytes.
        let mut end = dynamic;
        let place = |(index, variable): (usize, &SharedVariable)| {
            let start = end;
            end += variable.size.unwrap_or(0);
            (shared_address(index, variable.align), if variable.size.is_some() { start..end } else { 0..dynamic })
        };
        let variables = variables.iter().enumerate().map(place).collect();
        let (bytes, users) = (vec![0; end], vec![NOBODY; end]);
        SharedMemory { variables, written: bytes.clone(), bytes, writers: users.clone(), readers: users }
    }

    pub fn start_block(&mut self) {
        self.written.fill(0);
        self.pass_barrier();
    }

    pub fn pass_barrier(&mut self) {
        self.writers.fill(NOBODY);
        self.readers.fill(NOBODY);
    }

    #[inline(always)]
    pub fn load<const N: usize>(&mut self, address: u64, thread: usize) -> Result<u64, Violation> {
        let (range, user) = (self.find(address, N)?, thread as User + 1);
        if !only::<N>(&self.writers[range.clone()], user) {
            return Err(Violation::MissingBarrier);
        }
        let readers = &mut self.readers[range.clone()];
        if *readers != [SEVERAL; N] {
            readers.iter_mut().for_each(|reader| *reader = joined(*reader, user));
        }
        self.value::<N>(range)
    }

    #[inline(always)]
    pub fn store<const N: usize>(&mut self, address: u64, thread: usize, value: u64) -> Result<(), Violation> {
        let (range, user) = (self.find(address, N)?, thread as User + 1);
        let (bytes, writers) = (&mut self.bytes[range.clone()], &mut self.writers[range.clone()]);
        let agrees = only::<N>(writers, user) || (*bytes == value.to_le_bytes()[..N] && !writers.contains(&ATOMICS));
        if !agrees || !only::<N>(&self.readers[range.clone()], user) {
            return Err(Violation::MissingBarrier);
        }
        writers.iter_mut().for_each(|writer| *writer = joined(*writer, user));
        write_value(bytes, value);
        write_value(&mut self.written[range], ones::<N>());
        Ok(())
    }

    pub fn update<const N: usize>(&mut self, address: u64, f: impl Fn(u64) -> u64) -> Result<u64, Violation> {
        let range = self.find(address, N)?;
        if !only::<N>(&self.writers[range.clone()], ATOMICS) || !only::<N>(&self.readers[range.clone()], NOBODY) {
            return Err(Violation::MissingBarrier);
        }
        let old = self.value::<N>(range.clone())?;
        self.writers[range.clone()].fill(ATOMICS);
        write_value(&mut self.bytes[range], f(old));
        Ok(old)
    }

    #[inline(always)]
    fn value<const N: usize>(&self, range: Range<usize>) -> Result<u64, Violation> {
        if read_value(&self.written[range.clone()]) != ones::<N>() {
            return Err(Violation::Uninitialised);
        }
        Ok(read_value(&self.bytes[range]))
    }

    #[inline(always)]
    fn find(&self, address: u64, len: usize) -> Result<Range<usize>, Violation> {
        // A shared address has 32 bits.
        let address = address & 0xffff_ffff;
        let (base, place) = self.variables.get((address >> SLOT_BITS) as usize).ok_or(Violation::NotDeviceMemory)?;
        let start = place.start + bounded(address.wrapping_sub(*base), len, place.len())?.start;
        Ok(start..start + len)
    }
}

#[inline(always)]
fn only<const N: usize>(users: &[User], user: User) -> bool {
    *users == [NOBODY; N] || users.iter().all(|&other| other == NOBODY || other == user)
}

#[inline(always)]
fn joined(earlier: User, user: User) -> User {
    if earlier == NOBODY || earlier == user { user } else { SEVERAL }
}
