use unjit_kernels::attention::{Attention, Heads};
use unjit_kernels::norm::LayerNorm;
use unjit_kernels::rnn::{Cell, Direction, GateWeights, run_sequence};
use unjit_kernels::softmax::Softmax;

use crate::harness::{Bench, values};

pub fn run(bench: &Bench) {
    for shape in [[12, 128, 128, 32], [6, 197, 197, 64], [6, 1500, 1500, 64], [48, 49, 49, 32], [12, 1, 512, 64]] {
        attention(bench, shape);
    }
    for (cell, batch, units) in [(Cell::Lstm, 1, 256), (Cell::Lstm, 16, 512), (Cell::Gru, 1, 96)] {
        recurrence(bench, cell, batch, units);
    }
    let (rows, len) = (197, 384);
    bench.time(&format!("layer norm {rows}x{len}"), 8 * rows * len, || {
        let (input, weight, mut output) = (values(rows * len), values(len), values(rows * len));
        move || {
            let norm = LayerNorm { len, weight: Some(&weight), bias: Some(&weight), epsilon: 1e-5, centered: true };
            norm.apply(bench.threads, &input, None, &mut output);
        }
    });
    bench.time(&format!("softmax {rows}x{len}"), 5 * rows * len, || {
        let (input, mut output) = (values(rows * len), values(rows * len));
        move || Softmax::Plain.apply(bench.threads, &input, len, 1, &mut output)
    });
}

/// The operands lie side by side in each row, as one merged projection leaves them.
fn attention(bench: &Bench, [heads, queries, keys, width]: [usize; 4]) {
    bench.time(&format!("attention {heads}x{queries}x{keys}x{width}"), 4 * heads * queries * keys * width, || {
        let (projected, mut output) = (values(keys * 3 * heads * width), values(queries * heads * width));
        move || {
            let strides = [0, width, 3 * heads * width];
            let [query, key, value] = [0, 1, 2].map(|part| Heads { data: &projected[part * heads * width..], strides });
            let attention = Attention {
                batch: 1,
                heads,
                group: 1,
                queries,
                keys,
                key_width: width,
                value_width: width,
                query,
                key,
                value,
                mask: None,
                mask_replaces: false,
                scale: 0.125,
                softmax: Softmax::Safe,
                causal: false,
                output_order: [0, 2, 1],
            };
            attention.apply(bench.threads, &mut output);
        }
    });
}

fn recurrence(bench: &Bench, cell: Cell, batch: usize, units: usize) {
    const STEPS: usize = 100;
    let gates = cell.gates() * units;
    bench.time(&format!("recurrence {cell:?} {STEPS}x{batch}x{units}"), 2 * STEPS * batch * gates * units, || {
        let weights = GateWeights::new(cell, &values(gates * units), units, None);
        let (from_input, mut output) = (values(STEPS * batch * gates), values(STEPS * batch * units));
        let (mut hidden, mut memory) = (values(batch * units), values(batch * units));
        move || {
            let direction =
                Direction { weights: &weights, from_input: &from_input, hidden: &mut hidden, memory: &mut memory };
            run_sequence(bench.threads, &[batch; STEPS], &mut [direction], &mut output);
        }
    });
}
