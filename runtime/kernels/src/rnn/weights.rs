//! A cell's weights, laid out so that one pass yields every gate of a vector of units.

use super::cell::{Cell, Gates};
use crate::aligned::Aligned;
use crate::gemm::Matrix;
use crate::simd::{Floats, Isa, Simd};

/// The most rows that [`GateWeights::multiply`] takes.
pub(super) const MAX_ROWS: usize = 6;

/// One of a cell's two matrices, with its bias.
pub struct GateWeights {
    pub(super) isa: Isa,
    pub(super) cell: Cell,
    pub(super) units: usize,
    pub(super) depth: usize,
    /// Sizes `[blocks, 1 + depth, gates, lanes]`. Each block starts with its bias.
    panels: Aligned<f32>,
}

impl GateWeights {
    /// `weight` has sizes `[gates * units, depth]`, and neither is zero.
    pub fn new(cell: Cell, weight: &[f32], depth: usize, bias: Option<&[f32]>) -> Self {
        Self::for_isa(Isa::best(), cell, weight, depth, bias)
    }

    pub(super) fn for_isa(isa: Isa, cell: Cell, weight: &[f32], depth: usize, bias: Option<&[f32]>) -> Self {
        let (lanes, gates) = (isa.lanes(), cell.gates());
        let (units, width) = (weight.len() / depth / gates, gates * lanes);
        let mut panels = Aligned::zeroed(units.div_ceil(lanes) * (1 + depth) * width);
        for (block, panel) in panels.chunks_exact_mut((1 + depth) * width).enumerate() {
            let count = lanes.min(units - block * lanes);
            for gate in 0..gates {
                let (first, panel) = (gate * units + block * lanes, &mut panel[gate * lanes..]);
                if let Some(bias) = bias {
                    panel[..count].copy_from_slice(&bias[first..first + count]);
                }
                let rows = Matrix::new(&weight[first * depth..], count, depth, depth);
                rows.transposed().copy_to(&mut panel[width..], width);
            }
        }
        Self { isa, cell, units, depth, panels }
    }

    pub fn units(&self) -> usize {
        self.units
    }

    pub fn depth(&self) -> usize {
        self.depth
    }

    /// Computes the gates of one block of units, for as many rows of `input` as `gates` has room for.
    #[inline(always)]
    pub(super) fn multiply<S: Simd>(&self, s: S, block: usize, input: &[f32], gates: &mut [Gates<S>]) {
        s.vectorize(
            #[inline(always)]
            || match self.cell.gates() {
                4 => self.multiply_rows::<S, 4>(s, block, input, gates),
                3 => self.multiply_rows::<S, 3>(s, block, input, gates),
                _ => self.multiply_rows::<S, 1>(s, block, input, gates),
            },
        );
    }

    #[inline(always)]
    fn multiply_rows<S: Simd, const GATES: usize>(&self, s: S, block: usize, input: &[f32], gates: &mut [Gates<S>]) {
        let len = (1 + self.depth) * GATES * S::LANES;
        let panel = &self.panels[block * len..][..len];
        let mut row = 0;
        while row < gates.len() {
            let (input, gates) = (&input[row * self.depth..], &mut gates[row..]);
            row += match gates.len() {
                MAX_ROWS if S::REGISTERS >= 32 => tile::<S, GATES, MAX_ROWS>(s, panel, input, gates),
                1 => tile::<S, GATES, 1>(s, panel, input, gates),
                2 | 4 => tile::<S, GATES, 2>(s, panel, input, gates),
                _ => tile::<S, GATES, 3>(s, panel, input, gates),
            };
        }
    }
}

/// Returns how many rows it did.
#[inline(always)]
fn tile<S: Simd, const GATES: usize, const ROWS: usize>(
    s: S,
    panel: &[f32],
    input: &[f32],
    gates: &mut [Gates<S>],
) -> usize {
    let (bias, weights) = panel.split_at(GATES * S::LANES);
    let depth = weights.len() / (GATES * S::LANES);
    // A small tile has too few sums to hide the latency of an addition, so it keeps several sets of them.
    let sets = const {
        if GATES * ROWS <= 2 {
            4
        } else if GATES * ROWS <= 4 {
            2
        } else {
            1
        }
    };
    let (mut sums, mut rows) = ([[[s.zero(); GATES]; ROWS]; 4], [input; ROWS]);
    for (index, row) in rows.iter_mut().enumerate() {
        *row = &input[index * depth..][..depth];
    }
    let rounds = weights.chunks_exact(sets * GATES * S::LANES);
    for (step, weights) in (depth / sets * sets..depth).zip(rounds.remainder().chunks_exact(GATES * S::LANES)) {
        add_step(s, &mut sums[0], &rows, step, weights);
    }
    for (round, weights) in (0..depth / sets).zip(rounds) {
        for set in 0..sets {
            add_step(s, &mut sums[set], &rows, round * sets + set, &weights[set * GATES * S::LANES..]);
        }
    }
    for row in 0..ROWS {
        for gate in 0..GATES {
            gates[row][gate] = s.load(&bias[gate * S::LANES..]);
            for sums in &sums[..sets] {
                gates[row][gate] = gates[row][gate] + sums[row][gate];
            }
        }
    }
    ROWS
}

#[inline(always)]
fn add_step<S: Simd, const GATES: usize, const ROWS: usize>(
    s: S,
    sums: &mut [[S::F32; GATES]; ROWS],
    rows: &[&[f32]; ROWS],
    step: usize,
    weights: &[f32],
) {
    for gate in 0..GATES {
        let weight = s.load(&weights[gate * S::LANES..]);
        for row in 0..ROWS {
            sums[row][gate] = s.splat(rows[row][step]).mul_add(weight, sums[row][gate]);
        }
    }
}
