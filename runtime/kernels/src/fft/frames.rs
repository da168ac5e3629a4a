//! The overlapping frames of padded clips, read where they lie.

use std::ops::Range;

use bytemuck::Pod;

use super::Transform;
use super::plan::{Batch, Rows};
use crate::scratch::Scratch;

/// What lies beyond the ends of a clip.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Padding {
    Zeros,
    /// Mirrored about the first and the last sample.
    Reflect,
    Replicate,
    Circular,
}

/// Windowed frames of real clips. They are numbered through all the clips.
#[derive(Clone, Copy)]
pub struct Frames<'a> {
    /// The clips, one after another.
    pub signal: &'a [f32],
    pub clips: usize,
    /// How many frames each clip has.
    pub per_clip: usize,
    pub hop: usize,
    /// How many samples of padding the first frame starts with.
    pub lead: usize,
    pub padding: Padding,
    /// It is as long as a frame.
    pub window: &'a [f32],
    /// A factor on the window.
    pub scale: f32,
}

impl Frames<'_> {
    pub(super) fn transform(&self) -> Transform {
        Transform { len: self.window.len(), real: true, inverse: false }
    }

    /// Calls `read` with these frames. Only those that reach into the padding are copied.
    pub(super) fn with<R>(&self, frames: Range<usize>, read: impl FnOnce(&Batch) -> R) -> R {
        let (len, samples) = (self.window.len(), self.signal.len() / self.clips);
        let mut copies = Scratch::<f32>::new(frames.len() * len);
        let (mut clip, mut frame) = (frames.start / self.per_clip, frames.start % self.per_clip);
        let mut rows = Rows::new();
        for copy in copies.chunks_exact_mut(len) {
            let signal = &self.signal[clip * samples..][..samples];
            let start = (frame * self.hop).cast_signed() - self.lead.cast_signed();
            let inside = usize::try_from(start).ok().and_then(|start| signal.get(start..start + len));
            rows.push(inside.unwrap_or_else(|| self.padding.copy(signal, start, copy)));
            (clip, frame) = if frame + 1 == self.per_clip { (clip + 1, 0) } else { (clip, frame + 1) };
        }
        let unread = (frame * self.hop + len.saturating_sub(self.hop)).saturating_sub(self.lead);
        let next = self.signal.get(clip * samples + unread..).unwrap_or_default();
        let next = &next[..next.len().min(frames.len() * self.hop.min(len))];
        read(&Batch { rows: &rows, window: Some(self.window), scale: self.scale, next })
    }
}

impl Padding {
    /// Fills `frame` from the padded `signal`, from index `start` on.
    pub fn copy<'a, T: Pod>(self, signal: &[T], start: isize, frame: &'a mut [T]) -> &'a [T] {
        let column = |index: isize| (index - start).clamp(0, frame.len().cast_signed()).cast_unsigned();
        let (first, end) = (column(0), column(signal.len().cast_signed()));
        if first < end {
            frame[first..end].copy_from_slice(&signal[start.max(0).cast_unsigned()..][..end - first]);
        }
        for i in (0..first).chain(end..frame.len()) {
            frame[i] = self.sample(signal, start + i.cast_signed());
        }
        frame
    }

    /// The sample at an index outside `signal`.
    fn sample<T: Pod>(self, signal: &[T], index: isize) -> T {
        let last = signal.len().cast_signed() - 1;
        let index = match self {
            Self::Zeros => return T::zeroed(),
            _ if last < 1 => 0,
            Self::Reflect if index.abs() <= 2 * last => last - (index.abs() - last).abs(),
            Self::Reflect => last - (index.rem_euclid(2 * last) - last).abs(),
            Self::Replicate => index.clamp(0, last),
            Self::Circular => index.rem_euclid(last + 1),
        };
        signal.get(index.cast_unsigned()).copied().unwrap_or(T::zeroed())
    }
}
