//! Convolution as a product of unsigned input bytes, read in place, and packed signed weights.
#![allow(unsafe_code)]

use std::ops::Range;

use super::convolution::Taps;
use super::frame::{Band, Frame, Place};
use super::lanes::{LaneSet, Lanes, MAX_BLOCK, copy_first, with_lanes};
use super::requantize::{Channels, Sink, Terms};
use crate::scratch::{Aligned, Scratch};

/// The input bytes of a row that one step of the inner loop takes.
const STEP: usize = 8;

/// Output channels of one group that are computed together.
struct Block {
    first_input: usize,
    outputs: Range<usize>,
    /// Its position in the padded channels.
    slot: usize,
    vectors: usize,
}

pub struct Packed {
    set: LaneSet,
    /// The neighbouring taps, and the bytes, of one stretch of input.
    run_taps: usize,
    run_len: usize,
    steps: usize,
    blocks: Vec<Block>,
    /// For each block, for each four input bytes, for each channel: four weights.
    weights: Aligned<i8>,
    /// For each block and step: whether [`Lanes::dot_bytes_twice`] is exact for inputs below 128.
    gentle: Vec<bool>,
    channels: Channels,
    /// Of the padded channels; empty if all are zero.
    zero_points: Vec<i32>,
}

impl Packed {
    pub fn new(set: LaneSet, taps: &Taps) -> Self {
        let (width, most_vectors) = set.shape();
        let (groups, (group_inputs, group_outputs)) = (taps.geometry.groups, taps.geometry.group_channels());
        // Groups that are too narrow for a vector are joined, with weights of zero between them.
        let fits = |joined: &usize| groups.is_multiple_of(*joined) && joined * group_outputs <= width;
        let joined = (1..=width).rfind(fits).unwrap_or(1);
        let (inputs, outputs) = (joined * group_inputs, joined * group_outputs);
        let run_taps = if joined == groups && taps.walks[2].dilation == 1 { taps.walks[2].taps } else { 1 };
        let run_len = run_taps * inputs;
        let (run_pitch, vectors) = (run_len.next_multiple_of(STEP), outputs.div_ceil(width));
        let depth = taps.count() / run_taps * run_pitch;
        let block_len = vectors.div_ceil(vectors.div_ceil(most_vectors)) * width;

        let mut weights = Aligned::<i8>::zeroed(groups / joined * vectors * width * depth);
        let (mut blocks, mut channels, mut zero_points) = (Vec::new(), Channels::default(), Vec::new());
        let mut column = vec![0; depth];
        for (group, first) in
            (0..groups / joined).flat_map(|group| (0..outputs).step_by(block_len).map(move |first| (group, first)))
        {
            let range = group * outputs + first..group * outputs + outputs.min(first + block_len);
            let (slot, len) = (channels.len(), range.len().next_multiple_of(width));
            let quads = weights[slot * depth..][..len * depth].as_chunks_mut::<4>().0;
            for (lane, output) in range.clone().enumerate() {
                let zero_point = taps.filters.zero_points[output];
                let own = output / group_outputs % joined * group_inputs;
                for tap in 0..taps.count() {
                    let slots = &mut column[tap / run_taps * run_pitch + tap % run_taps * inputs..][..inputs];
                    slots.fill(zero_point);
                    slots[own..].iter_mut().zip(taps.weights(output, tap)).for_each(|(slot, weight)| *slot = weight);
                }
                quads[lane..].iter_mut().step_by(len).zip(column.as_chunks().0).for_each(|(to, from)| *to = *from);
                channels.push(Some(taps.channel(output)));
                zero_points.push(zero_point.into());
            }
            (range.len()..len).for_each(|_| channels.push(None));
            zero_points.resize(channels.len(), 0);
            blocks.push(Block { first_input: group * inputs, outputs: range, slot, vectors: len / width });
        }
        if zero_points.iter().all(|&zero_point| zero_point == 0) {
            zero_points = Vec::new();
        }
        let block_weights =
            |block: &Block| (&weights[block.slot * depth..][..block.vectors * width * depth], block.vectors * width);
        let gentle = blocks.iter().map(block_weights).flat_map(|(weights, len)| gentle_steps(weights, len)).collect();
        Self { set, run_taps, run_len, steps: depth / STEP, blocks, weights, gentle, channels, zero_points }
    }

