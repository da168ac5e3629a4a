//! How a product is cut into tasks that fit the cache.

use std::ops::Range;

use super::kernel::MAX_ROWS;
use super::panel_width;
use crate::Threads;
use crate::simd::Isa;

/// Fewer multiplications than this do not pay for another thread.
pub const WORK_PER_THREAD: usize = 1 << 17;
/// Reading a weight once takes about as long as this many multiplications.
const READ_COST: usize = 3;
/// The most floats of each operand that are worked on at once. Both blocks stay in the second-level cache.
const BLOCK_FLOATS: usize = 48 << 10;
const MAX_BLOCK_ROWS: usize = 240;

/// The deepest slice of a panel that is worked on at once.
#[inline]
pub fn max_depth(isa: Isa) -> usize {
    (BLOCK_FLOATS / panel_width(isa)).min(1024)
}

/// Part `index` of `0..len` cut into `parts` whose sizes differ by one at most.
#[inline]
pub fn part(len: usize, parts: usize, index: usize) -> Range<usize> {
    if parts == 1 {
        return 0..len;
    }
    let start = |index: usize| len / parts * index + (len % parts).min(index);
    start(index)..start(index + 1)
}

/// Tasks that cover `groups` products, whose outputs lie side by side, once each.
pub struct Grid {
    threads: Threads,
    rows: usize,
    columns: usize,
    groups: usize,
    panel_width: usize,
    row_blocks: usize,
    column_blocks: usize,
    /// Whether neighbouring tasks, which one thread takes, share their rows rather than their columns.
    by_rows: bool,
}

impl Grid {
    #[inline]
    pub fn new(isa: Isa, threads: Threads, [rows, depth, columns]: [usize; 3], groups: usize, packed: bool) -> Self {
        let work = (rows + READ_COST).saturating_mul(depth + READ_COST).saturating_mul(columns * groups);
        let (threads, panel_width) = (threads.limit(work, WORK_PER_THREAD), panel_width(isa));
        let mut grid =
            Self { threads, rows, columns, groups, panel_width, row_blocks: 1, column_blocks: 1, by_rows: true };
        if rows <= MAX_ROWS && threads == Threads::ONE {
            return grid;
        }
        // Each block of rows packs an unpacked operand anew.
        let block_rows = if packed { BLOCK_FLOATS / depth.clamp(1, max_depth(isa)) } else { MAX_BLOCK_ROWS };
        grid.row_blocks = rows.div_ceil(block_rows.min(MAX_BLOCK_ROWS));
        let (count, panels) = (threads.count(), columns.div_ceil(panel_width));
        if count > 1 {
            // The larger operand is the one to share out; the other is read by every thread.
            let few_panels = panels * groups < 4 * count && !(panels * groups).is_multiple_of(count);
            grid.by_rows = rows >= 2 * MAX_ROWS * count && (few_panels || packed && rows >= columns);
            let tasks = count * (work / count / (8 * WORK_PER_THREAD)).clamp(1, 4);
            if grid.by_rows {
                let wanted = tasks.min(rows / (4 * MAX_ROWS)).max(grid.row_blocks);
                grid.row_blocks = if packed { wanted } else { grid.row_blocks }.next_multiple_of(count).min(rows);
            }
            let wanted = tasks.div_ceil(if grid.by_rows { grid.row_blocks } else { 1 } * groups);
            grid.column_blocks = wanted.min(panels);
            if packed && count > 2 {
                grid.even_out(panels);
            }
        }
        grid
    }

    /// With many threads and few panels, cuts the rows further if that lets the last thread finish sooner.
    fn even_out(&mut self, panels: usize) {
        let count = self.threads.count();
        let time = |&(row_blocks, column_blocks): &(usize, usize)| {
            let turns = (row_blocks * column_blocks * self.groups).div_ceil(count);
            turns * (self.rows.div_ceil(row_blocks) + READ_COST) * panels.div_ceil(column_blocks)
        };
        let most_rows = self.rows.div_ceil(MAX_ROWS).min(self.row_blocks + count);
        let cuts = (self.row_blocks..=most_rows)
            .flat_map(|rows| [1, 2, 3].map(|turns| (rows, (turns * count / (rows * self.groups)).clamp(1, panels))));
        let first = (self.row_blocks, self.column_blocks);
        (self.row_blocks, self.column_blocks) = std::iter::once(first).chain(cuts).min_by_key(time).unwrap_or(first);
    }

    /// The rows and columns of the whole output.
    pub fn shape(&self) -> (usize, usize) {
        (self.rows, self.columns * self.groups)
    }

    pub fn group_columns(&self) -> usize {
        self.columns
    }

    /// Calls `task(group, rows, columns)`; the columns are the group's own, and start a panel.
    #[inline]
    pub fn run(&self, task: impl Fn(usize, Range<usize>, Range<usize>) + Sync) {
        let across = self.column_blocks * self.groups;
        if self.row_blocks * across == 1 {
            return task(0, 0..self.rows, 0..self.columns);
        }
        self.threads.for_each(self.row_blocks * across, |index| {
            let (row, column) = if self.by_rows {
                (index / across, index % across)
            } else {
                (index % self.row_blocks, index / self.row_blocks)
            };
            let panels = part(self.columns.div_ceil(self.panel_width), self.column_blocks, column % self.column_blocks);
            let columns = panels.start * self.panel_width..self.columns.min(panels.end * self.panel_width);
            task(column / self.column_blocks, self.row_block(row), columns);
        });
    }

    /// Whole tiles, unless the blocks are too small for that to share the work evenly.
    fn row_block(&self, index: usize) -> Range<usize> {
        if self.rows / self.row_blocks < 8 * MAX_ROWS {
            return part(self.rows, self.row_blocks, index);
        }
        let tiles = part(self.rows.div_ceil(MAX_ROWS), self.row_blocks, index);
        tiles.start * MAX_ROWS..self.rows.min(tiles.end * MAX_ROWS)
    }
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;

    use super::*;

    /// The share of the threads' time that is work, if each task goes to the one that is free first.
    fn evenness(isa: Isa, threads: usize, sizes: [usize; 3]) -> f64 {
        let (mut grid, loads) = (Grid::new(isa, Threads::new(threads), sizes, 1, true), Mutex::new(vec![0; threads]));
        grid.threads = Threads::ONE;
        grid.run(|_, rows, columns| *loads.lock().iter_mut().min().unwrap() += rows.len() * columns.len());
        (sizes[0] * sizes[2]) as f64 / (threads * loads.into_inner().into_iter().max().unwrap()) as f64
    }

    #[test]
    fn the_layers_of_usual_networks_keep_many_threads_busy() {
        let images =
            [[12544, 147, 64], [3136, 576, 64], [784, 512, 128], [196, 2304, 256], [49, 4608, 512], [49, 512, 2048]];
        let sequences = [[197, 384, 384], [128, 1536, 384], [1500, 384, 1536], [1, 768, 50257]];
        for isa in Isa::supported() {
            for (sizes, threads) in images.iter().chain(&sequences).flat_map(|&sizes| [(sizes, 16), (sizes, 64)]) {
                let share = evenness(isa, threads, sizes);
                assert!(share >= 0.7, "{sizes:?} on {threads} threads with {isa:?}: {share:.2}");
            }
        }
    }
}
