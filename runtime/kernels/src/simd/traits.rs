//! What every instruction set provides.
#![allow(unsafe_code)]

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Sub};

/// The most lanes that any instruction set has.
pub const MAX_LANES: usize = 16;

/// Proof that the CPU has an instruction set, and the maker of its vectors.
///
/// Whole loads and stores use the start of their slice, and panic if it is too short. Partial ones take a slice of any
/// length; a lane past its end loads as zero and is not stored.
pub trait Simd: Copy + Send + Sync + 'static {
    const LANES: usize;
    /// How many vectors fit in registers.
    const REGISTERS: usize;
    type F32: Floats<Ints = Self::I32, Mask = Self::Mask>;
    type I32: Ints<Floats = Self::F32, Mask = Self::Mask>;
    type Mask: Mask;

    /// Calls `body` in a function of its own that is compiled for this instruction set. Mark it `#[inline(always)]`.
    fn vectorize<R>(self, body: impl FnOnce() -> R) -> R;

    fn splat(self, value: f32) -> Self::F32;
    fn load(self, from: &[f32]) -> Self::F32;
    fn load_partial(self, from: &[f32]) -> Self::F32;
    /// Widens bytes, as unsigned.
    fn load_u8(self, from: &[u8]) -> Self::I32;
    /// Widens bytes, as signed.
    fn load_i8(self, from: &[i8]) -> Self::I32;
    /// Loads `table[index]` for each lane. An index outside the table gives its last entry; it must not be empty.
    fn gather(self, table: &[f32], indices: Self::I32) -> Self::F32;

    #[inline(always)]
    fn zero(self) -> Self::F32 {
        self.splat(0.0)
    }

    #[inline(always)]
    fn splat_i32(self, value: i32) -> Self::I32 {
        self.splat(f32::from_bits(value.cast_unsigned())).to_bits()
    }

    #[inline(always)]
    fn load_i32(self, from: &[i32]) -> Self::I32 {
        self.load(bytemuck::cast_slice(from)).to_bits()
    }

    #[inline(always)]
    fn load_i32_partial(self, from: &[i32]) -> Self::I32 {
        self.load_partial(bytemuck::cast_slice(from)).to_bits()
    }

    /// # Safety
    /// `from` must be valid for reading `LANES` floats.
    #[inline(always)]
    unsafe fn load_ptr(self, from: *const f32) -> Self::F32 {
        // SAFETY: the caller's promise.
        self.load(unsafe { std::slice::from_raw_parts(from, Self::LANES) })
    }

    /// # Safety
    /// `to` must be valid for writing `LANES` floats.
    #[inline(always)]
    unsafe fn store_ptr(self, to: *mut f32, vector: Self::F32) {
        // SAFETY: the caller's promise.
        vector.store(unsafe { std::slice::from_raw_parts_mut(to, Self::LANES) });
    }

    /// Each lane's number.
    #[inline(always)]
    fn iota(self) -> Self::I32 {
        self.load_i32(&[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15])
    }

    /// True in the first `count` lanes.
    #[inline(always)]
    fn first_lanes(self, count: usize) -> Self::Mask {
        self.iota().lt(self.splat_i32(count.min(Self::LANES) as i32))
    }

    /// Transposes the square made of the first `LANES` vectors.
    #[inline(always)]
    fn transpose(self, rows: &mut [Self::F32]) {
        let rows = &mut rows[..Self::LANES];
        for _ in 0..Self::LANES.ilog2() {
            let mut zipped = [self.zero(); MAX_LANES];
            for i in 0..Self::LANES / 2 {
                (zipped[2 * i], zipped[2 * i + 1]) = rows[i].interleave(rows[i + Self::LANES / 2]);
            }
            rows.copy_from_slice(&zipped[..Self::LANES]);
        }
    }
}

/// A vector of `f32`. Comparisons are false where either side is NaN.
pub trait Floats:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self> + Neg<Output = Self>
{
    type Ints;
    type Mask;

    fn store(self, to: &mut [f32]);
    fn store_partial(self, to: &mut [f32]);

