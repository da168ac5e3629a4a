//! Large batches of tiny systems of equations, with one system in each lane of a vector.

use std::array::from_fn;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use unjit_graph::DType;
use unjit_kernels::Threads;
use unjit_kernels::simd::with_vectors;

use crate::{Buffer, Result, Tensor};

const LANES: usize = 8;
const LARGEST_SIDE: usize = 12;
/// The groups of systems that are worth a thread.
const GRAIN: usize = 16;

/// One entry of each system.
type Entry = [f64; LANES];

/// The results of [`Routine::Solve`](unjit_linalg::Routine::Solve). None if a system is singular, or if they do not suit.
pub(super) fn solve(threads: Threads, a: &Tensor, b: &Tensor) -> Result<Option<[Tensor; 2]>> {
    let (side, sides) = (a.size(-1)?, b.size(-1)?);
    if a.dtype() != DType::F64 || side.max(sides) > LARGEST_SIDE || b.numel() == 0 || b.numel() < LANES * side * sides {
        return Ok(None);
    }
    let (matrices, rights, mut out) = (a.elements::<f64>()?, b.elements::<f64>()?, Buffer::<f64>::new(b.sizes())?);
    let (each, width, is_singular) = (side * sides, side + sides, AtomicBool::new(false));
    threads.for_rows(&mut out, LANES * each, GRAIN, |first, out| {
        let mut rows = vec![[0.0; LANES]; side * width];
        for (first, out) in (first * LANES..).step_by(LANES).zip(out.chunks_mut(LANES * each)) {
            for lane in 0..LANES {
                // The last system fills the lanes that are left over.
                let system = first + lane.min(out.len() / each - 1);
                let given = matrices[system * side * side..].chunks(side).zip(rights[system * each..].chunks(sides));
                for (row, (left, right)) in rows.chunks_exact_mut(width).zip(given) {
                    row.iter_mut().zip(left).for_each(|(entry, &value)| entry[lane] = value);
                    row[side..].iter_mut().zip(right).for_each(|(entry, &value)| entry[lane] = value);
                }
            }
            if !with_vectors(
                #[inline(always)]
                || eliminate(&mut rows, side, width),
            ) {
                is_singular.store(true, Relaxed);
            }
            for (lane, solution) in out.chunks_exact_mut(each).enumerate() {
                for (out, row) in solution.chunks_exact_mut(sides).zip(rows.chunks_exact(width)) {
                    out.iter_mut().zip(&row[side..]).for_each(|(out, entry)| *out = entry[lane]);
                }
            }
        }
    });
    let batch = &b.sizes()[..b.rank() - 2];
    let results = [Tensor::new(out, b.sizes())?, Tensor::new(Buffer::<f64>::zeros(batch)?, batch)?];
    Ok((!is_singular.into_inner()).then_some(results))
}

/// Takes `factor` times `other` from `row`.
#[inline(always)]
fn subtract(row: &mut [Entry], factor: Entry, other: &[Entry]) {
    for (entry, other) in row.iter_mut().zip(other) {
        *entry = from_fn(|lane| entry[lane] - factor[lane] * other[lane]);
    }
}

/// Gaussian elimination with partial pivoting, which leaves the solutions in place of the right sides. Returns whether
/// every pivot was an ordinary number.
#[inline(always)]
fn eliminate(rows: &mut [Entry], side: usize, width: usize) -> bool {
    let mut is_regular = true;
    for step in 0..side {
        let (top, below) = rows[step * width..].split_at_mut(width);
        let top = &mut top[step..];
        for row in below.chunks_exact_mut(width) {
            let swaps: [u64; LANES] = from_fn(|lane| if row[step][lane].abs() > top[0][lane].abs() { !0 } else { 0 });
            for (upper, lower) in top.iter_mut().zip(&mut row[step..]) {
                let change: [u64; LANES] =
                    from_fn(|lane| (upper[lane].to_bits() ^ lower[lane].to_bits()) & swaps[lane]);
                *upper = from_fn(|lane| f64::from_bits(upper[lane].to_bits() ^ change[lane]));
                *lower = from_fn(|lane| f64::from_bits(lower[lane].to_bits() ^ change[lane]));
            }
        }
        is_regular &= top[0].iter().all(|pivot| pivot.is_normal());
        for row in below.chunks_exact_mut(width) {
            let factor = from_fn(|lane| row[step][lane] / top[0][lane]);
            subtract(&mut row[step + 1..], factor, &top[1..]);
        }
    }
    for step in (0..side).rev() {
        let (above, own) = rows[..(step + 1) * width].split_at_mut(step * width);
        let pivot = own[step];
        own[side..].iter_mut().for_each(|entry| *entry = from_fn(|lane| entry[lane] / pivot[lane]));
        for row in above.chunks_exact_mut(width) {
            let factor = row[step];
            subtract(&mut row[side..], factor, &own[side..]);
        }
    }
    is_regular
}
