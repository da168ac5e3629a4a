//! NEON, which every 64-bit Arm CPU has.
#![allow(unsafe_code)]

use std::arch::aarch64::*;
use std::ops::{Neg, Not};

use super::{Floats, Ints, Mask, Simd, intrinsics, operators};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Neon(());

#[derive(Clone, Copy)]
pub struct F32x4(float32x4_t);

#[derive(Clone, Copy)]
pub struct I32x4(int32x4_t);

#[derive(Clone, Copy)]
pub struct Lanes(uint32x4_t);

impl Neon {
    pub(super) fn detect() -> Option<Self> {
        cfg!(target_feature = "neon").then_some(Self(()))
    }
}

impl Simd for Neon {
    const LANES: usize = 4;
    const REGISTERS: usize = 32;
    type F32 = F32x4;
    type I32 = I32x4;
    type Mask = Lanes;

    intrinsics! {
        fn splat(self, value: f32) -> F32x4 { F32x4(vdupq_n_f32(value)) }
        fn load(self, from: &[f32]) -> F32x4 { F32x4(vld1q_f32(from[..4].as_ptr())) }
        fn load_u8(self, from: &[u8]) -> I32x4 {
            let bytes = vcreate_u8(bytemuck::pod_read_unaligned::<u32>(&from[..4]).into());
            I32x4(vreinterpretq_s32_u32(vmovl_u16(vget_low_u16(vmovl_u8(bytes)))))
        }
        fn load_i8(self, from: &[i8]) -> I32x4 {
            let bytes = vcreate_s8(bytemuck::pod_read_unaligned::<u32>(bytemuck::cast_slice(&from[..4])).into());
            I32x4(vmovl_s16(vget_low_s16(vmovl_s8(bytes))))
        }
    }

    #[inline(always)]
    fn load_partial(self, from: &[f32]) -> F32x4 {
        match *from {
            [] => self.zero(),
            [a] => self.load(&[a, 0.0, 0.0, 0.0]),
            [a, b] => self.load(&[a, b, 0.0, 0.0]),
            [a, b, c] => self.load(&[a, b, c, 0.0]),
            _ => self.load(from),
        }
    }

    #[inline(always)]
    fn gather(self, table: &[f32], indices: I32x4) -> F32x4 {
        let mut places = [0; 4];
        indices.store(&mut places);
        self.load(&places.map(|place| table[(place.cast_unsigned() as usize).min(table.len() - 1)]))
    }

    /// The instructions need no enabling, but a function of its own keeps each kernel's registers to itself.
    #[inline(never)]
    fn vectorize<R>(self, body: impl FnOnce() -> R) -> R {
        body()
    }
}

operators!(F32x4: Add add vaddq_f32, Sub sub vsubq_f32, Mul mul vmulq_f32, Div div vdivq_f32);
operators!(I32x4: Add add vaddq_s32, Sub sub vsubq_s32, Mul mul vmulq_s32);
operators!(I32x4: BitAnd bitand vandq_s32, BitOr bitor vorrq_s32, BitXor bitxor veorq_s32);
operators!(Lanes: BitAnd bitand vandq_u32, BitOr bitor vorrq_u32, BitXor bitxor veorq_u32);

impl Neg for F32x4 {
    type Output = Self;
    intrinsics! { fn neg(self) -> Self { Self(vnegq_f32(self.0)) } }
}

impl Not for Lanes {
    type Output = Self;
    intrinsics! { fn not(self) -> Self { Self(vmvnq_u32(self.0)) } }
}

impl Mask for Lanes {
    intrinsics! {
        fn bits(self) -> u32 { vaddvq_u32(vandq_u32(self.0, vld1q_u32([1, 2, 4, 8].as_ptr()))) }
        fn any(self) -> bool { vmaxvq_u32(self.0) != 0 }
    }
}

impl Floats for F32x4 {
    type Ints = I32x4;
    type Mask = Lanes;

