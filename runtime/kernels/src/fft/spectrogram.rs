//! The short-time transform and all that follows it, tile by tile: nothing but the result reaches main memory.
#![allow(unsafe_code)]

use std::ops::Range;

use super::plan::Plan;
use super::{Bands, Frames, GRAIN, tile};
use crate::Threads;
use crate::pool::Disjoint;
use crate::scratch::Scratch;
use crate::simd::{Floats, Isa, Simd, dispatch};

/// Writes the `len / 2 + 1` complex bins of each frame.
pub fn stft(threads: Threads, frames: &Frames, output: &mut [f32]) {
    stft_with(Isa::best(), threads, frames, output);
}

pub(super) fn stft_with(isa: Isa, threads: Threads, frames: &Frames, output: &mut [f32]) {
    let (plan, (from, to), lanes) = (Plan::cached(frames.transform()), frames.transform().widths(), isa.lanes());
    threads.for_rows(output, lanes * to, GRAIN.div_ceil(lanes * from), |first, output| {
        for (index, output) in (first..).zip(output.chunks_mut(lanes * to)) {
            frames.with(index * lanes..index * lanes + output.len() / to, |batch| plan.to_rows(isa, batch, output));
        }
    });
}

/// What a spectrogram keeps of each complex bin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Magnitude,
    Power,
}

/// The order in memory of each clip's result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    FramesByBins,
    BinsByFrames,
}

/// A function of one number, applied in place to many.
pub type TileMap<'a> = &'a (dyn Fn(&mut [f32]) + Sync);

/// The stages after the transform, in order.
#[derive(Clone, Copy)]
pub struct Spectrogram<'a> {
    pub level: Level,
    pub map_levels: Option<TileMap<'a>>,
    pub bands: Option<&'a Bands>,
    pub map_bands: Option<TileMap<'a>>,
    pub order: Order,
}

impl Spectrogram<'_> {
    pub fn run(&self, threads: Threads, frames: &Frames, output: &mut [f32]) {
        self.run_with(Isa::best(), threads, frames, output);
    }

    pub(super) fn run_with(&self, isa: Isa, threads: Threads, frames: &Frames, output: &mut [f32]) {
        let (plan, lanes) = (Plan::cached(frames.transform()), isa.lanes());
        let (count, bins) = (frames.clips * frames.per_clip, frames.window.len() / 2 + 1);
        let height = self.bands.map_or(bins, Bands::filters);
        assert_eq!((output.len(), bins), (count * height, self.bands.map_or(bins, Bands::bins)));
        let output = Disjoint::new(output);
        threads.for_ranges(count.div_ceil(lanes), GRAIN.div_ceil(lanes * frames.window.len()), |tiles| {
            let mut filtered = Scratch::<f32>::new(self.bands.map_or(0, Bands::filters) * lanes);
            for batch in tiles.map(|index| index * lanes..count.min((index + 1) * lanes)) {
                let rows = match self.order {
                    // SAFETY: each frame is in one batch.
                    Order::FramesByBins => unsafe { output.slice(batch.start * height..batch.end * height) },
                    Order::BinsByFrames => &mut [],
                };
                let mut tile = frames.with(batch.clone(), |batch| plan.to_tile(isa, batch, rows));
                let result = self.finish(isa, &mut tile[..2 * bins * lanes], &mut filtered);
                match self.order {
                    Order::FramesByBins => tile::scatter(isa, result, height, rows),
                    // SAFETY: as above.
                    Order::BinsByFrames => unsafe {
                        dispatch!(isa, s => write_columns(s, result, batch, frames.per_clip, &output));
                    },
                }
            }
        });
    }

    /// From a tile of complex bins to a tile of results, which is in one of the two buffers.
    fn finish<'a>(&self, isa: Isa, spectrum: &'a mut [f32], filtered: &'a mut [f32]) -> &'a [f32] {
        let half = spectrum.len() / 2;
        dispatch!(isa, s => self.level.measure(s, spectrum));
        let mut result = &mut spectrum[..half];
        self.map_levels.inspect(|map| map(result));
        if let Some(bands) = self.bands {
            dispatch!(isa, s => bands.apply(s, result, filtered));
            result = filtered;
        }
        self.map_bands.inspect(|map| map(result));
        result
    }
}

impl Level {
    /// Leaves the levels in the first half of the tile.
    #[inline(always)]
    fn measure<S: Simd>(self, s: S, tile: &mut [f32]) {
        for bin in 0..tile.len() / (2 * S::LANES) {
            let (re, im) = tile[2 * bin * S::LANES..][..2 * S::LANES].split_at(S::LANES);
            let (re, im) = (s.load(re), s.load(im));
            let level = match self {
                Self::Power => re.mul_add(re, im * im),
                Self::Magnitude => hypot(s, re, im),
            };
            level.store(&mut tile[bin * S::LANES..]);
        }
    }
}

/// Scales by a power of two where the squares would overflow or vanish.
#[inline(always)]
fn hypot<S: Simd>(s: S, re: S::F32, im: S::F32) -> S::F32 {
    const SHIFT: f32 = (1u128 << 90) as f32;
    let size = re.abs().max(im.abs());
    let (tiny, huge) = (size.lt(s.splat(1e-15)), size.gt(s.splat(1e15)));
    let (one, up, down) = (s.splat(1.0), s.splat(SHIFT), s.splat(1.0 / SHIFT));
    let scale = S::F32::select(tiny, up, S::F32::select(huge, down, one));
    let (re, im) = (re * scale, im * scale);
    re.mul_add(re, im * im).sqrt() * S::F32::select(tiny, down, S::F32::select(huge, up, one))
}

/// Copies a tile to the columns `frames` of clips that are each `[bins, per_clip]`.
///
/// # Safety
/// Nothing else may use those columns meanwhile.
#[inline(always)]
unsafe fn write_columns<S: Simd>(s: S, tile: &[f32], frames: Range<usize>, per_clip: usize, output: &Disjoint<f32>) {
    let (height, mut frame) = (tile.len() / S::LANES, frames.start);
    while frame < frames.end {
        let (clip, column) = (frame / per_clip, frame % per_clip);
        let (lane, count) = (frame - frames.start, (per_clip - column).min(frames.end - frame));
        for (bin, vector) in tile.chunks_exact(S::LANES).enumerate() {
            let start = (clip * height + bin) * per_clip + column;
            // SAFETY: these are the caller's columns of one row.
            let to = unsafe { output.slice(start..start + count) };
            if count == S::LANES { s.load(vector).store(to) } else { s.load_partial(&vector[lane..]).store_partial(to) }
        }
        frame += count;
    }
}
