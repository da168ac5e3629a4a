//! The innermost loop: one tile of the output, summed in registers.
#![allow(unsafe_code)]
// Indices that the compiler unrolls are what keeps the sums in registers.
#![allow(clippy::needless_range_loop)]

use std::ptr::null;

use super::Matrix;
use super::pack::{panel_vectors, panel_width};
use crate::simd::{Floats, Isa, Simd, dispatch, prefetch};

pub const MAX_ROWS: usize = 6;

/// The operands of one tile. Strides count floats.
#[derive(Clone, Copy)]
pub struct Tile {
    /// Row `r` of the left operand is `segments` runs of `len` floats; run `i` starts `offset` floats after the address
    /// in `a[r * a_stride + i]`.
    pub a: *const usize,
    pub a_stride: usize,
    pub segments: usize,
    pub offset: usize,
    pub len: usize,
    /// The address of a run of zeros, which need not be multiplied.
    pub zeros: usize,
    /// `segments * len` rows of the tile's width.
    pub b: *const f32,
    pub b_stride: usize,
    pub c: *mut f32,
    pub c_stride: usize,
    /// Whether the sums start from `c`.
    pub accumulate: bool,
    /// Null if there is none, as is `residual`.
    pub bias: *const f32,
    pub residual: *const f32,
    pub residual_stride: usize,
    pub clamp: Option<[f32; 2]>,
    /// Memory that a later tile needs, fetched meanwhile: it advances by `ahead_step` bytes every two rows of `b`.
    pub ahead: *const f32,
    pub ahead_step: usize,
}

impl Tile {
    /// A plain product with `b`, of rows in one segment. `a` is still to be set.
    #[inline(always)]
    pub fn new(b: Matrix, c: *mut f32, c_stride: usize) -> Self {
        Self {
            a: null(),
            a_stride: 1,
            segments: 1,
            offset: 0,
            len: b.rows(),
            zeros: 0,
            b: b.data().as_ptr(),
            b_stride: b.strides()[0],
            c,
            c_stride,
            accumulate: false,
            bias: null(),
            residual: null(),
            residual_stride: 0,
            clamp: None,
            ahead: b.data().as_ptr(),
            ahead_step: 0,
        }
    }

    /// The same products, to be stored in `c` with nothing added.
    pub fn plain(&self, c: *mut f32, c_stride: usize) -> Self {
        Self { c, c_stride, accumulate: false, bias: null(), residual: null(), clamp: None, ..*self }
    }

    /// # Safety
    /// The pointers must be valid as their fields describe, for this many rows and vectors, and nothing else may be
    /// using that part of `c`.
    #[inline]
    pub unsafe fn run(&self, isa: Isa, rows: usize, vectors: usize) {
        // SAFETY: the caller's promise.
        dispatch!(isa, s => unsafe { self.by_width(s, rows, vectors) });
    }

    #[inline(always)]
    unsafe fn by_width<S: Simd>(&self, s: S, rows: usize, vectors: usize) {
        // SAFETY: as for `run`.
        unsafe {
            if const { panel_vectors::<S>() == 4 } {
                match vectors {
                    4 => return self.by_height::<S, 4>(s, rows),
                    3 => return self.by_height::<S, 3>(s, rows),
                    _ => {}
                }
            }
            if vectors == 2 { self.by_height::<S, 2>(s, rows) } else { self.by_height::<S, 1>(s, rows) }
        }
    }

    #[inline(always)]
    unsafe fn by_height<S: Simd, const V: usize>(&self, s: S, rows: usize) {
        let kernel = match rows {
            1 => kernel::<S, 1, V>,
            2 => kernel::<S, 2, V>,
            3 => kernel::<S, 3, V>,
            4 => kernel::<S, 4, V>,
            5 => kernel::<S, 5, V>,
            _ => kernel::<S, MAX_ROWS, V>,
        };
        // SAFETY: as for `run`.
        unsafe { kernel(s, self) }
    }
}

/// The heights of the tiles that cover `rows` rows, as even as can be.
#[inline(always)]
pub fn tile_heights(rows: usize) -> impl ExactSizeIterator<Item = usize> {
    let tiles = rows.div_ceil(MAX_ROWS);
    let (short, tall_tiles) = if tiles <= 1 { (rows, 0) } else { (rows / tiles, rows % tiles) };
    (0..tiles).map(move |index| short + usize::from(index < tall_tiles))
}

/// The addresses of a matrix's rows from `first` on. Those past its end are not to be read.
#[inline(always)]
pub fn row_addresses(matrix: Matrix, first: usize) -> [usize; MAX_ROWS] {
    std::array::from_fn(|r| matrix.data().as_ptr().wrapping_add((first + r) * matrix.strides()[0]).expose_provenance())
}

