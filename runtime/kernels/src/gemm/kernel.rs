//! The innermost loop: a column of tiles of the output, each summed in registers.
#![allow(unsafe_code)]
// Indices that the compiler unrolls are what keeps the sums in registers.
#![allow(clippy::needless_range_loop)]

use std::ptr::null;

use super::Matrix;
use super::pack::{panel_vectors, panel_width, whole_vectors};
use crate::simd::{Floats, Isa, MAX_LANES, Simd, dispatch, prefetch};

pub const MAX_ROWS: usize = 6;

/// The operands of tiles that lie one below the other. Strides count floats.
pub struct Tiles {
    /// Row `r` of the left operand's first tile is `segments` runs of `len` floats; run `i` starts `offset` floats after
    /// the address in `a[r * a_stride + i]`.
    pub a: *const usize,
    pub a_stride: usize,
    pub segments: usize,
    pub offset: usize,
    pub len: usize,
    /// How far `a` and `offset` move on for each row that is done.
    pub row_entries: usize,
    pub row_offset: usize,
    /// The address of a run of zeros, which need not be multiplied.
    pub zeros: usize,
    /// `segments * len` rows of the tile's width.
    pub b: *const f32,
    pub b_stride: usize,
    pub c: *mut f32,
    pub c_stride: usize,
    /// Whether the sums start from `c`.
    pub accumulate: bool,
    /// Whether `c` and the residual are worth fetching ahead.
    pub cold: bool,
    /// Null if there is none, as is `residual`.
    pub bias: *const f32,
    pub residual: *const f32,
    pub residual_stride: usize,
    pub clamp: Option<[f32; 2]>,
    /// Memory that a later tile needs, fetched meanwhile: it advances by `ahead_step` bytes every two rows of `b`.
    pub ahead: *const f32,
    pub ahead_step: usize,
}

impl Tiles {
    /// A plain product with `b`, of rows in one segment. `a` is still to be set.
    #[inline(always)]
    pub fn new(b: Matrix, c: *mut f32, c_stride: usize) -> Self {
        Self {
            a: null(),
            a_stride: 1,
            segments: 1,
            offset: 0,
            len: b.rows(),
            row_entries: 0,
            row_offset: 0,
            zeros: 0,
            b: b.data().as_ptr(),
            b_stride: b.strides()[0],
            c,
            c_stride,
            accumulate: false,
            cold: false,
            bias: null(),
            residual: null(),
            residual_stride: 0,
            clamp: None,
            ahead: b.data().as_ptr(),
            ahead_step: 0,
        }
    }

    /// Has these floats fetched while `rows` rows are done.
    #[inline(always)]
    pub fn fetch(&mut self, ahead: *const f32, floats: usize, rows: usize) {
        let steps = rows.div_ceil(MAX_ROWS) * self.segments * self.len / 2;
        (self.ahead, self.ahead_step) = (ahead, (floats * size_of::<f32>()).div_ceil(steps.max(1)).min(64));
    }

    /// Covers the rows with tiles whose heights are as even as can be.
    ///
    /// # Safety
    /// The pointers must be valid as their fields describe, for this many rows and columns and with the rows of `b` in
    /// whole vectors. Nothing else may be using that part of `c`.
    #[inline]
    pub unsafe fn run(&mut self, isa: Isa, rows: usize, columns: usize) {
        let count = rows.div_ceil(MAX_ROWS);
        let (short, tall) = if count <= 1 { (rows, 0) } else { (rows / count, rows % count) };
        for (height, count) in [(short + 1, tall), (short, count - tall)] {
            if count > 0 {
                // SAFETY: the caller's promise.
                dispatch!(isa, s => unsafe { self.by_width(s, [height, count, columns]) });
            }
        }
    }

    #[inline(always)]
    unsafe fn by_width<S: Simd>(&mut self, s: S, sizes: [usize; 3]) {
        let vectors = sizes[2].div_ceil(S::LANES);
        // SAFETY: as for `run`.
        unsafe {
            if const { panel_vectors::<S>() == 4 } {
                match vectors {
                    4 => return self.by_height::<S, 4>(s, sizes),
                    3 => return self.by_height::<S, 3>(s, sizes),
                    _ => {}
                }
            }
            if vectors == 2 { self.by_height::<S, 2>(s, sizes) } else { self.by_height::<S, 1>(s, sizes) }
        }
    }

    #[inline(always)]
    unsafe fn by_height<S: Simd, const V: usize>(&mut self, s: S, [height, count, columns]: [usize; 3]) {
        let kernel = match height {
            1 => kernel::<S, 1, V>,
            2 => kernel::<S, 2, V>,
            3 => kernel::<S, 3, V>,
            4 => kernel::<S, 4, V>,
            5 => kernel::<S, 5, V>,
            _ => kernel::<S, MAX_ROWS, V>,
        };
        // SAFETY: as for `run`.
        unsafe { kernel(s, self, count, columns - (V - 1) * S::LANES) }
    }
}