    intrinsics! {
        fn store(self, to: &mut [f32]) { vst1q_f32(to[..4].as_mut_ptr(), self.0) }
        fn store_partial(self, to: &mut [f32]) {
            let (a, b, c) = (vgetq_lane_f32::<0>(self.0), vgetq_lane_f32::<1>(self.0), vgetq_lane_f32::<2>(self.0));
            match to.len() {
                0 => {}
                1 => to.copy_from_slice(&[a]),
                2 => to.copy_from_slice(&[a, b]),
                3 => to.copy_from_slice(&[a, b, c]),
                _ => self.store(to),
            }
        }
        fn mul_add(self, factor: Self, addend: Self) -> Self { Self(vfmaq_f32(addend.0, self.0, factor.0)) }
        fn mul_sub(self, factor: Self, subtrahend: Self) -> Self {
            Self(vfmaq_f32(vnegq_f32(subtrahend.0), self.0, factor.0))
        }
        fn neg_mul_add(self, factor: Self, addend: Self) -> Self { Self(vfmsq_f32(addend.0, self.0, factor.0)) }
        // NEON's own forms of these two treat NaN differently.
        fn max(self, other: Self) -> Self { Self(vbslq_f32(vcgtq_f32(self.0, other.0), self.0, other.0)) }
        fn min(self, other: Self) -> Self { Self(vbslq_f32(vcltq_f32(self.0, other.0), self.0, other.0)) }
        fn abs(self) -> Self { Self(vabsq_f32(self.0)) }
        fn sqrt(self) -> Self { Self(vsqrtq_f32(self.0)) }
        fn round(self) -> Self { Self(vrndnq_f32(self.0)) }
        fn floor(self) -> Self { Self(vrndmq_f32(self.0)) }
        fn ceil(self) -> Self { Self(vrndpq_f32(self.0)) }
        fn trunc(self) -> Self { Self(vrndq_f32(self.0)) }
        fn eq(self, other: Self) -> Lanes { Lanes(vceqq_f32(self.0, other.0)) }
        fn lt(self, other: Self) -> Lanes { Lanes(vcltq_f32(self.0, other.0)) }
        fn le(self, other: Self) -> Lanes { Lanes(vcleq_f32(self.0, other.0)) }
        fn is_nan(self) -> Lanes { Lanes(vmvnq_u32(vceqq_f32(self.0, self.0))) }
        fn select(mask: Lanes, if_true: Self, if_false: Self) -> Self { Self(vbslq_f32(mask.0, if_true.0, if_false.0)) }
        fn round_to_i32(self) -> I32x4 { I32x4(vcvtnq_s32_f32(self.0)) }
        fn to_bits(self) -> I32x4 { I32x4(vreinterpretq_s32_f32(self.0)) }
        fn reduce_sum(self) -> f32 { vaddvq_f32(self.0) }
        fn reduce_max(self) -> f32 { vmaxvq_f32(self.0) }
        fn interleave(self, other: Self) -> (Self, Self) {
            (Self(vzip1q_f32(self.0, other.0)), Self(vzip2q_f32(self.0, other.0)))
        }
        fn deinterleave(self, other: Self) -> (Self, Self) {
            (Self(vuzp1q_f32(self.0, other.0)), Self(vuzp2q_f32(self.0, other.0)))
        }
        fn reverse(self) -> Self {
            let pairs = vrev64q_f32(self.0);
            Self(vextq_f32::<2>(pairs, pairs))
        }
    }
}

impl Ints for I32x4 {
    type Floats = F32x4;
    type Mask = Lanes;

    intrinsics! {
        fn store_u8(self, to: &mut [u8]) {
            let words = vqmovn_s32(self.0);
            let bytes = vreinterpret_u32_u8(vqmovun_s16(vcombine_s16(words, words)));
            to[..4].copy_from_slice(&vget_lane_u32::<0>(bytes).to_le_bytes())
        }
        fn shl(self, count: u32) -> Self { Self(vshlq_s32(self.0, vdupq_n_s32(count as i32))) }
        fn shr(self, count: u32) -> Self { Self(vshlq_s32(self.0, vdupq_n_s32(-(count as i32)))) }
        fn shr_logical(self, count: u32) -> Self {
            Self(vreinterpretq_s32_u32(vshlq_u32(vreinterpretq_u32_s32(self.0), vdupq_n_s32(-(count as i32)))))
        }
        fn max(self, other: Self) -> Self { Self(vmaxq_s32(self.0, other.0)) }
        fn min(self, other: Self) -> Self { Self(vminq_s32(self.0, other.0)) }
        fn eq(self, other: Self) -> Lanes { Lanes(vceqq_s32(self.0, other.0)) }
        fn lt(self, other: Self) -> Lanes { Lanes(vcltq_s32(self.0, other.0)) }
        fn select(mask: Lanes, if_true: Self, if_false: Self) -> Self { Self(vbslq_s32(mask.0, if_true.0, if_false.0)) }
        fn to_f32(self) -> F32x4 { F32x4(vcvtq_f32_s32(self.0)) }
        fn bits_to_f32(self) -> F32x4 { F32x4(vreinterpretq_f32_s32(self.0)) }
    }
}
