//! NEON with its dot products of bytes.

use std::arch::aarch64::*;
use std::arch::{asm, is_aarch64_feature_detected};

use bytemuck::cast;

use super::Lanes;
use crate::simd::{Isa, intrinsics};

/// `MIXED` says that the CPU has I8MM, and so multiplies unsigned bytes by signed ones in one instruction.
#[derive(Clone, Copy, Debug)]
pub struct Neon<const MIXED: bool>(());

impl<const MIXED: bool> Neon<MIXED> {
    pub fn within(isa: Isa) -> Option<Self> {
        let has_products =
            if MIXED { is_aarch64_feature_detected!("i8mm") } else { is_aarch64_feature_detected!("dotprod") };
        (matches!(isa, Isa::Neon(_)) && has_products).then_some(Self(()))
    }
}

/// Rust has no stable intrinsics for these yet.
macro_rules! dot_product {
    ($name:ident, $feature:literal, $instruction:literal) => {
        #[target_feature(enable = $feature)]
        #[inline]
        fn $name(mut sums: int32x4_t, a: int32x4_t, b: int32x4_t) -> int32x4_t {
            // SAFETY: the instruction reads and writes only these registers.
            unsafe {
                asm!(
                    concat!($instruction, " {sums:v}.4s, {a:v}.16b, {b:v}.16b"),
                    sums = inout(vreg) sums, a = in(vreg) a, b = in(vreg) b,
                    options(pure, nomem, nostack, preserves_flags),
                );
            }
            sums
        }
    };
}

dot_product!(signed_dot, "dotprod", "sdot");
dot_product!(mixed_dot, "i8mm", "usdot");

impl<const MIXED: bool> Lanes for Neon<MIXED> {
    const WIDTH: usize = 4;
    const TILE_VECTORS: usize = if MIXED { 4 } else { 2 };
    type Vector = int32x4_t;

    #[inline(always)]
    fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "i8mm")]
        #[inline(never)]
        fn with_mixed<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        #[target_feature(enable = "dotprod")]
        #[inline(never)]
        fn with_signed<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: `within` found the feature.
        unsafe { if MIXED { with_mixed(body) } else { with_signed(body) } }
    }

    #[inline(always)]
    fn straighten(self, bytes: int32x4_t) -> int32x4_t {
        bytes
    }

    intrinsics! {
        fn splat(self, bits: u32) -> int32x4_t {
            vdupq_n_s32(bits.cast_signed())
        }

        fn dot_bytes(self, sums: int32x4_t, unsigned: int32x4_t, signed: int32x4_t) -> int32x4_t {
            if MIXED {
                return mixed_dot(sums, unsigned, signed);
            }
            // Flipping a byte's top bit takes 128 from it. What that took from the sums is the same for a tile's rows.
            let top_bits = self.splat(0x8080_8080);
            vsubq_s32(signed_dot(sums, veorq_s32(unsigned, top_bits), signed), signed_dot(self.splat(0), top_bits, signed))
        }

        fn dot_words(self, sums: int32x4_t, a: int32x4_t, b: int32x4_t) -> int32x4_t {
            let (a, b): (int16x8_t, int16x8_t) = (cast(a), cast(b));
            vaddq_s32(sums, vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b)))
        }

        fn pair(self, a: int32x4_t, b: int32x4_t) -> [int32x4_t; 4] {
            let (low, high) = (vzip1q_u8(cast(a), cast(b)), vzip2q_u8(cast(a), cast(b)));
            cast([vmovl_u8(vget_low_u8(low)), vmovl_high_u8(low), vmovl_u8(vget_low_u8(high)), vmovl_high_u8(high)])
        }

        fn rescale(self, sums: int32x4_t, bias: int32x4_t, multiplier: int32x4_t) -> int32x4_t {
            vcvtnq_s32_f32(vmulq_f32(vaddq_f32(vcvtq_f32_s32(sums), cast(bias)), cast(multiplier)))
        }

        fn to_real(self, sums: int32x4_t, bias: int32x4_t, multiplier: int32x4_t) -> int32x4_t {
            cast(vaddq_f32(vmulq_f32(vcvtq_f32_s32(sums), cast(multiplier)), cast(bias)))
        }

        fn narrow(self, values: [int32x4_t; 4], zero_point: u8, low: u8) -> int32x4_t {
            let zero_point = vdupq_n_s16(zero_point.into());
            let first = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(values[0]), values[1]), zero_point);
            let second = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(values[2]), values[3]), zero_point);
            cast(vmaxq_u8(vqmovun_high_s16(vqmovun_s16(first), second), vdupq_n_u8(low)))
        }
    }
}
