//! What each kind of cell makes of its gates.

use crate::math::{sigmoid, tanh};
use crate::simd::{Floats, Simd, dispatch};

/// One vector for each gate, in PyTorch's order. Cells with fewer gates use the first ones.
pub(super) type Gates<S> = [<S as Simd>::F32; 4];

/// A kind of cell. Each unit of one has a memory: an LSTM's cell state, and for the others the last output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cell {
    Lstm,
    Gru,
    Tanh,
    Relu,
}

impl Cell {
    pub fn gates(self) -> usize {
        match self {
            Self::Lstm => 4,
            Self::Gru => 3,
            Self::Tanh | Self::Relu => 1,
        }
    }

    /// Updates rows of `units` memories, given the two products of a step with their biases.
    pub fn update(self, units: usize, from_input: &[f32], from_hidden: &[f32], memory: &mut [f32], output: &mut [f32]) {
        if units == 0 {
            return;
        }
        let gates = from_input.chunks_exact(self.gates() * units).zip(from_hidden.chunks_exact(self.gates() * units));
        let states = memory.chunks_exact_mut(units).zip(output.chunks_exact_mut(units));
        dispatch!(s => for ((from_input, from_hidden), (memory, output)) in gates.zip(states) {
            self.update_row(s, from_input, from_hidden, memory, output);
        });
    }

    #[inline(always)]
    fn update_row<S: Simd>(
        self,
        s: S,
        from_input: &[f32],
        from_hidden: &[f32],
        memory: &mut [f32],
        output: &mut [f32],
    ) {
        let units = memory.len();
        for unit in (0..units).step_by(S::LANES) {
            let (input, hidden) = (load_gates(s, from_input, units, unit), load_gates(s, from_hidden, units, unit));
            self.update_lanes(s, &input, &hidden, &mut memory[unit..], &mut output[unit..]);
        }
    }

    /// Updates the first vector of `memory` and of `output`.
    #[inline(always)]
    pub(super) fn update_lanes<S: Simd>(
        self,
        s: S,
        input: &Gates<S>,
        hidden: &Gates<S>,
        memory: &mut [f32],
        output: &mut [f32],
    ) {
        let (old, first) = (s.load_partial(memory), input[0] + hidden[0]);
        let (new, shown) = match self {
            Self::Lstm => {
                let admitted = sigmoid(s, first) * tanh(s, input[2] + hidden[2]);
                let new = sigmoid(s, input[1] + hidden[1]).mul_add(old, admitted);
                (new, sigmoid(s, input[3] + hidden[3]) * tanh(s, new))
            }
            Self::Gru => {
                let candidate = tanh(s, sigmoid(s, first).mul_add(hidden[2], input[2]));
                let new = sigmoid(s, input[1] + hidden[1]).mul_add(old - candidate, candidate);
                (new, new)
            }
            Self::Tanh | Self::Relu => {
                let new = if self == Self::Tanh { tanh(s, first) } else { s.zero().max(first) };
                (new, new)
            }
        };
        new.store_partial(memory);
        shown.store_partial(output);
    }
}

/// The vector at `unit` of each gate in `row`.
#[inline(always)]
pub(super) fn load_gates<S: Simd>(s: S, row: &[f32], units: usize, unit: usize) -> Gates<S> {
    let mut gates = [s.zero(); 4];
    for (index, gate) in gates.iter_mut().enumerate() {
        if let Some(values) = row.get(index * units..(index + 1) * units) {
            *gate = s.load_partial(&values[unit..]);
        }
    }
    gates
}
