//! Winograd's algorithm for 3×3 kernels: 36 multiplications for a tile of 4×4 outputs, in place of 144.
//!
//! Transformed weights are four times the size of plain ones. Making them in cache on each call, a slice at a time,
//! takes little longer than reading them from memory would, and costs neither memory nor time at loading.
#![allow(unsafe_code)]

mod few;
mod stages;
mod transforms;

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use self::stages::Results;
use self::transforms::{PATCH, TILE};
use crate::Threads;
use crate::gemm::{Epilogue, Matrix, Panels, extent, multiply_in_cache, panel_width, part};
use crate::pool::Disjoint;
use crate::scratch::Scratch;
use crate::simd::{MAX_LANES, dispatch};
use crate::window::{Axis, Window};

const POINTS: usize = PATCH * PATCH;
/// The most tiles in a task. Their sums for one panel stay in the second-level cache.
const MAX_TILES: usize = 66;
/// What one vector of each transform's 36 costs, in vector multiplications.
const WEIGHT_COST: usize = 5;
const INPUT_COST: usize = 8;
const OUTPUT_COST: usize = 6;
const MIN_CHANNELS: usize = 16;
/// The most input channels whose weights are transformed at once.
const SLICE: usize = 64;

pub struct Plan<'a> {
    threads: Threads,
    window: &'a Window,
    weights: Panels<'a>,
    channels: usize,
    tiles: usize,
    tile_blocks: usize,
    column_blocks: usize,
}

/// Some of the input channels, under one tap along the depth axis.
struct Slice {
    tap: usize,
    channels: Range<usize>,
}

/// Where a tile's first output lies.
#[derive(Clone, Copy)]
struct Place {
    image: usize,
    z: usize,
    y: usize,
    x: usize,
}

/// A tile's outputs lie a dilation apart, so that many tiles interleave.
fn tiles_along(axis: Axis) -> usize {
    let span = TILE * axis.dilation;
    axis.output / span * axis.dilation + (axis.output % span).min(axis.dilation)
}

fn tile_start(axis: Axis, tile: usize) -> usize {
    tile / axis.dilation * TILE * axis.dilation + tile % axis.dilation
}

impl<'a> Plan<'a> {
    /// The cheapest way to share out the work, unless the direct algorithm is quicker.
    pub fn new(threads: Threads, window: &'a Window, weights: Panels<'a>) -> Option<Self> {
        let ([depth, height, width], lanes) = (window.axes, weights.isa().lanes());
        let (channels, outputs) = (weights.depth() / window.taps(), weights.columns());
        let suits = |axis: Axis| (axis.kernel, axis.stride) == (3, 1);
        let wide = |count: usize| count >= MIN_CHANNELS && count.is_multiple_of(lanes);
        if !(suits(height) && suits(width) && wide(channels) && wide(outputs)) {
            return None;
        }
        let tiles = window.batch * depth.output * tiles_along(height) * tiles_along(width);
        let (inputs, count) = (channels * depth.kernel, threads.count());
        let (step, least) = (panel_width(weights.isa()), tiles.div_ceil(MAX_TILES));
        let cost = |&(tile_blocks, column_blocks): &(usize, usize)| {
            let (rows, columns) =
                (tiles.div_ceil(tile_blocks), outputs.min(outputs.div_ceil(step).div_ceil(column_blocks) * step));
            let task = (rows + WEIGHT_COST) * inputs * columns + rows * (INPUT_COST * inputs + OUTPUT_COST * columns);
            (POINTS * task).saturating_mul((tile_blocks * column_blocks).div_ceil(count))
        };
        let splits = (1..=count.min(outputs.div_ceil(step))).flat_map(|columns| {
            [least, least.next_multiple_of(count.div_ceil(columns)).min(tiles)].map(|rows| (rows, columns))
        });
        let split = splits.min_by_key(cost)?;
        let direct = window.output_pixels().saturating_mul(9 * inputs * outputs) / count;
        (cost(&split) < direct).then_some(Self {
            threads,
            window,
            weights,
            channels,
            tiles,
            tile_blocks: split.0,
            column_blocks: split.1,
        })
    }

    /// Returns false if a sum is not finite, or dwarfs its neighbours. The transforms smear it, so `out` must be redone.
    pub fn convolve(&self, input: Matrix, out: &mut [f32], out_stride: usize, epilogue: &Epilogue) -> bool {
        let (pixels, outputs, step) =
            (self.window.output_pixels(), self.weights.columns(), panel_width(self.weights.isa()));
        epilogue.check(pixels, outputs);
        assert!(out_stride >= outputs && input.strides()[1] == 1);
        assert_eq!((input.rows(), input.columns()), (self.window.input_pixels(), self.channels));
        let out = &mut out[..extent([pixels, outputs], [out_stride, 1])];
        let (clamp, activation) = epilogue.activation.split();
        let results =
            Results { out: Disjoint::new(out), out_stride, bias: epilogue.bias, residual: epilogue.residual, clamp };
        let is_sound = AtomicBool::new(true);
        self.threads.for_each(self.tile_blocks * self.column_blocks, |task| {
            let tiles = part(self.tiles, self.tile_blocks, task / self.column_blocks);
            let panels = part(outputs.div_ceil(step), self.column_blocks, task % self.column_blocks);
            // SAFETY: each tile and panel belongs to one task.
            if !unsafe {
                self.convolve_block(input, tiles, panels.start * step..outputs.min(panels.end * step), &results)
            } {
                is_sound.store(false, Relaxed);
            }
        });
        let (is_sound, rest) =
            (is_sound.into_inner(), Epilogue { activation, finish: epilogue.finish, ..Epilogue::default() });
        if is_sound && !rest.is_empty() {
            self.threads.for_rows(out, out_stride, 16, |first, out| {
                rest.apply(self.weights.isa(), first, [out.len().div_ceil(out_stride), outputs], out, out_stride);
            });
        }
        is_sound
    }

