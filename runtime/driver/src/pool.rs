//! Keeps the blocks that tensors have left, since the driver waits for the GPU whenever it frees one.

use std::collections::BTreeMap;

const SMALLEST_BLOCK: usize = 512;
/// Sizes that keep changing leave blocks that nothing fits. The pool starts afresh once it holds this many times the
/// most that was ever in use, and more than a trifle.
const MOST_EXCESS: usize = 3;
const TRIFLE: usize = 256 << 20;

#[derive(Default)]
pub(crate) struct Pool {
    /// The free blocks' addresses by size.
    free: BTreeMap<usize, Vec<u64>>,
    free_bytes: usize,
    used_bytes: usize,
    peak_bytes: usize,
}

/// There are eight sizes to each doubling, so a block is at most an eighth too large.
pub(crate) fn block_size(len: usize) -> Option<usize> {
    len.max(1).checked_next_multiple_of(SMALLEST_BLOCK.max(1 << len.max(8).ilog2() >> 3))
}

impl Pool {
    /// The size and the address of a free block that is at most twice as large as needed.
    pub fn take(&mut self, size: usize) -> Option<(usize, u64)> {
        let mut fitting = self.free.range_mut(size..=size.saturating_mul(2));
        let (size, address) = fitting.find_map(|(size, blocks)| Some((*size, blocks.pop()?)))?;
        self.free_bytes -= size;
        self.note_use(size);
        Some((size, address))
    }

    /// Counts a block that will be given back.
    pub fn note_use(&mut self, size: usize) {
        self.used_bytes += size;
        self.peak_bytes = self.peak_bytes.max(self.used_bytes);
    }

    pub fn give_back(&mut self, size: usize, address: u64) {
        self.free.entry(size).or_default().push(address);
        self.used_bytes -= size;
        self.free_bytes += size;
    }

    pub fn is_bloated(&self) -> bool {
        self.free_bytes > TRIFLE.max(MOST_EXCESS * self.peak_bytes)
    }

    /// Hands over all the free blocks.
    pub fn drain(&mut self) -> Vec<u64> {
        self.free_bytes = 0;
        std::mem::take(&mut self.free).into_values().flatten().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after_using(sizes: &[usize]) -> Pool {
        let mut pool = Pool::default();
        for (&size, address) in sizes.iter().zip(1..) {
            pool.note_use(size);
            pool.give_back(size, address);
        }
        pool
    }

    #[test]
    fn a_block_holds_its_bytes_with_little_to_spare() {
        for len in (0..40).flat_map(|shift| [(1 << shift) - 1, 1 << shift, (1 << shift) + 1, 3 << shift]) {
            let size = block_size(len).unwrap();
            assert!(size >= len.max(1) && size <= len + SMALLEST_BLOCK.max(len / 8), "{len} takes {size}");
        }
        assert_eq!(block_size(usize::MAX), None);
    }

    #[test]
    fn it_gives_the_smallest_block_that_is_not_too_large() {
        let mut pool = after_using(&[512, 1536, 2048, 4096]);
        assert_eq!([(); 3].map(|()| pool.take(1024)), [Some((1536, 2)), Some((2048, 3)), None]);
        assert_eq!(pool.drain(), [1, 4]);
    }

    #[test]
    fn only_many_large_leftovers_bloat_it() {
        let growing = [8, 9, 10, 11, 12];
        assert!(!after_using(&growing.map(|size| size << 20)).is_bloated());
        assert!(!after_using(&[8 << 30, 9 << 30]).is_bloated());
        assert!(after_using(&growing.map(|size| size << 30)).is_bloated());
    }
}
