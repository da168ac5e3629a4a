//! The inner loops of the matrix product: a tile of pixels by output channels, summed in registers.
#![allow(unsafe_code)]
// The compiler unrolls index loops into registers more surely than it does iterators.
#![allow(clippy::needless_range_loop)]

use std::ops::Range;

use super::frame::Place;
use super::lanes::Lanes;
use super::requantize::{Channels, Sink, Terms};

/// The input bytes of a pixel that one step takes.
pub const STEP: usize = 8;
pub const TOP_BITS: u64 = 0x8080_8080_8080_8080;
/// A multiple of every tile's rows.
pub const ROW_MULTIPLE: usize = 12;

/// The weights of one step, for each half of it.
type StepVectors<L, const VECTORS: usize> = [[<L as Lanes>::Vector; VECTORS]; 2];
type Sums<L, const ROWS: usize, const VECTORS: usize> = [[<L as Lanes>::Vector; VECTORS]; ROWS];

/// How a step multiplies where byte products saturate, quickest first. Models made for such CPUs keep nearly all their
/// activations below 128, but nothing promises it. So the first two test each step's inputs, and split if they must.
#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    /// By [`Lanes::dot_bytes_twice`].
    Paired,
    /// By [`Lanes::dot_bytes`].
    Plain,
    /// By [`Lanes::dot_any_bytes`].
    Split,
}

const PAIRED: u8 = Method::Paired as u8;
const PLAIN: u8 = Method::Plain as u8;
const SPLIT: u8 = Method::Split as u8;

/// One block of output channels at some places.
pub struct Job<'a> {
    pub input: &'a [u8],
    pub places: &'a [Place],
    /// Each step's offset from a place.
    pub offsets: &'a [usize],
    pub weights: &'a [i8],
    /// For each step, the input bits that make the method inexact.
    pub alarms: &'a [u64],
    pub channels: &'a Channels,
    /// The block's position in `channels`.
    pub slot: usize,
    pub outputs: Range<usize>,
    /// The weights' zero points and the sum of each place's inputs. Both are empty if the zero points are zero.
    pub zero_points: &'a [i32],
    pub row_sums: &'a [i32],
    pub sink: &'a Sink<'a>,
}

