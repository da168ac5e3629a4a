//! Convolution with one input channel for each output channel, vectorized across channels.
#![allow(unsafe_code)]

use std::ops::Range;

use super::convolution::Taps;
use super::frame::{Band, Frame};
use super::lanes::{LaneSet, Lanes, copy_first, with_lanes};
use super::requantize::{Channels, Sink};
use crate::scratch::{Aligned, Scratch};

pub struct Packed {
    set: LaneSet,
    outputs: usize,
    pairs: usize,
    /// For each vector of channels, for each pair of taps, in the order of [`Lanes::pair`]. They are less their zero
    /// points, which takes nine bits.
    weights: Aligned<[i16; 2]>,
    channels: Channels,
}

impl Packed {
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
        let pairs = offsets.as_chunks().0;
        // With the number of taps known, a 3 by 3 kernel's offsets and weights stay in registers.
        match <&[[usize; 2]; 5]>::try_from(pairs) {
            Ok(&pairs) => with_lanes!(self.set, lanes => self.convolve(lanes, band, pairs, blocks, sink)),
            Err(_) => with_lanes!(self.set, lanes => self.convolve(lanes, band, pairs, blocks, sink)),
        }
    }

    fn convolve<L: Lanes>(
        &self,
        lanes: L,
        band: &Band,
        pairs: impl AsRef<[[usize; 2]]>,
        blocks: Range<usize>,
        sink: &Sink,
    ) {
        let (Some(&[last_input, last_output]), Some(output)) = (band.places.last(), sink.output) else { return };
        let (places, input, out, low) = (&*band.places, band.data(), sink.bytes.as_ptr(), sink.low);
        let reach = last_input + pairs.as_ref()[self.pairs - 1][1] + blocks.end * 4 * L::WIDTH;
        // Places and offsets both ascend, so these bound every access below.
        assert!(reach <= input.len() && last_output + self.outputs <= sink.len);
        let weights: &[[L::Vector; 4]] = bytemuck::cast_slice(&self.weights);
        lanes.enter(
            #[inline(always)]
            move || {
                let (pairs, block_len) = (pairs.as_ref(), 4 * L::WIDTH);
                for block in blocks {
                    let first = block * block_len;
                    let len = block_len.min(self.outputs - first);
                    let terms = self.channels.terms(first, block_len, sink);
                    let weights = &weights[block * pairs.len()..][..pairs.len()];
                    for place in places {
                        let pixel = input.as_ptr().wrapping_add(place[0] + first);
                        let mut sums: [L::Vector; 4] =
                            bytemuck::pod_read_unaligned(bytemuck::cast_slice(&terms.start[..block_len]));
                        for (&[a, b], weights) in pairs.iter().zip(weights) {
                            // SAFETY: the bounds were checked above.
                            let (a, b) = unsafe {
                                (
                                    pixel.add(a).cast::<L::Vector>().read_unaligned(),
                                    pixel.add(b).cast::<L::Vector>().read_unaligned(),
                                )
                            };
                            let inputs = lanes.pair(a, b);
                            for part in 0..4 {
                                sums[part] = lanes.dot_words(sums[part], inputs[part], weights[part]);
                            }
                        }
                        for (part, sum) in sums.iter_mut().enumerate() {
                            let (bias, multiplier) = terms.load(lanes, part);
                            *sum = lanes.rescale(*sum, bias, multiplier);
                        }
                        let bytes = lanes.narrow(sums, output.zero_point as u8, low);
                        // SAFETY: the bounds were checked above, and the caller of `run` gave it these elements alone.
                        unsafe { copy_first((&raw const bytes).cast(), out.add(place[1] + first), len, block_len) };
                    }
                }
            },
        );
    }
}
