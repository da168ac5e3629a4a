//! Transposes rows into a tile, and back.

use crate::scratch::Scratch;
use crate::simd::{Floats, Isa, MAX_LANES, Simd, dispatch};

/// How many columns are transposed at a time on their way out.
const STRIP: usize = 144;

/// Which vector of a tile each float of a row goes to.
pub struct Slots {
    pub of: Vec<u32>,
    /// The first columns of groups of `MAX_LANES`, by their slots. Neighbouring columns go to one set of the cache,
    /// where their writes would wait for each other.
    order: Vec<u32>,
}

impl Slots {
    pub fn new(of: Vec<u32>) -> Self {
        let mut order: Vec<_> = (0..of.len() as u32).step_by(MAX_LANES).collect();
        order.sort_by_key(|&column| of[column as usize]);
        Self { of, order }
    }
}

/// Puts `rows[lane][i] * window[i] * scale` into its slot of the tile, which with no slots is vector `i`.
///
/// The rows have one length. Lanes beyond the last row repeat it.
pub fn gather(isa: Isa, rows: &[&[f32]], window: Option<&[f32]>, scale: f32, slots: Option<&Slots>, tile: &mut [f32]) {
    dispatch!(isa, s => gather_with(s, rows, window, scale, slots, tile));
}

#[inline(always)]
fn gather_with<S: Simd>(
    s: S,
    rows: &[&[f32]],
    window: Option<&[f32]>,
    scale: f32,
    slots: Option<&Slots>,
    tile: &mut [f32],
) {
    let (len, scale) = (rows[0].len(), s.splat(scale));
    let rows: [&[f32]; MAX_LANES] = std::array::from_fn(|lane| &rows[lane.min(rows.len() - 1)][..len]);
    let mut square = [s.zero(); MAX_LANES];
    if len < S::LANES {
        let weights = if let Some(window) = window { s.load_partial(window) * scale } else { scale };
        for lane in 0..S::LANES {
            square[lane] = s.load_partial(rows[lane]) * weights;
        }
        s.transpose(&mut square);
        for (i, vector) in square[..len].iter().enumerate() {
            vector.store(&mut tile[slots.map_or(i, |slots| slots.of[i] as usize) * S::LANES..]);
        }
        return;
    }
    let per_group = MAX_LANES / S::LANES;
    for index in 0..len.div_ceil(MAX_LANES) * per_group {
        let group = slots.map_or(index / per_group * MAX_LANES, |slots| slots.order[index / per_group] as usize);
        // The last square overlaps the one before it, so that it is whole.
        let start = (group + index % per_group * S::LANES).min(len - S::LANES);
        let mut square = [s.zero(); MAX_LANES];
        let columns = start..start + S::LANES;
        let weights = if let Some(window) = window { s.load(&window[columns.clone()]) * scale } else { scale };
        for lane in 0..S::LANES {
            square[lane] = s.load(&rows[lane][columns.clone()]) * weights;
        }
        s.transpose(&mut square);
        let slots = slots.map(|slots| &slots.of[columns]);
        for i in 0..S::LANES {
            let slot = slots.map_or(start + i, |slots| slots[i] as usize);
            square[i].store(&mut tile[slot * S::LANES..(slot + 1) * S::LANES]);
        }
    }
}

/// Fills `rows`, which are `len` long and no more than the lanes, from the first `len` vectors of the tile.
pub fn scatter(isa: Isa, tile: &[f32], len: usize, rows: &mut [f32]) {
    dispatch!(isa, s => scatter_with(s, tile, len, rows));
}

#[inline(always)]
fn scatter_with<S: Simd>(s: S, tile: &[f32], len: usize, rows: &mut [f32]) {
    if len < S::LANES {
        for (lane, row) in rows.chunks_exact_mut(len).enumerate() {
            row.iter_mut().zip(tile[lane..].iter().step_by(S::LANES)).for_each(|(to, from)| *to = *from);
        }
        return;
    }
    // Rows often lie a power of two apart, where writing all of them in step would thrash one set of the cache.
    let mut strip = Scratch::<f32>::new(S::LANES * STRIP);
    let (strip, _) = strip[..S::LANES * STRIP].as_chunks_mut::<STRIP>();
    let mut first = 0;
    while first < len {
        let width = if len - first <= STRIP { len - first } else { STRIP - MAX_LANES };
        for start in (0..width).step_by(S::LANES).map(|start| start.min(width - S::LANES)) {
            let vectors = &tile[(first + start) * S::LANES..][..S::LANES * S::LANES];
            let mut square = [s.zero(); MAX_LANES];
            for i in 0..S::LANES {
                square[i] = s.load(&vectors[i * S::LANES..]);
            }
            s.transpose(&mut square);
            for lane in 0..S::LANES {
                square[lane].store(&mut strip[lane][start..start + S::LANES]);
            }
        }
        for (row, strip) in rows.chunks_exact_mut(len).zip(&*strip) {
            row[first..first + width].copy_from_slice(&strip[..width]);
        }
        first += width;
    }
}
