//! A mixed-radix FFT that runs in place on a tile, by decimation in time.
#![allow(unsafe_code)]

use std::f64::consts::TAU;

use num_complex::Complex32;

use super::Transform;
use super::ahead::Ahead;
use super::butterflies::{Pair, butterfly};
use super::plan::Batch;
use super::tile::{self, Slots};
use crate::simd::{Floats, Isa, Simd, dispatch};

/// Beyond this many complex points a tile outgrows the second-level cache, and rustfft is faster.
const MAX_POINTS: usize = 4096;
/// The early passes run block by block, on this many floats, to stay in the first-level cache.
const BLOCK_FLOATS: usize = 1 << 13;

/// A real transform of even length runs as a complex one of half the length, on its even and odd samples.
/// One of odd length runs as a complex one whose imaginary parts are zero.
pub struct LaneFft {
    transform: Transform,
    points: usize,
    passes: Vec<Pass>,
    /// Where in the tile each float of the input goes. The order of an inverse's input is also reversed, which makes it
    /// a forward transform.
    slots: Slots,
    /// For a real transform, the factor that relates bin `k` to bin `points - k`, from `k = 1`.
    mirror_twiddles: Vec<Complex32>,
}

/// Joins `radix` transforms of `span` points each.
struct Pass {
    radix: usize,
    span: usize,
    roots: Vec<Complex32>,
    /// `radix - 1` factors for each butterfly of a block but the first.
    twiddles: Vec<Complex32>,
}

impl LaneFft {
    /// None if the length does not suit.
    pub fn new(transform: Transform) -> Option<Self> {
        let Transform { len, real, inverse } = transform;
        let halved = real && len.is_multiple_of(2);
        let points = if halved { len / 2 } else { len };
        if (real && inverse && !halved) || points > MAX_POINTS {
            return None;
        }
        let mut span = 1;
        let mut passes = Vec::new();
        for radix in radices(points)? {
            let twiddles = (1..span).flat_map(|j| (1..radix).map(move |q| root(j * q, span * radix))).collect();
            passes.push(Pass { radix, span, roots: (0..radix).map(|k| root(k, radix)).collect(), twiddles });
            span *= radix;
        }
        let slot = |index: usize| {
            let index = if inverse { (points - index) % points } else { index };
            let digit = |(rest, slot), pass: &Pass| (rest / pass.radix, slot + rest % pass.radix * pass.span);
            passes.iter().rev().fold((index, 0), digit).1
        };
        let nyquist = (real && inverse).then_some(points);
        let parts = if real && !halved { 1 } else { 2 };
        let slots = (0..points).map(slot).chain(nyquist).flat_map(|at| (2 * at as u32..).take(parts)).collect();
        let mirror_twiddles = (1..=if halved { points / 2 } else { 0 })
            .map(|k| root(k, len) * -Complex32::I)
            .map(|twiddle| if inverse { twiddle.conj() } else { twiddle })
            .collect();
        Some(Self { transform, points, passes, slots: Slots::new(slots), mirror_twiddles })
    }

    /// The vectors that its tile must hold.
    pub fn tile_len(&self) -> usize {
        2 * self.points + 2
    }

    /// Leaves the transforms of the batch at the start of `tile`.
    pub fn run(&self, isa: Isa, batch: &Batch, ahead: &mut Ahead, tile: &mut [f32]) {
        let Batch { rows, window, scale, .. } = *batch;
        let Transform { len, real, inverse } = self.transform;
        let halved = self.points < len;
        let scale = if halved && !inverse { scale / 2.0 } else { scale };
        if real && !halved {
            tile.fill(0.0);
        }
        tile::gather(isa, rows, window, scale, Some(&self.slots), tile);
        if halved && inverse {
            dispatch!(isa, s => self.join_halves(s, tile));
        }
        let point = 2 * isa.lanes();
        let points = &mut tile[..self.points * point];
        let early = self.passes.partition_point(|pass| pass.radix * pass.span * point <= BLOCK_FLOATS);
        let (early, late) = self.passes.split_at(early);
        for block in points.chunks_exact_mut(late.first().map_or(self.points, |pass| pass.span) * point) {
            early.iter().for_each(|pass| pass.run(isa, block, ahead));
        }
        late.iter().for_each(|pass| pass.run(isa, points, ahead));
        if halved && !inverse {
            dispatch!(isa, s => self.split_halves(s, tile));
        }
    }

    /// From the transform of `even + i * odd` to twice the spectrum of the real signal.
    #[inline(always)]
    fn split_halves<S: Simd>(&self, s: S, tile: &mut [f32]) {
        let first = load(s, tile, 0);
        let (re, im) = (first.re + first.re, first.im + first.im);
        store::<S>(tile, 0, Pair { re: re + im, im: s.zero() });
        store::<S>(tile, self.points, Pair { re: re - im, im: s.zero() });
        for (k, &twiddle) in (1..).zip(&self.mirror_twiddles) {
            mirror(s, tile, k, self.points - k, twiddle);
        }
    }

    /// The reverse, on bins that lie in their slots. It ignores the imaginary parts of the first and the last.
    #[inline(always)]
    fn join_halves<S: Simd>(&self, s: S, tile: &mut [f32]) {
        let (first, last) = (load(s, tile, 0).re, load(s, tile, self.points).re);
        store::<S>(tile, 0, Pair { re: first + last, im: first - last });
        for (k, &twiddle) in (1..).zip(&self.mirror_twiddles) {
            let (low, high) = (self.slots.of[2 * k] / 2, self.slots.of[2 * (self.points - k)] / 2);
            mirror(s, tile, low as usize, high as usize, twiddle);
        }
    }
}

