//! Convolution with one input channel for each output channel, vectorized across channels.
#![allow(unsafe_code)]
// The compiler unrolls index loops into registers more surely than it does iterators.
#![allow(clippy::needless_range_loop)]

use std::ops::Range;

use super::convolution::Taps;
use super::frame::{Band, Frame};
use super::lanes::{LaneSet, Lanes, with_lanes};
use super::requantize::{Channels, Sink};
use crate::aligned::Aligned;
use crate::scratch::Scratch;

pub struct PackedDepthwise {
    set: LaneSet,
    outputs: usize,
    pairs: usize,
    /// For each vector of channels, for each pair of taps, in the order of [`Lanes::pair`]. They are less their zero
    /// points, which takes nine bits.
    weights: Aligned<[i16; 2]>,
    channels: Channels,
}

impl PackedDepthwise {
    pub fn new(set: LaneSet, taps: &Taps) -> Self {
        let (width, outputs, pairs) = (set.shape().0, taps.geometry.outputs, taps.count().div_ceil(2));
        let block_len = 4 * width;
        let mut weights = Aligned::<[i16; 2]>::zeroed(outputs.next_multiple_of(block_len) * pairs);
        let mut channels = Channels::default();
        for (block, weights) in weights.chunks_exact_mut(block_len * pairs).enumerate() {
            for slot in 0..block_len {
                let output = block * block_len + slot % width / 4 * 16 + slot / width * 4 + slot % 4;
                channels.push((output < outputs).then(|| taps.channel(output)));
                for tap in (0..taps.count()).filter(|_| output < outputs) {
                    let centered = |weight| i16::from(weight) - i16::from(taps.filters.zero_points[output]);
                    weights[tap / 2 * block_len + slot][tap % 2] = taps.weights(output, tap).map(centered).sum();
                }
            }
        }
        Self { set, outputs, pairs, weights, channels }
    }

    pub fn blocks(&self) -> usize {
        self.outputs.div_ceil(4 * self.set.shape().0)
    }

    /// The multiplications for one output pixel.
    pub fn len(&self) -> usize {
        2 * self.weights.len()
    }

    /// Each tap's offset from a pixel's place. An odd one out is paired with itself.
    pub fn offsets(&self, frame: &Frame) -> Scratch<usize> {
        let (mut offsets, mut taps, mut last) = (Scratch::new(2 * self.pairs), frame.taps(), 0);
        offsets.fill_with(|| {
            last = taps.next().unwrap_or(last);
            last
        });
        offsets
    }

    /// The sink must be quantized.
    ///
    /// # Safety
    /// No other task may write these blocks' channels at the band's places.
    pub unsafe fn run(&self, band: &Band, offsets: &[usize], blocks: Range<usize>, sink: &Sink) {
        let (Some(&[last_input, last_output]), pairs) = (band.places.last(), offsets.as_chunks().0) else { return };
        // Places and offsets both ascend, so these bound every access.
        let reach = last_input + offsets[2 * self.pairs - 1] + blocks.end * 4 * self.set.shape().0;
        assert!(pairs.len() == self.pairs && reach <= band.data().len() && last_output + self.outputs <= sink.len);
        for block in blocks {
            // SAFETY: the bounds were checked above, and the caller gave this task the elements.
            unsafe {
                match self.pairs {
                    5 => with_lanes!(self.set, lanes => self.convolve::<_, 5>(lanes, band, pairs, block, sink)),
                    _ => with_lanes!(self.set, lanes => self.convolve::<_, 0>(lanes, band, pairs, block, sink)),
                }
            }
        }
    }

    /// `PAIRS` is 0 or the number of pairs. With it known, a 3 by 3 kernel's offsets and weights stay in registers.
    ///
    /// # Safety
    /// As for `run`, and with the bounds that it checks.
    unsafe fn convolve<L: Lanes, const PAIRS: usize>(
        &self,
        lanes: L,
        band: &Band,
        pairs: &[[usize; 2]],
        block: usize,
        sink: &Sink,
    ) {
        let (first, zero_point) = (block * 4 * L::WIDTH, sink.output.map_or(0, |output| output.zero_point as u8));
        let (input, out) = (band.data()[first..].as_ptr(), sink.bytes.as_ptr().wrapping_add(first));
        let weights: &[[L::Vector; 4]] = &bytemuck::cast_slice(&self.weights)[block * pairs.len()..][..pairs.len()];
        let (places, len, low) = (&*band.places, (4 * L::WIDTH).min(self.outputs - first), sink.low);
        lanes.enter(
            #[inline(always)]
            move || {
                let terms = self.channels.terms(first, 4 * L::WIDTH, sink);
                // The compiler can tell that stores to the output leave copies alone.
                let copies: ([[usize; 2]; PAIRS], [[L::Vector; 4]; PAIRS]) = (*pairs.first_chunk()?, *weights.first_chunk()?);
                let (pairs, weights) = if PAIRS == 0 { (pairs, weights) } else { (&copies.0[..], &copies.1[..]) };
                for place in places {
                    let mut sums = terms.start::<L, 4>();
                    macro_rules! add_pairs {
                        ($($pair:expr),*) => {{$(
                            // SAFETY: the caller's promise.
                            let load = |tap: usize| unsafe { input.add(place[0] + pairs[$pair][tap]).cast::<L::Vector>().read_unaligned() };
                            let inputs = lanes.pair(load(0), load(1));
                            for part in 0..4 {
                                sums[part] = lanes.dot_words(sums[part], inputs[part], weights[$pair][part]);
                            }
                        )*}};
                    }
                    if PAIRS == 5 {
                        add_pairs!(0, 1, 2, 3, 4);
                    } else {
                        for pair in 0..pairs.len() {
                            add_pairs!(pair);
                        }
                    }
                    for part in 0..4 {
                        let (bias, multiplier) = terms.load(lanes, part);
                        sums[part] = lanes.rescale(sums[part], bias, multiplier);
                    }
                    let bytes = lanes.narrow(sums, zero_point, low);
                    // SAFETY: the caller's promise.
                    unsafe { lanes.store_first(bytemuck::bytes_of(&bytes), out.add(place[1]), len) };
                }
                Some(())
            },
        );
    }
}
