//! Attention in tiles, with one query in each lane.
//!
//! That way the softmax needs no sum across lanes, and keys and values are used as they lie: only the queries and
//! the result are transposed, once each.

use std::f32::consts::LOG2_E;
use std::ops::Range;

use super::product::{Left, WIDE, multiply};
use super::{Attention, Rows, Task};
use crate::math::exp2_nonpositive;
use crate::scratch::Scratch;
use crate::simd::{Floats, Ints, MAX_LANES, Simd};
use crate::softmax::Softmax;

/// The most vectors of queries in a tile.
const TILE_VECTORS: usize = 4;
/// The most keys in a tile.
const TILE_KEYS: usize = 96;
/// From this many tiles of queries on, it pays to gather a head's keys and values from between those of the others.
const GATHER_TILES: usize = 4;
/// How many rows ahead a gather asks for.
const GATHER_AHEAD: usize = 16;

/// Into how many tasks to cut each head, so that the threads finish together.
pub(super) fn parts(vectors: usize, heads: usize, threads: usize) -> usize {
    let wanted = if heads.is_multiple_of(threads) { 1 } else { (6 * threads).div_ceil(heads) };
    wanted.max(vectors / (8 * TILE_VECTORS)).clamp(1, vectors.div_ceil(TILE_VECTORS))
}

/// The working arrays of a tile. A row of each has a lane for every query.
struct Tile<'a> {
    key: Rows<'a>,
    value: Rows<'a>,
    queries: &'a mut [f32],
    scores: &'a mut [f32],
    sums: &'a mut [f32],
}

#[inline(always)]
pub(super) fn attend<S: Simd>(s: S, mut task: Task) {
    let Attention { key_width, value_width, .. } = *task.attention;
    let mut vectors = task.queries.len().div_ceil(S::LANES);
    let tile_vectors = if S::REGISTERS >= 32 { TILE_VECTORS } else { TILE_VECTORS / 2 };
    let tiles = vectors.div_ceil(tile_vectors);
    let gathered_keys = if tiles >= GATHER_TILES { task.visible_keys(task.queries.end) } else { 0 };

    let rows = [key_width, TILE_KEYS, value_width].map(|rows| rows + WIDE.max(S::LANES));
    let [queries, scores, sums] = rows.map(|rows| rows * tile_vectors * S::LANES);
    let mut scratch = Scratch::<f32>::new(queries + scores + sums + gathered_keys * (key_width + value_width));
    let (queries, rest) = scratch.split_at_mut(queries);
    let (scores, rest) = rest.split_at_mut(scores);
    let (sums, rest) = rest.split_at_mut(sums);
    let (key, value) = rest.split_at_mut(gathered_keys * key_width);
    let (key, value) = (gather(s, task.key, key_width, key), gather(s, task.value, value_width, value));
    let mut tile = Tile { key, value, queries, scores, sums };

    let mut start = task.queries.start;
    for tiles_left in (1..=tiles).rev() {
        let count = vectors.div_ceil(tiles_left);
        let queries = start..task.queries.end.min(start + count * S::LANES);
        (start, vectors) = (queries.end, vectors - count);
        match count {
            1 => tile.attend::<S, 1>(s, &mut task, queries),
            3 if S::REGISTERS >= 32 => tile.attend::<S, 3>(s, &mut task, queries),
            4 if S::REGISTERS >= 32 => tile.attend::<S, 4>(s, &mut task, queries),
            _ => tile.attend::<S, 2>(s, &mut task, queries),
        }
    }
}

/// The same rows, copied next to each other unless they are so already or `room` is empty.
#[inline(always)]
fn gather<'a, S: Simd>(s: S, rows: Rows<'a>, width: usize, room: &'a mut [f32]) -> Rows<'a> {
    if room.is_empty() || rows.stride <= width {
        return rows;
    }
    for (index, to) in room.chunks_exact_mut(width).enumerate() {
        rows.prefetch(index + GATHER_AHEAD, width);
        for (from, to) in rows.row(index, width).chunks(S::LANES).zip(to.chunks_mut(S::LANES)) {
            s.load_partial(from).store_partial(to);
        }
    }
    Rows { data: room, stride: width }
}