    /// `self * factor + addend`, rounded once (twice by the scalar set).
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// `self * factor - subtrahend`.
    fn mul_sub(self, factor: Self, subtrahend: Self) -> Self;
    /// `addend - self * factor`.
    fn neg_mul_add(self, factor: Self, addend: Self) -> Self;
    /// `if self > other { self } else { other }`: a NaN in `other` is kept, and one in `self` is dropped.
    fn max(self, other: Self) -> Self;
    /// `if self < other { self } else { other }`.
    fn min(self, other: Self) -> Self;
    fn abs(self) -> Self;
    fn sqrt(self) -> Self;
    /// To the nearest whole number, ties to even.
    fn round(self) -> Self;
    fn floor(self) -> Self;
    fn ceil(self) -> Self;
    fn trunc(self) -> Self;

    fn eq(self, other: Self) -> Self::Mask;
    fn lt(self, other: Self) -> Self::Mask;
    fn le(self, other: Self) -> Self::Mask;
    fn is_nan(self) -> Self::Mask;
    fn select(mask: Self::Mask, if_true: Self, if_false: Self) -> Self;

    /// Rounds ties to even. A lane that no `i32` holds gives an unspecified value.
    fn round_to_i32(self) -> Self::Ints;
    fn to_bits(self) -> Self::Ints;

    fn reduce_sum(self) -> f32;
    /// Unspecified if a lane is NaN.
    fn reduce_max(self) -> f32;

    /// `a0 b0 a1 b1 ...`, in two vectors.
    fn interleave(self, other: Self) -> (Self, Self);
    /// The even and the odd elements of `self` followed by `other`.
    fn deinterleave(self, other: Self) -> (Self, Self);
    fn reverse(self) -> Self;

    #[inline(always)]
    fn gt(self, other: Self) -> Self::Mask {
        other.lt(self)
    }

    #[inline(always)]
    fn ge(self, other: Self) -> Self::Mask {
        other.le(self)
    }

    /// Unspecified if a lane is NaN.
    #[inline(always)]
    fn reduce_min(self) -> f32 {
        -(-self).reduce_max()
    }

    /// The larger of the two, or NaN if either is.
    #[inline(always)]
    fn maximum(self, other: Self) -> Self {
        Self::select(self.is_nan(), self, self.max(other))
    }

    /// The smaller of the two, or NaN if either is.
    #[inline(always)]
    fn minimum(self, other: Self) -> Self {
        Self::select(self.is_nan(), self, self.min(other))
    }

    /// Keeps a NaN.
    #[inline(always)]
    fn clamp(self, low: Self, high: Self) -> Self {
        high.min(low.max(self))
    }
}

/// A vector of `i32`. Arithmetic wraps, and shifts take a count below 32.
pub trait Ints:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
{
    type Floats: Floats;
    type Mask;

    /// Narrows to bytes, clamping to 0..=255.
    fn store_u8(self, to: &mut [u8]);

    fn shl(self, count: u32) -> Self;
    /// Shifts copies of the sign bit in.
    fn shr(self, count: u32) -> Self;
    /// Shifts zeros in.
    fn shr_logical(self, count: u32) -> Self;
    fn max(self, other: Self) -> Self;
    fn min(self, other: Self) -> Self;

    fn eq(self, other: Self) -> Self::Mask;
    fn lt(self, other: Self) -> Self::Mask;
    fn select(mask: Self::Mask, if_true: Self, if_false: Self) -> Self;

    fn to_f32(self) -> Self::Floats;
    /// The floats that have these bits.
    fn bits_to_f32(self) -> Self::Floats;

    #[inline(always)]
    fn store(self, to: &mut [i32]) {
        self.bits_to_f32().store(bytemuck::cast_slice_mut(to));
    }

    #[inline(always)]
    fn store_partial(self, to: &mut [i32]) {
        self.bits_to_f32().store_partial(bytemuck::cast_slice_mut(to));
    }
}

/// One truth value for each lane.
pub trait Mask:
    Copy + BitAnd<Output = Self> + BitOr<Output = Self> + BitXor<Output = Self> + Not<Output = Self>
{
    /// Bit `i` is lane `i`.
    fn bits(self) -> u32;

    #[inline(always)]
    fn any(self) -> bool {
        self.bits() != 0
    }

    #[inline(always)]
    fn all(self) -> bool {
        !(!self).any()
    }
}
