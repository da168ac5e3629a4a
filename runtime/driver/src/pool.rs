//! Keeps the blocks that tensors have left, since the driver waits for the GPU whenever it frees one.

use std::collections::BTreeSet;

use crate::Stream;

const SMALLEST_BLOCK: usize = 512;
/// Sizes that keep changing leave blocks that nothing fits. The pool starts afresh once it holds this many times the
/// most that was ever in use, and more than a trifle.
const MOST_EXCESS: usize = 3;
const TRIFLE: usize = 256 << 20;

/// A block stays with the stream that it was first used on, since a caller's later work there may still read a result
/// that has been dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Block {
    pub stream: Stream,
    pub size: usize,
    pub address: u64,
}

#[derive(Default)]
pub(crate) struct FreeBlocks(BTreeSet<Block>);

impl FreeBlocks {
    pub fn insert(&mut self, block: Block) {
        self.0.insert(block);
    }

    /// The smallest that is at most twice as large as needed. Among equals the lowest goes first, so a steady call
    /// meets the same addresses each time, and its graph needs no change.
    pub fn take(&mut self, stream: Stream, size: usize) -> Option<Block> {
        let largest = Block { stream, size: size.saturating_mul(2), address: u64::MAX };
        let block = *self.0.range(Block { stream, size, address: 0 }..=largest).next()?;
        self.0.take(&block)
    }
}

impl IntoIterator for FreeBlocks {
    type Item = Block;
    type IntoIter = std::collections::btree_set::IntoIter<Block>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

#[derive(Default)]
pub(crate) struct Pool {
    free: FreeBlocks,
    free_bytes: usize,
    used_bytes: usize,
    peak_bytes: usize,
}

/// There are eight sizes to each doubling, so a block is at most an eighth too large.
pub(crate) fn block_size(len: usize) -> Option<usize> {
    len.max(1).checked_next_multiple_of(SMALLEST_BLOCK.max(1 << len.max(8).ilog2() >> 3))
}

impl Pool {
    pub fn take(&mut self, stream: Stream, size: usize) -> Option<Block> {
        let block = self.free.take(stream, size)?;
        self.free_bytes -= block.size;
        self.note_use(block.size);
        Some(block)
    }

    /// Counts a block that will be given back.
    pub fn note_use(&mut self, size: usize) {
        self.used_bytes += size;
        self.peak_bytes = self.peak_bytes.max(self.used_bytes);
    }

    pub fn give_back(&mut self, blocks: impl IntoIterator<Item = Block>) {
        for block in blocks {
            self.free.insert(block);
            self.used_bytes -= block.size;
            self.free_bytes += block.size;
        }
    }

    pub fn is_bloated(&self) -> bool {
        self.free_bytes > TRIFLE.max(MOST_EXCESS * self.peak_bytes)
    }

    /// Hands over all the free blocks.
    pub fn drain(&mut self) -> Vec<u64> {
        self.free_bytes = 0;
        std::mem::take(&mut self.free).into_iter().map(|block| block.address).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after_using(sizes: &[usize]) -> Pool {
        let mut pool = Pool::default();
        for (&size, address) in sizes.iter().zip(1..) {
            pool.note_use(size);
            pool.give_back([Block { stream: Stream::DEFAULT, size, address }]);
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
        let mut take = |stream| pool.take(stream, 1024).map(|block| (block.size, block.address));
        assert_eq!(take(Stream::PER_THREAD), None);
        assert_eq!([Stream::DEFAULT; 3].map(take), [Some((1536, 2)), Some((2048, 3)), None]);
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