#[inline(always)]
fn mirror<S: Simd>(s: S, tile: &mut [f32], low: usize, high: usize, twiddle: Complex32) {
    let (a, b) = (load(s, tile, low), load(s, tile, high));
    let even = Pair { re: a.re + b.re, im: a.im - b.im };
    let odd = Pair { re: a.re - b.re, im: a.im + b.im }.times(s, twiddle);
    store::<S>(tile, low, even + odd);
    store::<S>(tile, high, Pair { re: even.re - odd.re, im: odd.im - even.im });
}

#[inline(always)]
fn load<S: Simd>(s: S, tile: &[f32], point: usize) -> Pair<S::F32> {
    let (re, im) = tile[2 * point * S::LANES..][..2 * S::LANES].split_at(S::LANES);
    Pair { re: s.load(re), im: s.load(im) }
}

#[inline(always)]
fn store<S: Simd>(tile: &mut [f32], point: usize, value: Pair<S::F32>) {
    let (re, im) = tile[2 * point * S::LANES..][..2 * S::LANES].split_at_mut(S::LANES);
    value.re.store(re);
    value.im.store(im);
}

impl Pass {
    fn run(&self, isa: Isa, points: &mut [f32], ahead: &mut Ahead) {
        match self.radix {
            2 => dispatch!(isa, s => self.run_radix::<_, 2>(s, points, ahead)),
            3 => dispatch!(isa, s => self.run_radix::<_, 3>(s, points, ahead)),
            4 => dispatch!(isa, s => self.run_radix::<_, 4>(s, points, ahead)),
            5 => dispatch!(isa, s => self.run_radix::<_, 5>(s, points, ahead)),
            7 => dispatch!(isa, s => self.run_radix::<_, 7>(s, points, ahead)),
            _ => dispatch!(isa, s => self.run_radix::<_, 8>(s, points, ahead)),
        }
    }

    #[inline(always)]
    fn run_radix<S: Simd, const R: usize>(&self, s: S, points: &mut [f32], ahead: &mut Ahead) {
        let roots: [Complex32; R] = std::array::from_fn(|k| self.roots[k]);
        let stride = self.span * 2 * S::LANES;
        // A copy stays in registers. Each pass fetches half a tile, which spreads the whole over the passes.
        let mut rest = ahead.clone();
        for block in points.chunks_exact_mut(R * stride) {
            let block = block.as_mut_ptr();
            // SAFETY: the block has `R` runs of `span` points, and this is the first point of the first.
            unsafe { join(s, block, stride, None, &roots) };
            rest.fetch(R * S::LANES);
            for (j, twiddles) in (1..self.span).zip(self.twiddles.chunks_exact(R - 1)) {
                // SAFETY: as above, with `j < span`.
                unsafe { join(s, block.add(j * 2 * S::LANES), stride, Some(twiddles), &roots) };
                rest.fetch(R * S::LANES);
            }
        }
        *ahead = rest;
    }
}

/// One butterfly.
///
/// # Safety
/// `first` and the `R - 1` points after it, `stride` floats apart, must be valid for reading and writing.
#[inline(always)]
unsafe fn join<S: Simd, const R: usize>(
    s: S,
    first: *mut f32,
    stride: usize,
    twiddles: Option<&[Complex32]>,
    roots: &[Complex32; R],
) {
    let mut x = [Pair { re: s.zero(), im: s.zero() }; R];
    for (q, x) in x.iter_mut().enumerate() {
        // SAFETY: the caller's promise.
        *x =
            unsafe { Pair { re: s.load_ptr(first.add(q * stride)), im: s.load_ptr(first.add(q * stride + S::LANES)) } };
    }
    if let Some(twiddles) = twiddles {
        for q in 1..R {
            x[q] = x[q].times(s, twiddles[q - 1]);
        }
    }
    butterfly(s, &mut x, roots);
    for (q, x) in x.iter().enumerate() {
        // SAFETY: the caller's promise.
        unsafe {
            s.store_ptr(first.add(q * stride), x.re);
            s.store_ptr(first.add(q * stride + S::LANES), x.im);
        }
    }
}

/// The factors of `points`, largest first because the first pass needs no twiddles. None if a prime factor is above 7.
fn radices(mut points: usize) -> Option<Vec<usize>> {
    let mut radices = Vec::new();
    for radix in [8, 7, 5, 4, 3, 2] {
        // 4 x 4 is faster than 8 x 2.
        while points.is_multiple_of(radix) && !(radix == 8 && points.trailing_zeros() == 4) {
            radices.push(radix);
            points /= radix;
        }
    }
    // Ending on a large radix leaves the fewest passes that span the whole tile.
    if let [_, rest @ ..] = &mut radices[..] {
        rest.reverse();
    }
    (points == 1).then_some(radices)
}

/// `exp(-2 pi i k / n)`
fn root(k: usize, n: usize) -> Complex32 {
    let (sin, cos) = (-TAU * k as f64 / n as f64).sin_cos();
    Complex32::new(cos as f32, sin as f32)
}
