use super::{Cell, Direction, GateWeights, run_cell, run_sequence};
use crate::Threads;
use crate::simd::Isa;
use crate::testing::{assert_close, noise};

const CELLS: [Cell; 4] = [Cell::Lstm, Cell::Gru, Cell::Tanh, Cell::Relu];

fn product(input: &[f32], weight: &[f32], bias: &[f32]) -> Vec<f32> {
    let depth = weight.len() / bias.len();
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
    input.chunks(depth).flat_map(|row| weight.chunks(depth).zip(bias).map(move |(w, b)| dot(row, w) + b)).collect()
}

fn weight(len: usize, seed: u64) -> Vec<f32> {
    noise(len, seed).iter().map(|w| 0.1 * w).collect()
}

fn widened(values: &[f32]) -> Vec<f64> {
    values.iter().map(|&x| x.into()).collect()
}

#[test]
fn an_update_follows_the_equations() {
    let (input, hidden, old) = ([0.3f32, -0.7, 1.1, 0.2], [-0.9f32, 0.4, 0.6, 1.5], 0.8);
    let gate = |i: usize| 1.0 / (1.0 + (-input[i] - hidden[i]).exp());
    let kept = gate(1) * old + gate(0) * 1.7f32.tanh();
    let mixed = (1.0 - gate(1)) * (1.1 + gate(0) * 0.6).tanh() + gate(1) * old;
    let wanted = [[kept, gate(3) * kept.tanh()], [mixed; 2], [(-0.6f32).tanh(); 2], [0.0; 2]];
    for (cell, want) in CELLS.into_iter().zip(wanted) {
        let (mut memory, mut output) = ([old], [f32::NAN]);
        cell.update(1, &input[..cell.gates()], &hidden[..cell.gates()], &mut memory, &mut output);
        assert_close(&[memory[0], output[0]], &widened(&want), 1e-6, cell);
    }
}

#[test]
fn a_packed_cell_matches_its_parts() {
    for (cell, (rows, depth, units)) in
        CELLS.into_iter().flat_map(|c| [(1, 5, 3), (4, 9, 16), (11, 33, 70)].map(|s| (c, s)))
    {
        let width = cell.gates() * units;
        let (input, hidden, bias) = (noise(rows * depth, 1), noise(rows * units, 2), noise(width, 3));
        let (first, second) = (weight(width * depth, 4), weight(width * units, 5));
        let (mut want_memory, mut want) = (hidden.clone(), hidden.clone());
        let (a, b) = (product(&input, &first, &bias), product(&hidden, &second, &vec![0.0; width]));
        cell.update(units, &a, &b, &mut want_memory, &mut want);
        for isa in Isa::supported() {
            let first = GateWeights::for_isa(isa, cell, &first, depth, Some(&bias));
            let second = GateWeights::for_isa(isa, cell, &second, units, None);
            let (mut memory, mut output) = (hidden.clone(), vec![f32::NAN; hidden.len()]);
            run_cell(Threads::new(2), (&input, &first), (&hidden, &second), &mut memory, &mut output);
            assert_close(&[memory, output].concat(), &widened(&[&want_memory[..], &want].concat()), 1e-5, (isa, cell));
        }
    }
}

#[test]
fn both_directions_of_ragged_sequences_match_single_steps() {
    let (batch_sizes, starts, total) = ([7, 7, 3, 1], [0, 7, 14, 17], 18);
    for (cell, units) in CELLS.into_iter().flat_map(|cell| [(cell, 5), (cell, 90)]) {
        let width = cell.gates() * units;
        let (from_input, weight, bias) = (noise(total * width, 1), weight(width * units, 2), noise(width, 3));
        let initial = [(); 4].map(|()| noise(7 * units, 4));
        let (mut want, mut want_states) = (vec![0.0; total * 2 * units], initial.clone());
        for (index, (times, state)) in
            [[0, 1, 2, 3], [3, 2, 1, 0]].iter().zip(want_states.as_chunks_mut().0).enumerate()
        {
            let [hidden, memory] = state;
            for &time in times {
                let hidden = &mut hidden[..batch_sizes[time] * units];
                let from_hidden = product(hidden, &weight, &bias);
                cell.update(units, &from_input[starts[time] * width..], &from_hidden, memory, hidden);
                for (row, hidden) in (starts[time]..).zip(hidden.chunks(units)) {
                    want[(2 * row + index) * units..][..units].copy_from_slice(hidden);
                }
            }
        }
        want.extend(want_states.concat());
        for (isa, threads) in Isa::supported().flat_map(|isa| [(isa, 2), (isa, 3)]) {
            let weights = GateWeights::for_isa(isa, cell, &weight, units, Some(&bias));
            let (mut output, mut states) = (vec![f32::NAN; total * 2 * units], initial.clone());
            let direction =
                |[hidden, memory]: [_; 2]| Direction { weights: &weights, from_input: &from_input, hidden, memory };
            let [a, b, c, d] = states.each_mut().map(Vec::as_mut_slice);
            run_sequence(Threads::new(threads), &batch_sizes, &mut [[a, b], [c, d]].map(direction), &mut output);
            output.extend(states.concat());
            assert_close(&output, &widened(&want), 1e-5, (isa, cell, units));
        }
    }
}