    pub fn blocks(&self) -> usize {
        self.blocks.len()
    }

    /// The multiplications for one output pixel.
    pub fn len(&self) -> usize {
        self.weights.len()
    }

    pub fn overreads(&self) -> bool {
        !self.run_len.is_multiple_of(STEP)
    }

    /// Each step's offset from a pixel's place.
    pub fn offsets(&self, frame: &Frame) -> Scratch<usize> {
        let mut offsets = Scratch::new(self.steps);
        let runs = offsets.chunks_exact_mut(self.run_len.div_ceil(STEP));
        for (run, start) in runs.zip(frame.taps().step_by(self.run_taps)) {
            run.iter_mut().enumerate().for_each(|(step, offset)| *offset = start + step * STEP);
        }
        offsets
    }

    /// # Safety
    /// No other task may write these blocks' channels at the band's places.
    pub unsafe fn run(&self, band: &Band, offsets: &[usize], blocks: Range<usize>, sink: &Sink) {
        let Some(&[last_input, last_output]) = band.places.last() else { return };
        let mut row_sums = Scratch::<i32>::new(if self.zero_points.is_empty() { 0 } else { band.places.len() });
        let mut summed = None;
        for index in blocks {
            let block = &self.blocks[index];
            let input = &band.data()[block.first_input..];
            // Places and offsets both ascend, so these bound every access of the tiles.
            assert!(offsets.len() == self.steps && last_input + offsets[self.steps - 1] + STEP <= input.len());
            assert!(last_output + block.outputs.end <= sink.len);
            if summed.replace(block.first_input) != Some(block.first_input) {
                for (sum, place) in row_sums.iter_mut().zip(&*band.places) {
                    let runs = offsets.iter().step_by(self.run_len.div_ceil(STEP));
                    let bytes = runs.flat_map(|start| &input[place[0] + start..][..self.run_len]);
                    *sum = bytes.fold(0, |sum, &byte| sum.wrapping_add(byte.into()));
                }
            }
            let gentle = &self.gentle[index * self.steps..][..self.steps];
            let job = Job { packed: self, block, gentle, input, offsets, sink, row_sums: &row_sums };
            with_lanes!(self.set, lanes => job.run(lanes, &band.places));
        }
    }
}

/// Weights that training made are mostly small, so nearly all their steps are gentle. If many are not, the branch
/// would cost more than it saves, and none is marked.
fn gentle_steps(weights: &[i8], channels: usize) -> Vec<bool> {
    let is_gentle = |step: &[i8]| {
        let (first, second) = step.as_chunks::<2>().0.split_at(2 * channels);
        let extreme =
            |four: [i8; 4], side: fn(i16, i16) -> i16| four.map(|w| side(w.into(), 0)).iter().sum::<i16>().abs();
        let worst = first.iter().zip(second).map(|(a, b)| [a[0], a[1], b[0], b[1]]);
        worst.map(|four| extreme(four, i16::max).max(extreme(four, i16::min))).max() <= Some(i16::MAX / 127)
    };
    let mut steps: Vec<bool> = weights.chunks_exact(STEP * channels).map(is_gentle).collect();
    if steps.iter().filter(|&&gentle| !gentle).count() * 4 > steps.len() {
        steps.fill(false);
    }
    steps
}

/// One block of channels, whose bounds [`Packed::run`] has checked.
#[derive(Clone, Copy)]
struct Job<'a> {
    packed: &'a Packed,
    block: &'a Block,
    gentle: &'a [bool],
    input: &'a [u8],
    offsets: &'a [usize],
    sink: &'a Sink<'a>,
    /// The sum of each pixel's inputs, if the weights have zero points.
    row_sums: &'a [i32],
}

/// A multiple of every tile's rows.
pub const ROW_MULTIPLE: usize = 12;