    fn slices(&self) -> impl Iterator<Item = Slice> + Clone {
        let (channels, step) = (self.channels, SLICE);
        let of_tap = move |tap| {
            (0..channels).step_by(step).map(move |first| Slice { tap, channels: first..channels.min(first + step) })
        };
        (0..self.window.axes[0].kernel).flat_map(of_tap)
    }

    fn place(&self, tile: usize) -> Place {
        let [depth, height, width] = self.window.axes;
        let (across, down) = (tiles_along(width), tiles_along(height));
        let plane = tile / across / down;
        Place {
            image: plane / depth.output,
            z: plane % depth.output,
            y: tile_start(height, tile / across % down),
            x: tile_start(width, tile % across),
        }
    }

    /// The plain weights of a slice's nine taps, in the panel that starts at `column`.
    fn taps(&self, column: usize, slice: &Slice) -> [&'a [f32]; 9] {
        let panel = self.weights.panel(column);
        std::array::from_fn(|tap| {
            let first = (slice.tap * 9 + tap) * self.channels + slice.channels.start;
            &panel.data()[first * panel.columns()..][..slice.channels.len() * panel.columns()]
        })
    }

    /// # Safety
    /// Nothing else may be using these tiles' part of these output channels.
    unsafe fn convolve_block(
        &self,
        input: Matrix,
        tiles: Range<usize>,
        columns: Range<usize>,
        results: &Results,
    ) -> bool {
        let (isa, count, step) = (self.weights.isa(), tiles.len(), panel_width(self.weights.isa()));
        // Each point has a matrix of its own. A line between them keeps the points out of one another's cache sets.
        let is_few = count <= few::MAX_TILES;
        let [input_stride, weight_stride, sum_stride] =
            [count * SLICE, SLICE * step, count.next_multiple_of(few::GROUP) * step].map(|len| len + MAX_LANES);
        let input_stride = if is_few { few::INPUT_STRIDE } else { input_stride };
        let mut inputs = Scratch::new(self.slices().count() * POINTS * input_stride);
        let mut weights = Scratch::new(if is_few { 0 } else { POINTS * weight_stride });
        let mut sums = Scratch::new(POINTS * sum_stride);
        let places: smallvec::SmallVec<[Place; MAX_TILES]> = tiles.map(|tile| self.place(tile)).collect();

        let mut is_sound = true;
        for column in columns.clone().step_by(step) {
            let width = step.min(columns.end - column);
            let mut following = self
                .slices()
                .skip(1)
                .map(|slice| (column, slice))
                .chain(self.slices().map(|slice| (column + step, slice)));
            for (index, (slice, inputs)) in
                self.slices().zip(inputs.chunks_exact_mut(POINTS * input_stride)).enumerate()
            {
                let depth = slice.channels.len();
                if column == columns.start {
                    dispatch!(isa, s => stages::transform_inputs(s, self.window, input, &places, &slice, inputs, input_stride));
                }
                let (taps, accumulate) = (self.taps(column, &slice), index > 0);
                let next = following.next().filter(|next| next.0 < columns.end);
                let ahead = next.map_or(taps, |(column, slice)| self.taps(column, &slice));
                if is_few {
                    let groups = count.div_ceil(few::GROUP);
                    let mut products =
                        few::Products { inputs, groups, taps, width, ahead, sums: &mut sums, sum_stride, accumulate };
                    dispatch!(isa, s => products.multiply(s));
                    continue;
                }
                dispatch!(isa, s => stages::transform_weights(s, taps, &mut weights, weight_stride));
                for point in 0..POINTS {
                    // Each product fetches a quarter of one of the next taps.
                    let quarter = ahead[0].len() / 4;
                    let ahead = &ahead[point / 4][point % 4 * quarter..][..quarter];
                    let a = Matrix::new(&inputs[point * input_stride..], count, depth, SLICE);
                    let b = Matrix::new(&weights[point * weight_stride..], depth, width, width);
                    multiply_in_cache(isa, a, b, &mut sums[point * sum_stride..], accumulate, ahead);
                }
            }
            // SAFETY: the caller's promise.
            is_sound &= dispatch!(isa, s => unsafe { results.write(s, self.window, &places, column..column + width, &sums, sum_stride) });
        }
        is_sound
    }
}
