//! The integer vector instructions that the convolutions need, which [`crate::simd`] has no use for.
#![allow(unsafe_code)]

#[cfg(target_arch = "aarch64")]
mod arm;
mod portable;
#[cfg(target_arch = "x86_64")]
mod x86;

#[cfg(target_arch = "aarch64")]
pub use arm::Neon;
pub use portable::Portable;
#[cfg(target_arch = "x86_64")]
pub use x86::{Avx2, Vnni};

use crate::simd::Isa;

/// The most columns of a matrix product's tile, and the most bytes of a vector.
pub const MAX_BLOCK: usize = 64;

/// Proof that the CPU has an instruction set. A vector is untyped: each method says how it reads the bits.
pub trait Lanes: Copy + Sync {
    /// The 32-bit lanes of a vector.
    const WIDTH: usize;
    /// The most vectors in a row of a matrix product's tile.
    const TILE_VECTORS: usize;
    /// Whether `dot_bytes` is exact only for unsigned bytes up to 128.
    const SATURATES: bool = false;
    type Vector: bytemuck::Pod;

    /// Calls `body` in a function of its own that is compiled for this set. Mark it `#[inline(always)]`.
    fn enter<R>(self, body: impl FnOnce() -> R) -> R;

    fn splat(self, bits: u32) -> Self::Vector;
    /// Adds to each lane the four products of its unsigned and its signed bytes.
    fn dot_bytes(self, sums: Self::Vector, unsigned: Self::Vector, signed: Self::Vector) -> Self::Vector;
    /// Adds to each lane the two products of its 16-bit halves.
    fn dot_words(self, sums: Self::Vector, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// Pairs the bytes of `a` and `b` as the 16-bit halves of lanes. Byte `16 * i + 4 * j + k` goes to lane `4 * i + k`
    /// of vector `j`.
    fn pair(self, a: Self::Vector, b: Self::Vector) -> [Self::Vector; 4];
    /// `round((sums + bias) * multiplier)`, where the last two are floats.
    fn rescale(self, sums: Self::Vector, bias: Self::Vector, multiplier: Self::Vector) -> Self::Vector;
    /// The floats `sums * multiplier + bias`.
    fn to_real(self, sums: Self::Vector, bias: Self::Vector, multiplier: Self::Vector) -> Self::Vector;
    /// Adds the zero point and clamps to `low..=255`. The bytes are in the order that `pair` takes.
    fn narrow(self, values: [Self::Vector; 4], zero_point: u8, low: u8) -> Self::Vector;
    /// Puts the result of `narrow` in the order of its arguments' lanes.
    fn straighten(self, bytes: Self::Vector) -> Self::Vector;

    /// Two `dot_bytes`. Where the set saturates, it is exact only if products 0, 1, 4 and 5 of each lane have a sum that
    /// fits 16 bits, and so do the others.
    #[inline(always)]
    fn dot_bytes_twice(
        self,
        sums: Self::Vector,
        unsigned: [Self::Vector; 2],
        signed: [Self::Vector; 2],
    ) -> Self::Vector {
        self.dot_bytes(self.dot_bytes(sums, unsigned[0], signed[0]), unsigned[1], signed[1])
    }

    /// As `dot_bytes`, and always exact.
    #[inline(always)]
    fn dot_any_bytes(self, sums: Self::Vector, unsigned: Self::Vector, signed: Self::Vector) -> Self::Vector {
        self.dot_bytes(sums, unsigned, signed)
    }

    /// Stores the first `len` bytes of `from`, which is no longer than a vector. It beats a call of `memcpy` if the
    /// compiler knows the length of `from`.
    ///
    /// # Safety
    /// `len <= from.len()`, and `to` must be valid for writing `len` bytes.
    #[inline(always)]
    unsafe fn store_first(self, from: &[u8], to: *mut u8, len: usize) {
        // SAFETY: the pieces are the binary digits of `len`, so they end at `len`.
        unsafe {
            if len == from.len() {
                return to.copy_from_nonoverlapping(from.as_ptr(), from.len());
            }
            let mut at = 0;
            for piece in [16, 8, 4, 2, 1] {
                if piece < from.len() && len & piece != 0 {
                    to.add(at).copy_from_nonoverlapping(from.as_ptr().add(at), piece);
                    at += piece;
                }
            }
        }
    }

    /// Panics if `from` is shorter than a vector.
    #[inline(always)]
    fn load<T: bytemuck::Pod>(self, from: &[T]) -> Self::Vector {
        bytemuck::pod_read_unaligned(&bytemuck::cast_slice(from)[..size_of::<Self::Vector>()])
    }
}

/// An instruction set that this CPU has.
#[derive(Clone, Copy, Debug)]
pub enum LaneSet {
    Portable(Portable),
    #[cfg(target_arch = "aarch64")]
    SignedDot(Neon<false>),
    #[cfg(target_arch = "aarch64")]
    MixedDot(Neon<true>),
    #[cfg(target_arch = "x86_64")]
    Avx2(Avx2),
    #[cfg(target_arch = "x86_64")]
    Vnni(Vnni),
}

impl From<Isa> for LaneSet {
    fn from(isa: Isa) -> Self {
        #[cfg(target_arch = "x86_64")]
        if let Some(set) = Vnni::within(isa).map(Self::Vnni).or(Avx2::within(isa).map(Self::Avx2)) {
            return set;
        }
        #[cfg(target_arch = "aarch64")]
        if let Some(set) = Neon::within(isa).map(Self::MixedDot).or(Neon::within(isa).map(Self::SignedDot)) {
            return set;
        }
        let _ = isa;
        Self::Portable(Portable)
    }
}

/// Evaluates an expression with the [`Lanes`] token of a [`LaneSet`].
macro_rules! with_lanes {
    ($set:expr, $lanes:ident => $body:expr) => {
        match $set {
            LaneSet::Portable($lanes) => $body,
            #[cfg(target_arch = "aarch64")]
            LaneSet::SignedDot($lanes) => $body,
            #[cfg(target_arch = "aarch64")]
            LaneSet::MixedDot($lanes) => $body,
            #[cfg(target_arch = "x86_64")]
            LaneSet::Avx2($lanes) => $body,
            #[cfg(target_arch = "x86_64")]
            LaneSet::Vnni($lanes) => $body,
        }
    };
}
pub(super) use with_lanes;

impl LaneSet {
    /// [`Lanes::WIDTH`] and [`Lanes::TILE_VECTORS`].
    pub fn shape(self) -> (usize, usize) {
        fn shape_of<L: Lanes>(_: L) -> (usize, usize) {
            (L::WIDTH, L::TILE_VECTORS)
        }
        with_lanes!(self, lanes => shape_of(lanes))
    }
}
