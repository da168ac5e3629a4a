//! The inverse short-time transform. Each task makes one stretch of a clip, and redoes the few frames that it shares.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::plan::{Batch, Plan, Rows};
use super::{GRAIN, Transform};
use crate::Threads;
use crate::scratch::Scratch;
use crate::simd::{Isa, dispatch};

/// Where the squared windows sum to less than this, the signal cannot be recovered.
pub const SMALLEST_OVERLAP: f64 = 1e-11;

/// How frames add up to clips.
#[derive(Clone, Copy)]
pub struct Overlap<'a> {
    /// How many frames each clip has, which is at least 1.
    pub per_clip: usize,
    /// From 1 to the length of a frame.
    pub hop: usize,
    /// It is as long as a frame.
    pub window: &'a [f32],
    /// A factor on each frame's unnormalized inverse.
    pub scale: f32,
    /// How many samples to drop at the start.
    pub lead: usize,
    /// How many to keep after them. Those that no frame reaches are zero.
    pub samples: usize,
}

/// From the `len / 2 + 1` complex bins of each frame to real clips. False if the overlap is too small somewhere.
#[must_use]
pub fn istft(threads: Threads, spectrum: &[f32], overlap: &Overlap, output: &mut [f32]) -> bool {
    overlap.run(Isa::best(), threads, spectrum, output)
}

impl Overlap<'_> {
    pub(super) fn run(&self, isa: Isa, threads: Threads, spectrum: &[f32], output: &mut [f32]) -> bool {
        let len = self.window.len();
        let transform = Transform { len, real: true, inverse: true };
        let (plan, width) = (Plan::cached(transform), transform.widths().0);
        let shared = (len - 1) / self.hop;
        let hops = (12 * shared).max(64).next_multiple_of(isa.lanes()) - shared;
        let covered = (len + (self.per_clip - 1) * self.hop).saturating_sub(self.lead).min(self.samples);

        // Stretches start where frames do, so that each needs a whole number of tiles.
        let stretch = hops * self.hop;
        let threads = threads.limit(spectrum.len(), GRAIN);
        let clips = output.chunks_mut(self.samples.max(1)).zip(spectrum.chunks_exact(self.per_clip * width));
        let tasks = clips.flat_map(|(clip, spectrum)| {
            let (clip, rest) = clip.split_at_mut(covered);
            rest.fill(0.0);
            let (head, tail) = clip.split_at_mut(covered.min(stretch - self.lead % stretch));
            let starts = std::iter::once(self.lead).chain((self.lead + head.len()..).step_by(stretch));
            let stretches = starts.zip(std::iter::once(head).chain(tail.chunks_mut(stretch)));
            stretches.filter(|(_, output)| !output.is_empty()).map(move |(start, output)| (spectrum, start, output))
        });
        let invertible = AtomicBool::new(true);
        threads.for_items(tasks, |(spectrum, start, output)| {
            let first = (start / self.hop).saturating_sub(shared).min(self.per_clip - 1);
            let end = (start + output.len()).div_ceil(self.hop).min(self.per_clip);
            let spectrum = &spectrum[first * width..end * width];
            if !self.fill(isa, &plan, spectrum, start - first * self.hop, output) {
                invertible.store(false, Relaxed);
            }
        });
        invertible.into_inner()
    }

    /// Adds up the frames of `spectrum`, and keeps what follows the first `skip` samples.
    fn fill(&self, isa: Isa, plan: &Plan, spectrum: &[f32], skip: usize, output: &mut [f32]) -> bool {
        let (len, lanes) = (self.window.len(), isa.lanes());
        let width = len / 2 * 2 + 2;
        let span = len + (spectrum.len() / width - 1) * self.hop;
        let (mut sums, mut weights) = (Scratch::<f32>::zeroed(span), Scratch::<f32>::zeroed(span));
        let mut frames = Scratch::<f32>::new(lanes * len);
        for (batch, bins) in spectrum.chunks(lanes * width).enumerate() {
            let rows: Rows = bins.chunks_exact(width).collect();
            let next = spectrum.chunks(lanes * width).nth(batch + 1).unwrap_or_default();
            let frames = &mut frames[..rows.len() * len];
            plan.to_rows(isa, &Batch { rows: &rows, window: None, scale: self.scale, next }, frames);
            for (index, frame) in (batch * lanes..).zip(frames.chunks_exact(len)) {
                let (sums, weights) = (&mut sums[index * self.hop..], &mut weights[index * self.hop..]);
                dispatch!(isa, _s => add_frame(frame, self.window, sums, weights));
            }
        }
        dispatch!(isa, _s => divide(&sums[skip..], &weights[skip..], output))
    }
}

#[inline(always)]
fn add_frame(frame: &[f32], window: &[f32], sums: &mut [f32], weights: &mut [f32]) {
    for (((sum, weight), sample), window) in sums.iter_mut().zip(weights).zip(frame).zip(window) {
        *sum += sample * window;
        *weight += window * window;
    }
}

#[inline(always)]
fn divide(sums: &[f32], weights: &[f32], output: &mut [f32]) -> bool {
    let mut too_small = false;
    for ((output, sum), &weight) in output.iter_mut().zip(sums).zip(weights) {
        *output = sum / weight;
        too_small |= weight < SMALLEST_OVERLAP as f32;
    }
    !too_small
}