impl Job<'_> {
    /// # Safety
    /// A step from every place and offset must be within the input. The outputs at every place must be within the
    /// sink, and this task's alone.
    pub unsafe fn run<L: Lanes>(&self, lanes: L, method: Method) {
        if const { L::TILE_VECTORS == 4 } {
            match self.outputs.len().div_ceil(L::WIDTH) {
                1 => self.rows::<L, 6, 1, PLAIN>(lanes),
                2 => self.rows::<L, 6, 2, PLAIN>(lanes),
                3 => self.rows::<L, 6, 3, PLAIN>(lanes),
                _ => self.rows::<L, 6, 4, PLAIN>(lanes),
            }
        } else if const { L::SATURATES } {
            match (self.outputs.len() > L::WIDTH, method) {
                (true, Method::Paired) => self.rows::<L, 4, 2, PAIRED>(lanes),
                (true, Method::Plain) => self.rows::<L, 4, 2, PLAIN>(lanes),
                (true, Method::Split) => self.rows::<L, 4, 2, SPLIT>(lanes),
                (false, Method::Split) => self.rows::<L, 4, 1, SPLIT>(lanes),
                (false, _) => self.rows::<L, 4, 1, PLAIN>(lanes),
            }
        } else if self.outputs.len() > L::WIDTH {
            self.rows::<L, 4, 2, PLAIN>(lanes);
        } else {
            self.rows::<L, 4, 1, PLAIN>(lanes);
        }
    }

    fn rows<L: Lanes, const ROWS: usize, const VECTORS: usize, const METHOD: u8>(&self, lanes: L) {
        // The last tile repeats its last row, unless most of it would be repeats.
        let len = self.places.len();
        let tiled = if len % ROWS <= ROWS / 3 { len - len % ROWS } else { len };
        if tiled > 0 {
            self.tiles::<L, ROWS, VECTORS, METHOD>(lanes, 0..tiled);
        }
        if tiled < len {
            self.tiles::<L, 1, VECTORS, METHOD>(lanes, tiled..len);
        }
    }

    fn tiles<L: Lanes, const ROWS: usize, const VECTORS: usize, const METHOD: u8>(&self, lanes: L, rows: Range<usize>) {
        let weights: &[StepVectors<L, VECTORS>] =
            bytemuck::cast_slice(&self.weights[..self.offsets.len() * size_of::<StepVectors<L, VECTORS>>()]);
        let (whole, rest) = self.places[rows.clone()].as_chunks::<ROWS>();
        let mut last_tile = [self.places[rows.end - 1]; ROWS];
        last_tile[..rest.len()].copy_from_slice(rest);
        lanes.enter(
            #[inline(always)]
            move || {
                let terms = self.channels.terms(self.slot, VECTORS * L::WIDTH, self.sink);
                let is_common = self.sink.output.is_some() && self.row_sums.is_empty();
                let (input, offsets, alarms) = (self.input.as_ptr(), self.offsets, &self.alarms[..self.offsets.len()]);
                for index in 0..rows.len().div_ceil(ROWS) {
                    let tile = whole.get(index).unwrap_or(&last_tile);
                    let mut inputs = [input; ROWS];
                    for row in 0..ROWS {
                        inputs[row] = input.wrapping_add(tile[row][0]);
                    }
                    let weights = &weights[..offsets.len()];
                    let mut sums = [terms.start::<L, VECTORS>(); ROWS];
                    for index in 0..offsets.len() {
                        let (offset, alarm, weights) = (&offsets[index], alarms[index], &weights[index]);
                        // SAFETY: the promise to `run`.
                        unsafe {
                            tested_step::<L, ROWS, VECTORS, METHOD>(lanes, inputs, offset, alarm, weights, &mut sums)
                        };
                    }
                    if is_common {
                        self.store_bytes(lanes, tile, &sums, &terms);
                    } else {
                        let sums = sums;
                        self.store_any(lanes, rows.start + index * ROWS, tile, &sums, &terms);
                    }
                }
            },
        );
    }

    #[inline(always)]
    fn store_bytes<L: Lanes, const ROWS: usize, const VECTORS: usize>(
        &self,
        lanes: L,
        tile: &[Place; ROWS],
        sums: &Sums<L, ROWS, VECTORS>,
        terms: &Terms,
    ) {
        let (zero_point, low) = (self.sink.output.map_or(0, |output| output.zero_point as u8), self.sink.low);
        let (out, len) =
            (self.sink.bytes.as_ptr().wrapping_add(self.outputs.start), self.outputs.end - self.outputs.start);
        // Four vectors of sums make one of bytes, which holds this many rows.
        let sharing = 4 / VECTORS;
        let (parts, tile) = (4 / sharing, *tile);
        for group in 0..ROWS.div_ceil(sharing) {
            let mut values = [lanes.splat(0); 4];
            for part in 0..4 {
                let (row, vector) = ((group * sharing + part / parts).min(ROWS - 1), (part % parts).min(VECTORS - 1));
                let (bias, multiplier) = terms.load(lanes, vector);
                values[part] = lanes.rescale(sums[row][vector], bias, multiplier);
            }
            let bytes = lanes.straighten(lanes.narrow(values, zero_point, low));
            for row in 0..sharing.min(ROWS - group * sharing) {
                let bytes = &bytemuck::bytes_of(&bytes)[row * parts * L::WIDTH..][..parts * L::WIDTH];
                // SAFETY: the block has no more outputs than lanes, and they were promised to `run`.
                unsafe { lanes.store_first(bytes, out.add(tile[group * sharing + row][1]), len) };
            }
        }
    }

    /// Real output and zero points have a function of their own, which leaves the common loop its registers.
    fn store_any<L: Lanes, const VECTORS: usize>(
        &self,
        lanes: L,
        first_row: usize,
        tile: &[Place],
        sums: &[[L::Vector; VECTORS]],
        terms: &Terms,
    ) {
        lanes.enter(
            #[inline(always)]
            move || {
                for (row, (place, &(mut sums))) in (first_row..self.places.len()).zip(tile.iter().zip(sums)) {
                    if let Some(&row_sum) = self.row_sums.get(row) {
                        for (sum, zero_point) in
                            bytemuck::cast_slice_mut::<_, i32>(&mut sums).iter_mut().zip(self.zero_points)
                        {
                            *sum = sum.wrapping_sub(row_sum.wrapping_mul(*zero_point));
                        }
                    }
                    if self.sink.output.is_some() {
                        self.store_bytes(lanes, &[*place], &[sums], terms);
                        continue;
                    }
                    for vector in 0..VECTORS {
                        let (bias, multiplier) = terms.load(lanes, vector);
                        let (reals, first) =
                            (lanes.to_real(sums[vector], bias, multiplier), self.outputs.start + vector * L::WIDTH);
                        let (out, len) = (self.sink.bytes.as_ptr(), L::WIDTH.min(self.outputs.end - first));
                        // SAFETY: these outputs were promised to `run`.
                        unsafe {
                            lanes.store_first(bytemuck::bytes_of(&reals), out.add(4 * (place[1] + first)), 4 * len)
                        };
                    }
                }
            },
        );
    }
}