impl Tile<'_> {
    #[inline(always)]
    fn attend<S: Simd, const N: usize>(&mut self, s: S, task: &mut Task, queries: Range<usize>) {
        let Attention { key_width, value_width, scale, causal, .. } = *task.attention;
        let width = N * S::LANES;
        transpose_in(
            s,
            task.query,
            queries.clone(),
            0..key_width,
            self.queries,
            #[inline(always)]
            |_, query| query * s.splat(scale),
        );

        for next in queries.end..task.queries.end.min(queries.end + width) {
            task.query.prefetch(next, key_width);
        }

        let mut softmax = RunningSoftmax { peaks: [s.splat(f32::NEG_INFINITY); N], totals: [s.zero(); N] };
        let visible = task.visible_keys(queries.end);
        let step = visible.div_ceil(visible.div_ceil(TILE_KEYS)).next_multiple_of(WIDE);
        for first in (0..visible).step_by(step) {
            let keys = first..visible.min(first + step);
            let (data, row_stride) = (&self.key.data[first * self.key.stride..], self.key.stride);
            let left = Left { data, rows: keys.len(), row_stride, depth: key_width, depth_stride: 1 };
            multiply::<S, N>(s, left, self.queries, None, self.scores);

            match task.mask {
                Some(mask) if mask.stride == 0 => {
                    for (scores, bias) in self.scores.chunks_exact_mut(width).zip(&mask.data[keys.clone()]) {
                        for lanes in scores.chunks_exact_mut(S::LANES) {
                            task.attention.masked(s, s.load(lanes), s.splat(*bias)).store(lanes);
                        }
                    }
                }
                Some(mask) => transpose_in(
                    s,
                    mask,
                    queries.clone(),
                    keys.clone(),
                    self.scores,
                    #[inline(always)]
                    |scores, mask| task.attention.masked(s, scores, mask),
                ),
                None => {}
            }
            let scores = &mut self.scores[..keys.len() * width];
            if causal {
                for key in first.max(queries.start)..keys.end {
                    let row = &mut scores[(key - first) * width..][..width];
                    for (i, lanes) in row.chunks_exact_mut(S::LANES).enumerate() {
                        let is_earlier = s.iota().lt(s.splat_i32((key - queries.start) as i32 - (i * S::LANES) as i32));
                        S::F32::select(is_earlier, s.splat(f32::NEG_INFINITY), s.load(lanes)).store(lanes);
                    }
                }
            }
            let keep = softmax.advance(s, scores);

            let (data, depth_stride) = (&self.value.data[first * self.value.stride..], self.value.stride);
            let left = Left { data, rows: value_width, row_stride: 1, depth: keys.len(), depth_stride };
            multiply::<S, N>(s, left, scores, (first > 0).then_some(&keep), self.sums);
        }
        for (i, first) in queries.clone().step_by(S::LANES).enumerate() {
            let factor = task.attention.softmax.finish(s, softmax.totals[i]);
            transpose_out(s, &self.sums[i * S::LANES..], width, factor, task, first..queries.end.min(first + S::LANES));
        }
    }
}

/// The largest score of each query so far, and the sum of its weights on that scale.
struct RunningSoftmax<S: Simd, const N: usize> {
    peaks: [S::F32; N],
    totals: [S::F32; N],
}

impl<S: Simd, const N: usize> RunningSoftmax<S, N> {
    /// Turns scores into weights, and returns the factors that bring earlier weights to the new scale.
    #[inline(always)]
    fn advance(&mut self, s: S, scores: &mut [f32]) -> [S::F32; N] {
        let mut keep = self.peaks;
        for row in scores.chunks_exact(N * S::LANES) {
            for i in 0..N {
                self.peaks[i] = s.load(&row[i * S::LANES..]).max(self.peaks[i]);
            }
        }
        let (mut shifts, mut sums) = (self.peaks, [s.zero(); N]);
        for shift in &mut shifts {
            *shift = Softmax::Safe.shift(s, *shift);
        }
        // The change of base comes after the shift, where a mask of the lowest finite number can't overflow it.
        for row in scores.chunks_exact_mut(N * S::LANES) {
            for i in 0..N {
                let weight = exp2_nonpositive(s, (s.load(&row[i * S::LANES..]) - shifts[i]) * s.splat(LOG2_E));
                weight.store(&mut row[i * S::LANES..]);
                sums[i] = sums[i] + weight;
            }
        }
        for i in 0..N {
            keep[i] = exp2_nonpositive(s, (keep[i] - shifts[i]) * s.splat(LOG2_E));
            self.totals[i] = self.totals[i].mul_add(keep[i], sums[i]);
        }
        keep
    }
}

/// Transposes a block of `source`. Each vector of `tile` becomes `combine(itself, transposed)`.
#[inline(always)]
fn transpose_in<S: Simd>(
    s: S,
    source: Rows,
    rows: Range<usize>,
    columns: Range<usize>,
    tile: &mut [f32],
    combine: impl Fn(S::F32, S::F32) -> S::F32,
) {
    s.vectorize(
        #[inline(always)]
        || {
            let width = rows.len().next_multiple_of(S::LANES);
            for row in rows.clone().step_by(S::LANES) {
                for column in columns.clone().step_by(S::LANES) {
                    let mut square = [s.zero(); MAX_LANES];
                    for (i, vector) in square[..S::LANES].iter_mut().enumerate() {
                        *vector = s.load_partial(&source.row((row + i).min(rows.end - 1), columns.end)[column..]);
                    }
                    s.transpose(&mut square);
                    let tile = &mut tile[(column - columns.start) * width + row - rows.start..];
                    for (i, &vector) in square[..S::LANES].iter().enumerate() {
                        let lanes = &mut tile[i * width..];
                        combine(s.load(lanes), vector).store(lanes);
                    }
                }
            }
        },
    );
}

/// Writes the output of one vector of queries from `sums`, whose rows are `width` apart.
#[inline(always)]
fn transpose_out<S: Simd>(s: S, sums: &[f32], width: usize, factor: S::F32, task: &mut Task, queries: Range<usize>) {
    s.vectorize(
        #[inline(always)]
        || {
            for column in (0..task.attention.value_width).step_by(S::LANES) {
                let mut square = [s.zero(); MAX_LANES];
                for (i, vector) in square[..S::LANES].iter_mut().enumerate() {
                    *vector = s.load(&sums[(column + i) * width..]) * factor;
                }
                s.transpose(&mut square);
                for (query, vector) in queries.clone().zip(&square) {
                    vector.store_partial(&mut task.output_row(query)[column..]);
                }
            }
        },
    );
}
