//! Transposes rows into a tile, and back.

use crate::simd::{Floats, Isa, MAX_LANES, Simd, dispatch};

/// Puts `rows[lane][i] * window[i] * scale` into vector `slots[i]` of the tile, or into vector `i` with no slots.
///
/// The rows have one length. Lanes beyond the last row repeat it.
pub fn gather(isa: Isa, rows: &[&[f32]], window: Option<&[f32]>, scale: f32, slots: Option<&[u32]>, tile: &mut [f32]) {
    dispatch!(isa, s => gather_with(s, rows, window, scale, slots, tile));
}

#[inline(always)]
fn gather_with<S: Simd>(
    s: S,
    rows: &[&[f32]],
    window: Option<&[f32]>,
    scale: f32,
    slots: Option<&[u32]>,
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
            vector.store(&mut tile[slots.map_or(i, |slots| slots[i] as usize) * S::LANES..]);
        }
        return;
    }
    for start in squares::<S>(len) {
        let mut square = [s.zero(); MAX_LANES];
        let columns = start..start + S::LANES;
        let weights = if let Some(window) = window { s.load(&window[columns.clone()]) * scale } else { scale };
        for lane in 0..S::LANES {
            square[lane] = s.load(&rows[lane][columns.clone()]) * weights;
        }
        s.transpose(&mut square);
        let slots = slots.map(|slots| &slots[columns]);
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
    for start in squares::<S>(len) {
        let vectors = &tile[start * S::LANES..][..S::LANES * S::LANES];
        let mut square = [s.zero(); MAX_LANES];
        for i in 0..S::LANES {
            square[i] = s.load(&vectors[i * S::LANES..]);
        }
        s.transpose(&mut square);
        for (lane, vector) in square[..S::LANES].iter().enumerate() {
            if let Some(to) = rows.get_mut(lane * len + start..lane * len + start + S::LANES) {
                vector.store(to);
            }
        }
    }
}

/// Where each square starts. The last overlaps the one before it, so that it is whole.
#[inline(always)]
fn squares<S: Simd>(len: usize) -> impl Iterator<Item = usize> {
    (0..len.div_ceil(S::LANES)).map(move |index| (index * S::LANES).min(len - S::LANES))
}