/// The addresses of a matrix's first rows. Those past its end are not to be read.
#[inline(always)]
pub fn row_addresses(matrix: Matrix) -> [usize; MAX_ROWS] {
    std::array::from_fn(|r| matrix.data().as_ptr().wrapping_add(r * matrix.strides()[0]).expose_provenance())
}

/// Writes or adds `a × b` to the dense `out`, and fetches `ahead` meanwhile. `b` is a panel of whole vectors.
#[inline]
pub fn multiply_in_cache(isa: Isa, a: Matrix, b: Matrix, out: &mut [f32], accumulate: bool, ahead: &[f32]) {
    let (width, addresses) = (b.columns(), row_addresses(a));
    assert!(a.columns() == b.rows() && a.strides()[1] == 1 && b.strides()[1] == 1 && a.rows() * width <= out.len());
    assert!(width > 0 && whole_vectors(isa, width) == width && width <= panel_width(isa));
    let mut tiles = Tiles {
        a: addresses.as_ptr(),
        row_offset: a.strides()[0],
        accumulate,
        ..Tiles::new(b, out.as_mut_ptr(), width)
    };
    tiles.fetch(ahead.as_ptr(), ahead.len(), a.rows());
    // SAFETY: the sizes were checked above, and `out` is borrowed mutably.
    unsafe { tiles.run(isa, a.rows(), width) };
}

/// Does `count` tiles of `R` rows and `V` vectors, the last of which has `lanes` columns, and moves past them.
#[inline(never)]
unsafe fn kernel<S: Simd, const R: usize, const V: usize>(s: S, tiles: &mut Tiles, count: usize, lanes: usize) {
    s.vectorize(
        #[inline(always)]
        || {
            for _ in 0..count {
                // SAFETY: as for `Tiles::run`.
                unsafe { multiply::<S, R, V>(s, tiles, lanes) };
                (tiles.a, tiles.offset) =
                    (tiles.a.wrapping_add(R * tiles.row_entries), tiles.offset + R * tiles.row_offset);
                tiles.c = tiles.c.wrapping_add(R * tiles.c_stride);
                tiles.residual = tiles.residual.wrapping_add(R * tiles.residual_stride);
            }
        },
    );
}

#[inline(always)]
unsafe fn multiply<S: Simd, const R: usize, const V: usize>(s: S, tile: &mut Tiles, lanes: usize) {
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
    macro_rules! update {
        (|$r:tt, $v:tt, $sum:tt| $value:expr) => {
            for r in 0..R {
                for v in 0..V {
                    let ($r, $v, $sum) = (r, v, sums[0][r][v]);
                    sums[0][r][v] = $value;
                }
            }
        };
    }
    let (c, c_stride, residual, residual_stride) = (tile.c, tile.c_stride, tile.residual, tile.residual_stride);
    // SAFETY: every access lies in the rows and columns that the caller of `Tiles::run` vouches for.
    unsafe {
        if !tile.bias.is_null() {
            update!(|_, v, _| load::<S, V>(s, tile.bias, v, lanes));
        }
        if tile.accumulate {
            update!(|r, v, sum| sum + load::<S, V>(s, c.add(r * c_stride), v, lanes));
        }
        if tile.cold {
            fetch_next::<S, R, V>(c, c_stride);
            if !residual.is_null() {
                fetch_next::<S, R, V>(residual, residual_stride);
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
        tile.ahead = ahead;

        for set in 1..sets {
            update!(|r, v, sum| sum + sums[set][r][v]);
        }
        if !residual.is_null() {
            update!(|r, v, sum| sum + load::<S, V>(s, residual.add(r * residual_stride), v, lanes));
        }
        match tile.clamp {
            Some([low, f32::INFINITY]) => update!(|_, _, sum| s.splat(low).max(sum)),
            Some([low, high]) => update!(|_, _, sum| sum.clamp(s.splat(low), s.splat(high))),
            None => {}
        }
        for r in 0..R {
            for v in 0..V {
                let len = if v + 1 < V { S::LANES } else { lanes };
                sums[0][r][v].store_partial(std::slice::from_raw_parts_mut(c.add(r * c_stride + v * S::LANES), len));
            }
        }
    }
}

/// Vector `v` of a row whose last vector has `lanes` columns.
#[inline(always)]
unsafe fn load<S: Simd, const V: usize>(s: S, row: *const f32, v: usize, lanes: usize) -> S::F32 {
    // SAFETY: the row has these columns.
    s.load_partial(unsafe {
        std::slice::from_raw_parts(row.add(v * S::LANES), if v + 1 < V { S::LANES } else { lanes })
    })
}

/// Fetches the tile below the one at `first`.
#[inline(always)]
fn fetch_next<S: Simd, const R: usize, const V: usize>(first: *const f32, stride: usize) {
    for r in R..2 * R {
        for column in (0..V * S::LANES).step_by(MAX_LANES) {
            prefetch::<1>(first.wrapping_add(r * stride + column));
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
