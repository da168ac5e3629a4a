//! Chooses between tiles and rustfft for each batch of `f32` rows, and keeps the plans in use.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::ahead::Ahead;
use super::lanes::LaneFft;
use super::serial::Serial;
use super::{Transform, tile};
use crate::scratch::Scratch;
use crate::simd::{Isa, MAX_LANES};

const MAX_CACHED_PLANS: usize = 64;
/// Plans hold tables in proportion to their lengths. The newest is kept whatever its length.
const MAX_CACHED_POINTS: usize = 1 << 22;

pub static PLANS: Cache<Plan> = Cache::new();

/// One row for each lane, at most.
pub type Rows<'a> = SmallVec<[&'a [f32]; MAX_LANES]>;

/// Rows to transform, each multiplied by `window * scale`.
pub struct Batch<'a> {
    pub rows: &'a [&'a [f32]],
    pub window: Option<&'a [f32]>,
    pub scale: f32,
    /// What the batch after this one will read.
    pub next: &'a [f32],
}

pub struct Plan {
    transform: Transform,
    lanes: Option<LaneFft>,
    serial: OnceLock<Serial<f32>>,
}

impl Plan {
    pub fn cached(transform: Transform) -> Arc<Self> {
        PLANS.get(transform, |transform| Self { transform, lanes: LaneFft::new(transform), serial: OnceLock::new() })
    }

    pub fn has_tiles(&self) -> bool {
        self.lanes.is_some()
    }

    /// Fills each row of `output` with the transform of a row.
    pub fn to_rows(&self, isa: Isa, batch: &Batch, output: &mut [f32]) {
        let Batch { rows, window, scale, .. } = *batch;
        if self.lanes_for(isa, rows).is_some() {
            tile::scatter(isa, &self.to_tile(isa, batch, output), self.transform.widths().1, output);
        } else {
            self.serial.get_or_init(|| Serial::new(self.transform)).run(rows.iter().copied(), window, scale, output);
        }
    }

    /// A tile that starts with those transforms. `target` is the memory that they are bound for.
    pub fn to_tile(&self, isa: Isa, batch: &Batch, target: &[f32]) -> Scratch<f32> {
        if let Some(fft) = self.lanes_for(isa, batch.rows) {
            let mut tile = Scratch::new(fft.tile_len() * isa.lanes());
            fft.run(isa, batch, &mut Ahead::new(target, batch.next), &mut tile);
            return tile;
        }
        let width = self.transform.widths().1;
        let (mut tile, mut results) = (Scratch::new(width * isa.lanes()), Scratch::new(width * batch.rows.len()));
        self.to_rows(isa, batch, &mut results);
        tile::gather(isa, &results.chunks_exact(width).collect::<Rows>(), None, 1.0, None, &mut tile);
        tile
    }

    /// A tile costs the same however few of its lanes are in use.
    fn lanes_for(&self, isa: Isa, rows: &[&[f32]]) -> Option<&LaneFft> {
        self.lanes.as_ref().filter(|_| rows.len() * 4 > isa.lanes())
    }
}

/// The plans that were used last, newest first.
pub struct Cache<P>(Mutex<Vec<(Transform, Arc<P>)>>);

impl<P> Cache<P> {
    pub const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    pub fn clear(&self) {
        self.0.lock().clear();
    }

    pub fn get(&self, transform: Transform, make: fn(Transform) -> P) -> Arc<P> {
        let mut plans = self.0.lock();
        if let Some(index) = plans.iter().position(|(key, _)| *key == transform) {
            plans[..=index].rotate_right(1);
            return plans[0].1.clone();
        }
        drop(plans);
        let plan = Arc::new(make(transform));
        let mut plans = self.0.lock();
        let mut points = transform.len;
        plans.truncate(MAX_CACHED_PLANS - 1);
        plans.retain(|(key, _)| {
            points += key.len;
            points <= MAX_CACHED_POINTS
        });
        plans.insert(0, (transform, plan.clone()));
        plan
    }
}