/// A [`step`] by `METHOD`, or by splitting if an input has a bit of `alarm`.
///
/// # Safety
/// As for [`step`].
#[inline(always)]
unsafe fn tested_step<L: Lanes, const ROWS: usize, const VECTORS: usize, const METHOD: u8>(
    lanes: L,
    inputs: [*const u8; ROWS],
    offset: &usize,
    alarm: u64,
    weights: &StepVectors<L, VECTORS>,
    sums: &mut Sums<L, ROWS, VECTORS>,
) {
    // SAFETY: the caller's promise.
    unsafe {
        if !L::SATURATES || METHOD == SPLIT {
            return step::<L, ROWS, VECTORS, METHOD>(lanes, inputs, *offset, weights, sums);
        }
        let mut seen = 0;
        for row in 0..ROWS {
            seen |= inputs[row].add(*offset).cast::<u64>().read_unaligned();
        }
        // Reading the offset anew makes the compiler broadcast the inputs from memory, which is free, and not from the
        // integer registers of the test.
        let offset = std::ptr::read_volatile(offset);
        if seen & alarm == 0 {
            step::<L, ROWS, VECTORS, METHOD>(lanes, inputs, offset, weights, sums);
        } else {
            // Copies, so that the common path keeps its values in registers.
            let (mut spilled, mut moved) = (*sums, inputs);
            for row in 0..ROWS {
                moved[row] = inputs[row].add(offset);
            }
            rare_step(lanes, moved, weights, &mut spilled);
            *sums = spilled;
        }
    }
}

/// # Safety
/// Each input must have [`STEP`] bytes.
#[cold]
#[inline(never)]
unsafe fn rare_step<L: Lanes, const ROWS: usize, const VECTORS: usize>(
    lanes: L,
    inputs: [*const u8; ROWS],
    weights: &StepVectors<L, VECTORS>,
    sums: &mut Sums<L, ROWS, VECTORS>,
) {
    lanes.enter(
        #[inline(always)]
        // SAFETY: the caller's promise.
        move || unsafe { step::<L, ROWS, VECTORS, SPLIT>(lanes, inputs, 0, weights, sums) },
    );
}

/// # Safety
/// Each input must have [`STEP`] bytes at `offset`.
#[inline(always)]
unsafe fn step<L: Lanes, const ROWS: usize, const VECTORS: usize, const METHOD: u8>(
    lanes: L,
    inputs: [*const u8; ROWS],
    offset: usize,
    weights: &StepVectors<L, VECTORS>,
    sums: &mut Sums<L, ROWS, VECTORS>,
) {
    for half in 0..if METHOD == PAIRED { 1 } else { 2 } {
        for row in 0..ROWS {
            // SAFETY: the caller's promise.
            let quad = |half: usize| unsafe { inputs[row].add(offset + 4 * half).cast::<u32>().read_unaligned() };
            let quads = [lanes.splat(quad(half)), lanes.splat(quad(if METHOD == PAIRED { 1 } else { half }))];
            for vector in 0..VECTORS {
                let sum = sums[row][vector];
                sums[row][vector] = match METHOD {
                    PAIRED => {
                        let last = if vector == 1 {
                            // SAFETY: it is a reference. No register is free for it, so each row reads it anew.
                            unsafe { std::ptr::read_volatile(&weights[1][vector]) }
                        } else {
                            weights[1][vector]
                        };
                        lanes.dot_bytes_twice(sum, quads, [weights[0][vector], last])
                    }
                    PLAIN => lanes.dot_bytes(sum, quads[0], weights[half][vector]),
                    _ => lanes.dot_any_bytes(sum, quads[0], weights[half][vector]),
                };
            }
        }
    }
}
