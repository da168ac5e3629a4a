//! Steps that multiply by packed weights and update the cell while its gates are at hand.
#![allow(unsafe_code)]

use std::ops::Range;

use super::cell::load_gates;
use super::weights::{GateWeights, MAX_ROWS};
use crate::Threads;
use crate::pool::Disjoint;
use crate::scratch::Scratch;
use crate::simd::{Simd, dispatch};

/// The fewest multiplications of a step that are worth another thread.
const GRAIN: usize = 40_000;

/// One direction of a layer. The states have a row for each sequence, and end as the final ones.
pub struct Direction<'a> {
    pub weights: &'a GateWeights,
    /// The input's share of the gates, with a row for each row of the output.
    pub from_input: &'a [f32],
    pub hidden: &'a mut [f32],
    /// See [`Cell`](super::Cell).
    pub memory: &'a mut [f32],
}

/// One step of a cell, with a row for each sequence. It updates `memory` in place.
pub fn run_cell(
    threads: Threads,
    (input, input_weights): (&[f32], &GateWeights),
    (hidden, weights): (&[f32], &GateWeights),
    memory: &mut [f32],
    output: &mut [f32],
) {
    assert!(input_weights.isa == weights.isa && input_weights.cell == weights.cell);
    let rows = memory.len() / weights.units;
    let (memory, output) = (&Disjoint::new(memory), &Disjoint::new(output));
    let input_weights = Some(input_weights);
    let (output_start, output_stride) = (0, weights.units);
    TimeStep { rows, input, input_weights, hidden, weights, memory, output, output_start, output_stride }
        .run(threads, false);
}

/// Runs a layer over steps that have `batch_sizes` rows each. A second direction goes backwards, and its units follow
/// those of the first in each row of `output`.
pub fn run_sequence(threads: Threads, batch_sizes: &[usize], directions: &mut [Direction], output: &mut [f32]) {
    let (units, count) = (directions[0].weights.units, directions.len());
    assert!(directions.iter().all(|direction| direction.weights.units == units));
    let total: usize = batch_sizes.iter().sum();
    let output = Disjoint::new(output);
    // Directions never wait for each other, so they are the better way to split the work, unless threads would idle.
    let step_work = directions[0].memory.len() * units * directions[0].weights.cell.gates();
    let by_direction = threads.limit(step_work, GRAIN).count() <= count;
    let outer = if by_direction { threads.limit(step_work * batch_sizes.len(), GRAIN) } else { Threads::ONE };
    outer.for_items(directions.iter_mut().enumerate(), |(index, direction)| {
        let Direction { weights, from_input, .. } = *direction;
        let mut hidden = Scratch::<f32>::new(direction.hidden.len());
        hidden.copy_from_slice(direction.hidden);
        let memory = Disjoint::new(direction.memory);
        let mut done = 0;
        for time in 0..batch_sizes.len() {
            let rows = batch_sizes[if index == 0 { time } else { batch_sizes.len() - 1 - time }];
            let first = if index == 0 { done } else { total - done - rows };
            let (output_start, output_stride) = ((first * count + index) * units, count * units);
            let input = &from_input[first * weights.cell.gates() * units..];
            let (memory, output) = (&memory, &output);
            TimeStep {
                rows,
                input,
                input_weights: None,
                hidden: &hidden,
                weights,
                memory,
                output,
                output_start,
                output_stride,
            }
            .run(threads, time % 2 == 1);
            for (row, hidden) in hidden.chunks_exact_mut(units).take(rows).enumerate() {
                let start = output_start + row * output_stride;
                // SAFETY: these columns belong to this direction, and its step has ended.
                hidden.copy_from_slice(unsafe { output.slice(start..start + units) });
            }
            done += rows;
        }
        direction.hidden.copy_from_slice(&hidden);
    });
}

/// While it runs, nothing else uses its rows of `memory` and of `output`.
struct TimeStep<'a, 'data> {
    rows: usize,
    /// The gates themselves if there are no `input_weights`.
    input: &'a [f32],
    input_weights: Option<&'a GateWeights>,
    hidden: &'a [f32],
    weights: &'a GateWeights,
    memory: &'a Disjoint<'data, f32>,
    output: &'a Disjoint<'data, f32>,
    output_start: usize,
    output_stride: usize,
}

impl TimeStep<'_, '_> {
    /// Each thread keeps to its own units. Going over them `backwards` at every other step starts with the weights that
    /// are still in its cache, when not all of them fit.
    fn run(&self, threads: Threads, backwards: bool) {
        let GateWeights { isa, cell, units, depth, .. } = *self.weights;
        let depth = depth + self.input_weights.map_or(0, |weights| weights.depth);
        let blocks = units.div_ceil(isa.lanes());
        let tasks = threads.limit(self.rows * cell.gates() * units * depth, GRAIN).count().min(blocks);
        threads.for_each(tasks, |task| {
            let blocks = blocks * task / tasks..blocks * (task + 1) / tasks;
            dispatch!(isa, s => self.run_blocks(s, blocks, backwards));
        });
    }

    #[inline(always)]
    fn run_blocks<S: Simd>(&self, s: S, blocks: Range<usize>, backwards: bool) {
        let GateWeights { cell, units, depth, .. } = *self.weights;
        let (mut from_input, mut from_hidden) = ([[s.zero(); 4]; MAX_ROWS], [[s.zero(); 4]; MAX_ROWS]);
        for offset in 0..blocks.len() {
            let block = if backwards { blocks.end - 1 - offset } else { blocks.start + offset };
            let (unit, end) = (block * S::LANES, units.min((block + 1) * S::LANES));
            for first in (0..self.rows).step_by(MAX_ROWS) {
                let count = MAX_ROWS.min(self.rows - first);
                if let Some(weights) = self.input_weights {
                    weights.multiply(s, block, &self.input[first * weights.depth..], &mut from_input[..count]);
                } else {
                    let width = cell.gates() * units;
                    for (row, gates) in (first..).zip(&mut from_input[..count]) {
                        *gates = load_gates(s, &self.input[row * width..][..width], units, unit);
                    }
                }
                self.weights.multiply(s, block, &self.hidden[first * depth..], &mut from_hidden[..count]);
                for (row, (input, hidden)) in (first..).zip(from_input.iter().zip(&from_hidden[..count])) {
                    let (kept, shown) = (row * units, self.output_start + row * self.output_stride);
                    // SAFETY: only this task has this block of units.
                    let (memory, output) = unsafe {
                        (self.memory.slice(kept + unit..kept + end), self.output.slice(shown + unit..shown + end))
                    };
                    cell.update_lanes(s, input, hidden, memory, output);
                }
            }
        }
    }
}