impl Job<'_> {
    fn run<L: Lanes>(self, lanes: L, places: &[Place]) {
        if const { L::TILE_VECTORS == 4 } {
            match self.block.vectors {
                1 => self.rows::<L, 6, 1>(lanes, places),
                2 => self.rows::<L, 6, 2>(lanes, places),
                3 => self.rows::<L, 6, 3>(lanes, places),
                _ => self.rows::<L, 6, 4>(lanes, places),
            }
        } else if self.block.vectors == 1 {
            self.rows::<L, 4, 1>(lanes, places);
        } else {
            self.rows::<L, 4, 2>(lanes, places);
        }
    }

    fn rows<L: Lanes, const ROWS: usize, const VECTORS: usize>(self, lanes: L, places: &[Place]) {
        // The last tile repeats its last row, unless most of it would be repeats.
        let singles = Some(places.len() % ROWS).filter(|&rest| rest <= ROWS / 3).unwrap_or(0);
        let tiled = places.len() - singles;
        if tiled > 0 {
            self.tiles::<L, ROWS, VECTORS>(lanes, places, 0..tiled);
        }
        if singles > 0 {
            self.tiles::<L, 1, VECTORS>(lanes, places, tiled..places.len());
        }
    }

    fn tiles<L: Lanes, const ROWS: usize, const VECTORS: usize>(self, lanes: L, places: &[Place], rows: Range<usize>) {
        lanes.enter(
            #[inline(always)]
            move || {
                let terms = self.packed.channels.terms(self.block.slot, VECTORS * L::WIDTH, self.sink);
                let mut last_tile = [places[rows.end - 1]; ROWS];
                let (whole, rest) = places[rows.clone()].as_chunks::<ROWS>();
                last_tile[..rest.len()].copy_from_slice(rest);
                for index in 0..rows.len().div_ceil(ROWS) {
                    let tile = whole.get(index).unwrap_or(&last_tile);
                    let mut sums = self.start::<L, ROWS, VECTORS>(lanes, &terms, rows.start + index * ROWS);
                    self.accumulate(lanes, tile, &mut sums);
                    self.store(lanes, tile, &sums, &terms);
                }
            },
        );
    }

    #[inline(always)]
    fn start<L: Lanes, const ROWS: usize, const VECTORS: usize>(
        self,
        lanes: L,
        terms: &Terms,
        first_row: usize,
    ) -> [[L::Vector; VECTORS]; ROWS] {
        let mut sums = [[lanes.splat(0); VECTORS]; ROWS];
        let mut corrected;
        let (starts, pitch) = if self.row_sums.is_empty() {
            (std::slice::from_ref(&terms.start), 0)
        } else {
            corrected = [terms.start; ROWS];
            self.correct(first_row, &mut corrected);
            (&corrected[..], 1)
        };
        for (row, sums) in sums.iter_mut().enumerate() {
            for (vector, sum) in sums.iter_mut().enumerate() {
                *sum = lanes.load(&starts[row * pitch][vector * L::WIDTH..]);
            }
        }
        sums
    }

    /// Takes the share of the weights' zero points out of a tile's sums.
    #[inline(never)]
    fn correct(&self, first_row: usize, starts: &mut [[i32; MAX_BLOCK]]) {
        let zero_points = &self.packed.zero_points[self.block.slot..][..self.block.outputs.len()];
        for (row, starts) in (first_row..).zip(starts) {
            let sum = self.row_sums[row.min(self.row_sums.len() - 1)];
            starts
                .iter_mut()
                .zip(zero_points)
                .for_each(|(start, zero)| *start = start.wrapping_sub(sum.wrapping_mul(*zero)));
        }
    }

    #[inline(always)]
    fn accumulate<L: Lanes, const ROWS: usize, const VECTORS: usize>(
        self,
        lanes: L,
        tile: &[Place; ROWS],
        sums: &mut [[L::Vector; VECTORS]; ROWS],
    ) {
        let mut rows = [self.input.as_ptr(); ROWS];
        for (row, place) in rows.iter_mut().zip(tile) {
            *row = row.wrapping_add(place[0]);
        }
        let mut weights = self.packed.weights[self.block.slot * self.offsets.len() * STEP..]
            .as_ptr()
            .cast::<[[L::Vector; VECTORS]; 2]>();
        for (&offset, &gentle) in self.offsets.iter().zip(self.gentle) {
            // SAFETY: the block has this many steps, which are aligned as whole vectors from an aligned start.
            let step = unsafe { &*weights };
            weights = weights.wrapping_add(1);
            macro_rules! quad {
                ($row:expr, $half:expr) => {
                    // SAFETY: `Packed::run` checked that a step from every place and offset is within the input.
                    unsafe { rows[$row].add(offset + 4 * $half).cast::<u32>().read_unaligned() }
                };
            }
            macro_rules! dot {
                ($half:expr, $mask:expr) => {
                    for row in 0..ROWS {
                        let inputs = lanes.splat(quad!(row, $half) & $mask);
                        for vector in 0..VECTORS {
                            sums[row][vector] = lanes.dot_bytes(sums[row][vector], inputs, step[$half][vector]);
                        }
                    }
                };
            }
            // Models made for AVX2 keep nearly all their activations below 128, but nothing promises it.
            let mut seen = 0;
            if L::SATURATES {
                for row in rows {
                    // SAFETY: as in `quad`.
                    seen |= unsafe { row.add(offset).cast::<u64>().read_unaligned() };
                }
            }
            if seen & 0x8080_8080_8080_8080 != 0 {
                rarely();
                dot!(0, 0x7f7f_7f7f);
                dot!(0, 0x8080_8080);
                dot!(1, 0x7f7f_7f7f);
                dot!(1, 0x8080_8080);
            } else if L::SATURATES && gentle {
                for row in 0..ROWS {
                    let inputs = [lanes.splat(quad!(row, 0)), lanes.splat(quad!(row, 1))];
                    for vector in 0..VECTORS {
                        let weights = [step[0][vector], step[1][vector]];
                        sums[row][vector] = lanes.dot_bytes_twice(sums[row][vector], inputs, weights);
                    }
                }
            } else {
                dot!(0, u32::MAX);
                dot!(1, u32::MAX);
            }
        }
    }

    #[inline(always)]
    fn store<L: Lanes, const ROWS: usize, const VECTORS: usize>(
        self,
        lanes: L,
        tile: &[Place; ROWS],
        sums: &[[L::Vector; VECTORS]; ROWS],
        terms: &Terms,
    ) {
        if let Some(output) = self.sink.output {
            let mut bytes = [lanes.splat(0); ROWS];
            for (group, bytes) in bytes.iter_mut().enumerate().take((ROWS * VECTORS).div_ceil(4)) {
                let mut values = [lanes.splat(0); 4];
                for (part, value) in values.iter_mut().enumerate() {
                    let index = (4 * group + part).min(ROWS * VECTORS - 1);
                    let (bias, multiplier) = terms.load(lanes, index % VECTORS);
                    *value = lanes.rescale(sums.as_flattened()[index], bias, multiplier);
                }
                *bytes = lanes.straighten(lanes.narrow(values, output.zero_point as u8, self.sink.low));
            }
            self.write(tile, bytemuck::cast_slice(&bytes), VECTORS * L::WIDTH, 1);
        } else {
            let mut reals = *sums;
            for (index, real) in reals.as_flattened_mut().iter_mut().enumerate() {
                let (bias, multiplier) = terms.load(lanes, index % VECTORS);
                *real = lanes.to_real(*real, bias, multiplier);
            }
            self.write(tile, bytemuck::cast_slice(reals.as_flattened()), 4 * VECTORS * L::WIDTH, 4);
        }
    }

    /// `values` has `pitch` bytes for each row, in elements of `size` bytes.
    #[inline(always)]
    fn write<const ROWS: usize>(self, tile: &[Place; ROWS], values: &[u8], pitch: usize, size: usize) {
        let Range { start, end } = self.block.outputs;
        let (out, len) = (self.sink.bytes.as_ptr(), (end - start) * size);
        // SAFETY: a block has no more outputs than lanes. `Packed::run` checked the output's bounds, and its caller
        // gave it these elements alone.
        unsafe {
            if len == pitch {
                for (place, row) in tile.iter().zip(values.chunks_exact(pitch)) {
                    out.add((place[1] + start) * size).copy_from_nonoverlapping(row.as_ptr(), pitch);
                }
            } else {
                for (place, row) in tile.iter().zip(values.chunks_exact(pitch)) {
                    copy_first(row.as_ptr(), out.add((place[1] + start) * size), len, pitch);
                }
            }
        }
    }
}

/// Tells the compiler to favour the other branches.
#[cold]
#[inline(always)]
fn rarely() {}