/// Writes or adds `a × b` to the dense `out`, and fetches `ahead` meanwhile. `b` is a panel of whole vectors.
pub fn multiply_in_cache(isa: Isa, a: Matrix, b: Matrix, out: &mut [f32], accumulate: bool, ahead: &[f32]) {
    let (depth, width, vectors) = (b.rows(), b.columns(), b.columns() >> isa.lanes().ilog2());
    assert!(a.columns() == depth && a.strides()[1] == 1 && b.strides()[1] == 1 && a.rows() * width <= out.len());
    assert!(vectors > 0 && vectors * isa.lanes() == width && width <= panel_width(isa));
    let heights = tile_heights(a.rows());
    let ahead_step = (2 * size_of_val(ahead)).div_ceil((heights.len() * depth).max(1));
    let mut tile = Tile { accumulate, ..Tile::new(b, out.as_mut_ptr(), width) };
    if ahead_step > 0 {
        (tile.ahead, tile.ahead_step) = (ahead.as_ptr(), ahead_step.min(64));
    }
    let mut row = 0;
    for height in heights {
        let addresses = row_addresses(a, row);
        tile.a = addresses.as_ptr();
        // SAFETY: the sizes were checked above, and `out` is borrowed mutably.
        unsafe { tile.run(isa, height, vectors) };
        tile.c = tile.c.wrapping_add(height * width);
        tile.ahead = tile.ahead.wrapping_byte_add(tile.ahead_step * depth / 2);
        row += height;
    }
}

#[inline(never)]
unsafe fn kernel<S: Simd, const R: usize, const V: usize>(s: S, tile: &Tile) {
    // SAFETY: as for `Tile::run`.
    s.vectorize(
        #[inline(always)]
        || unsafe { multiply::<S, R, V>(s, tile) },
    );
}

#[inline(always)]
unsafe fn multiply<S: Simd, const R: usize, const V: usize>(s: S, tile: &Tile) {
    // A small tile has too few sums to hide the latency of an addition, so it keeps several sets of them.
    let sets = const {
        if R * V <= 2 {
            4
        } else if R <= 2 || V == 1 {
            2
        } else {
            1
        }
    };
    let mut sums = [[[s.zero(); V]; R]; 4];
    // SAFETY: every access lies in the rows and vectors that `Tile::run`'s caller vouches for.
    unsafe {
        for r in 0..R {
            for v in 0..V {
                let c = tile.c.add(r * tile.c_stride + v * S::LANES);
                if tile.accumulate {
                    sums[0][r][v] = s.load_ptr(c);
                } else if (v * S::LANES).is_multiple_of(16) {
                    prefetch::<1>(c);
                    if !tile.residual.is_null() {
                        prefetch::<1>(tile.residual.add(r * tile.residual_stride + v * S::LANES));
                    }
                }
            }
        }

        let (len, b_stride, ahead_step, mut ahead) = (tile.len, tile.b_stride, tile.ahead_step, tile.ahead);
        for segment in 0..tile.segments {
            let (mut a, mut all_zero) = ([null::<f32>(); R], true);
            for r in 0..R {
                let address = *tile.a.add(r * tile.a_stride + segment);
                all_zero &= address == tile.zeros;
                a[r] = std::ptr::with_exposed_provenance::<f32>(address).wrapping_add(tile.offset);
            }
            if all_zero {
                continue;
            }
            let (mut b, mut k) = (tile.b.wrapping_add(segment * len * b_stride), 0);
            macro_rules! step {
                ($i:literal) => {
                    add_products(s, &mut sums[$i % sets], &a, k + $i, b);
                    b = b.wrapping_add(b_stride);
                };
            }
            while k + 4 <= len {
                step!(0);
                prefetch::<2>(ahead);
                step!(1);
                step!(2);
                prefetch::<2>(ahead.wrapping_byte_add(ahead_step));
                step!(3);
                ahead = ahead.wrapping_byte_add(2 * ahead_step);
                k += 4;
            }
            while k < len {
                step!(0);
                k += 1;
            }
        }

        macro_rules! update {
            (|$r:ident, $v:ident, $sum:ident| $value:expr) => {
                for $r in 0..R {
                    for $v in 0..V {
                        let $sum = sums[0][$r][$v];
                        sums[0][$r][$v] = $value;
                    }
                }
            };
        }
        for set in 1..sets {
            update!(|r, v, sum| sum + sums[set][r][v]);
        }
        if !tile.bias.is_null() {
            update!(|r, v, sum| sum + s.load_ptr(tile.bias.add(v * S::LANES)));
        }
        if !tile.residual.is_null() {
            update!(|r, v, sum| sum + s.load_ptr(tile.residual.add(r * tile.residual_stride + v * S::LANES)));
        }
        if let Some([low, high]) = tile.clamp {
            update!(|r, v, sum| sum.clamp(s.splat(low), s.splat(high)));
        }
        let (c, c_stride) = (tile.c, tile.c_stride);
        for r in 0..R {
            for v in 0..V {
                s.store_ptr(c.add(r * c_stride + v * S::LANES), sums[0][r][v]);
            }
        }
    }
}

#[inline(always)]
unsafe fn add_products<S: Simd, const R: usize, const V: usize>(
    s: S,
    sums: &mut [[S::F32; V]; R],
    a: &[*const f32; R],
    k: usize,
    b: *const f32,
) {
    let mut row = [s.zero(); V];
    for v in 0..V {
        // SAFETY: `b` is a row of the tile's width.
        row[v] = unsafe { s.load_ptr(b.add(v * S::LANES)) };
    }
    for r in 0..R {
        // SAFETY: `k` is below the length of the runs.
        let factor = s.splat(unsafe { *a[r].add(k) });
        for v in 0..V {
            sums[r][v] = factor.mul_add(row[v], sums[r][v]);
        }
    }
}
