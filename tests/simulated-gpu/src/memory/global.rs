use std::ops::Range;

use super::races::{Clock, Watch};
use super::{POISON, SLOT_BITS, Violation, bounded, ones, read_value, write_value};

/// No host address is this high, so a host that follows a device pointer crashes as it would with a GPU.
const FIRST_SLOT: u64 = 1 << (57 - SLOT_BITS);
/// An allocation starts in the middle of its slot, with no more alignment than the driver promises.
const START: u64 = (1 << (SLOT_BITS - 1)) + 256;

struct Allocation {
    device: usize,
    bytes: Vec<u8>,
    /// 1 for each byte that has been written.
    written: Vec<u8>,
    watch: Watch,
}

impl Allocation {
    #[inline(always)]
    fn value<const N: usize>(&self, range: Range<usize>) -> Result<u64, Violation> {
        if read_value(&self.written[range.clone()]) != ones::<N>() {
            return Err(Violation::Uninitialised);
        }
        Ok(read_value(&self.bytes[range]))
    }
}

/// Addresses are never used twice, so a stale one always shows.
#[derive(Default)]
pub struct GlobalMemory {
    slots: Vec<Option<Box<Allocation>>>,
    used: std::collections::HashMap<usize, usize>,
    /// The device that is making accesses.
    pub device: usize,
    pub clock: Clock,
    /// The slots that this launch has stored to.
    watched: Vec<usize>,
}

impl GlobalMemory {
    pub const LARGEST_ALLOCATION: usize = 1 << (SLOT_BITS - 2);

    pub fn used(&self) -> usize {
        self.used.get(&self.device).copied().unwrap_or(0)
    }

    pub fn allocate(&mut self, size: usize) -> u64 {
        *self.used.entry(self.device).or_default() += size;
        self.slots.push(Some(Box::new(Allocation {
            device: self.device,
            bytes: vec![0; size],
            written: vec![0; size],
            watch: Watch::default(),
        })));
        ((FIRST_SLOT + self.slots.len() as u64 - 1) << SLOT_BITS) + START
    }

    pub fn free(&mut self, address: u64) -> Result<(), Violation> {
        let (allocation, range) = self.find(address, 0)?;
        let size = allocation.bytes.len();
        if range.start != 0 {
            return Err(Violation::Misaligned);
        }
        *self.used.entry(self.device).or_default() -= size;
        self.slots[slot(address)] = None;
        Ok(())
    }

    pub fn upload(&mut self, address: u64, bytes: &[u8]) -> Result<(), Violation> {
        let (allocation, range) = self.find(address, bytes.len())?;
        allocation.bytes[range.clone()].copy_from_slice(bytes);
        allocation.written[range].fill(1);
        Ok(())
    }

    /// A copy may take in the gaps of a strided tensor, so bytes that were never written are poison and no fault.
    pub fn download(&mut self, address: u64, len: usize) -> Result<Vec<u8>, Violation> {
        let (allocation, range) = self.find(address, len)?;
        let bytes = allocation.bytes[range.clone()].iter().zip(&allocation.written[range]);
        Ok(bytes.map(|(&byte, &written)| if written == 1 { byte } else { POISON }).collect())
    }

    /// What was never written stays so in the copy.
    pub fn copy(&mut self, target: u64, source: u64, len: usize) -> Result<(), Violation> {
        let (allocation, range) = self.find(source, len)?;
        let (bytes, written) = (allocation.bytes[range.clone()].to_vec(), allocation.written[range].to_vec());
        let (allocation, range) = self.find(target, len)?;
        allocation.bytes[range.clone()].copy_from_slice(&bytes);
        allocation.written[range].copy_from_slice(&written);
        Ok(())
    }

    pub fn end_launch(&mut self) {
        self.clock = Clock::default();
        for slot in self.watched.drain(..) {
            self.slots[slot].iter_mut().for_each(|allocation| allocation.watch = Watch::default());
        }
    }

    #[inline(always)]
    pub fn load<const N: usize>(&mut self, address: u64, thread: usize) -> Result<u64, Violation> {
        let clock = self.clock;
        let (allocation, range) = self.find(address, N)?;
        if allocation.watch.is_on() {
            allocation.watch.load(range.clone(), thread, clock)?;
        }
        allocation.value::<N>(range)
    }

    #[inline(always)]
    pub fn store<const N: usize>(&mut self, address: u64, thread: usize, value: u64) -> Result<(), Violation> {
        let clock = self.clock;
        let (allocation, range) = self.find(address, N)?;
        let (was_watched, is_same) =
            (allocation.watch.is_on(), allocation.bytes[range.clone()] == value.to_le_bytes()[..N]);
        allocation.watch.store(range.clone(), thread, clock, is_same)?;
        write_value(&mut allocation.bytes[range.clone()], value);
        write_value(&mut allocation.written[range], ones::<N>());
        if !was_watched {
            self.watched.push(slot(address));
        }
        Ok(())
    }

    /// Atomics are how blocks may share memory, so they are not watched.
    pub fn update<const N: usize>(&mut self, address: u64, f: impl Fn(u64) -> u64) -> Result<u64, Violation> {
        let (allocation, range) = self.find(address, N)?;
        let old = allocation.value::<N>(range.clone())?;
        write_value(&mut allocation.bytes[range], f(old));
        Ok(old)
    }

    #[inline(always)]
    fn find(&mut self, address: u64, len: usize) -> Result<(&mut Allocation, Range<usize>), Violation> {
        let allocation = self.slots.get_mut(slot(address)).ok_or(Violation::NotDeviceMemory)?;
        let allocation = allocation.as_mut().ok_or(Violation::Freed)?;
        if allocation.device != self.device {
            return Err(Violation::OtherDevice);
        }
        let range = bounded((address % (1 << SLOT_BITS)).wrapping_sub(START), len, allocation.bytes.len())?;
        Ok((allocation, range))
    }
}

fn slot(address: u64) -> usize {
    (address >> SLOT_BITS).wrapping_sub(FIRST_SLOT) as usize
}
