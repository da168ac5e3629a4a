//! Convolution as a product of unsigned input bytes, read in place, and packed signed weights.
#![allow(unsafe_code)]

use std::ops::Range;

use super::convolution::Taps;
use super::frame::{Band, Frame};
use super::lanes::{LaneSet, with_lanes};
use super::requantize::{Channels, Sink};
use super::tile::{Job, Method, STEP, TOP_BITS};
use crate::aligned::Aligned;
use crate::scratch::Scratch;

/// Output channels of one group that are computed together.
struct Block {
    first_input: usize,
    outputs: Range<usize>,
    /// Its position in the padded channels.
    slot: usize,
    vectors: usize,
}

pub struct PackedBytes {
    set: LaneSet,
    /// The neighbouring taps, and the bytes, of one stretch of input.
    run_taps: usize,
    run_len: usize,
    steps: usize,
    blocks: Vec<Block>,
    /// For each block, for each four input bytes, for each channel: four weights.
    weights: Aligned<i8>,
    /// The quickest method that suits the weights.
    method: Method,
    /// For each block and step: the input bits that make the method inexact.
    alarms: Vec<u64>,
    channels: Channels,
    /// Of the padded channels; empty if all are zero.
    zero_points: Vec<i32>,
}

impl PackedBytes {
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
        let steps = blocks.iter().map(block_weights).flat_map(|(weights, len)| weights.chunks_exact(STEP * len));
        let mut alarms: Vec<u64> = steps.map(paired_alarm).collect();
        let mut method = Method::Paired;
        if alarms.iter().filter(|&&alarm| alarm != TOP_BITS).count() * 10 > alarms.len() {
            alarms.fill(TOP_BITS);
            method = Method::Plain;
        }
        Self { set, run_taps, run_len, steps: depth / STEP, blocks, weights, method, alarms, channels, zero_points }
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
        let method = if uses_top_bits(band) { Method::Split } else { self.method };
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
            let alarms = &self.alarms[index * self.steps..][..self.steps];
            let weights = &self.weights[block.slot * self.steps * STEP..];
            let job = Job {
                input,
                places: &band.places,
                offsets,
                weights,
                alarms,
                channels: &self.channels,
                slot: block.slot,
                outputs: block.outputs.clone(),
                zero_points: self.zero_points.get(block.slot..).unwrap_or_default(),
                row_sums: &row_sums,
                sink,
            };
            // SAFETY: the bounds were checked above, and the caller gave this task the elements.
            unsafe { with_lanes!(self.set, lanes => job.run(lanes, method)) };
        }
    }
}

/// Four weights are mostly small enough for any inputs below 128, and always for inputs below 64.
fn paired_alarm(step: &[i8]) -> u64 {
    let (first, second) = step.as_chunks::<2>().0.split_at(step.len() / 4);
    let largest_sum = |(a, b): (&[i8; 2], &[i8; 2])| {
        let four = [a[0], a[1], b[0], b[1]].map(i16::from);
        (four.iter().sum::<i16>().abs() + four.iter().map(|weight| weight.abs()).sum::<i16>()) / 2
    };
    let gentle = first.iter().zip(second).map(largest_sum).fold(0, i16::max) <= i16::MAX / 127;
    if gentle { TOP_BITS } else { TOP_BITS | TOP_BITS >> 1 }
}

/// Guesses from a sample whether many inputs are 128 or more.
fn uses_top_bits(band: &Band) -> bool {
    let starts = band.places.iter().step_by(band.places.len().div_ceil(8)).map(|place| &band.data()[place[0]..]);
    starts.filter(|bytes| bytes.iter().take(32).fold(0, |seen, byte| seen | byte) >= 128).count() * 2
        > band.places.len().min(8)
}
