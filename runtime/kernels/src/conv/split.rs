//! How the wide image in the middle of a mobile network's block is shared among threads.
//!
//! A large image goes by bands of lines. A small one has more weights than pixels, so it goes by channels: then each
//! thread reads only its own weights, and no wide image moves between cores.

use std::ops::Range;

use crate::Threads;
use crate::gemm::{Epilogue, add_to, part};
use crate::scratch::Scratch;
use crate::simd::Isa;

const PIXELS_PER_BAND: usize = 300;
/// A thread's channels start at a multiple of this.
const CHANNEL_STEP: usize = 32;
const VALUES_PER_THREAD: usize = 1 << 13;

pub struct Split {
    threads: Threads,
    lines: usize,
    width: usize,
    channels: usize,
    bands: usize,
    parts: usize,
}

/// One thread's share of the image.
pub struct Piece {
    pub band: usize,
    pub lines: Range<usize>,
    pub channels: Range<usize>,
}

impl Split {
    pub fn new(threads: Threads, [lines, width, channels]: [usize; 3]) -> Self {
        let threads = threads.limit(lines * width * channels, VALUES_PER_THREAD);
        let (count, most_bands) = (threads.count(), (lines * width / PIXELS_PER_BAND).max(1));
        let parts = (count / most_bands.min(count)).min(channels / CHANNEL_STEP).max(1);
        Self { threads, lines, width, channels, bands: (count / parts).min(lines), parts }
    }

    pub fn bands(&self) -> usize {
        self.bands
    }

    fn piece(&self, index: usize) -> Piece {
        let steps = part(self.channels.div_ceil(CHANNEL_STEP), self.parts, index / self.bands);
        let (band, channels) =
            (index % self.bands, steps.start * CHANNEL_STEP..self.channels.min(steps.end * CHANNEL_STEP));
        Piece { band, lines: part(self.lines, self.bands, band), channels }
    }

    /// The pieces cover the image once.
    pub fn for_each(&self, task: impl Fn(Piece) + Sync) {
        self.threads.for_each(self.bands * self.parts, |index| task(self.piece(index)));
    }

    /// Fills the dense `out` with a sum over the channels.
    ///
    /// `task(piece, sums, epilogue)` writes its channels' sums for its lines. If those are all the channels, it is given
    /// the epilogue to apply, with the residual's rows counted from the whole image's first.
    pub fn sum(
        &self,
        isa: Isa,
        out: &mut [f32],
        outputs: usize,
        epilogue: &Epilogue,
        task: &(dyn Fn(Piece, &mut [f32], &Epilogue) + Sync),
    ) {
        let (line_len, plain) = (self.width * outputs, Epilogue::default());
        let (out, len) = (&mut out[..self.lines * line_len], self.lines * line_len);
        let mut others = Scratch::new((self.parts - 1) * len);
        let bands = std::iter::once(&mut *out).chain(others.chunks_exact_mut(len)).flat_map(|mut sums| {
            (0..self.bands)
                .filter_map(move |band| sums.split_off_mut(..part(self.lines, self.bands, band).len() * line_len))
        });
        let own = if self.parts == 1 { epilogue } else { &plain };
        self.threads.for_items(bands.enumerate(), |(index, sums)| task(self.piece(index), sums, own));
        if self.parts > 1 {
            self.threads.for_rows(out, outputs, VALUES_PER_THREAD.div_ceil(outputs), |first, out| {
                others.chunks_exact(len).for_each(|sums| add_to(isa, out, &sums[first * outputs..]));
                epilogue.apply(isa, first, [out.len() / outputs, outputs], out, outputs);
            });
        }
    }
}
