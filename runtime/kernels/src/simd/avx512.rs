//! AVX-512 with its DQ, BW and VL parts.
#![allow(unsafe_code)]

use std::arch::x86_64::*;
use std::ops::{Neg, Not};

use super::{Floats, Ints, Mask, Simd, intrinsics, operators};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Avx512(());

#[derive(Clone, Copy)]
pub struct F32x16(pub(crate) __m512);

#[derive(Clone, Copy)]
pub struct I32x16(pub(crate) __m512i);

#[derive(Clone, Copy)]
pub struct Lanes(__mmask16);

impl Avx512 {
    pub(super) fn detect() -> Option<Self> {
        let found = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("fma")
            && is_x86_feature_detected!("f16c")
            && is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512vl");
        found.then_some(Self(()))
    }

    /// Wraps the result of an intrinsic.
    #[inline(always)]
    pub fn ints(self, raw: __m512i) -> I32x16 {
        I32x16(raw)
    }

    /// Wraps the result of an intrinsic.
    #[inline(always)]
    pub fn floats(self, raw: __m512) -> F32x16 {
        F32x16(raw)
    }
}

#[inline(always)]
fn prefix(count: usize) -> __mmask16 {
    ((1u32 << count.min(16)) - 1) as u16
}

impl F32x16 {
    intrinsics! {
        fn pick(self, other: Self, indices: [i32; 16]) -> Self {
            Self(_mm512_permutex2var_ps(self.0, _mm512_loadu_epi32(indices.as_ptr()), other.0))
        }
    }
}

impl Simd for Avx512 {
    const LANES: usize = 16;
    const REGISTERS: usize = 32;
    type F32 = F32x16;
    type I32 = I32x16;
    type Mask = Lanes;

    intrinsics! {
        fn splat(self, value: f32) -> F32x16 { F32x16(_mm512_set1_ps(value)) }
        fn load(self, from: &[f32]) -> F32x16 { F32x16(_mm512_loadu_ps(from[..16].as_ptr())) }
        fn load_partial(self, from: &[f32]) -> F32x16 {
            F32x16(_mm512_maskz_loadu_ps(prefix(from.len()), from.as_ptr()))
        }
        fn load_u8(self, from: &[u8]) -> I32x16 {
            I32x16(_mm512_cvtepu8_epi32(_mm_loadu_si128(from[..16].as_ptr().cast())))
        }
        fn load_i8(self, from: &[i8]) -> I32x16 {
            I32x16(_mm512_cvtepi8_epi32(_mm_loadu_si128(from[..16].as_ptr().cast())))
        }
        fn gather(self, table: &[f32], indices: I32x16) -> F32x16 {
            assert!(!table.is_empty());
            let last = _mm512_set1_epi32(i32::try_from(table.len() - 1).unwrap_or(i32::MAX));
            F32x16(_mm512_i32gather_ps::<4>(_mm512_min_epu32(indices.0, last), table.as_ptr()))
        }
    }

    #[inline(always)]
    fn vectorize<R>(self, body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2,fma,f16c,avx512f,avx512dq,avx512bw,avx512vl")]
        fn enabled<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: `detect` found these features.
        unsafe { enabled(body) }
    }

    /// Shuffles with fixed patterns run at a higher rate than the two-table permutation that interleaves.
    #[inline(always)]
    fn transpose(self, rows: &mut [F32x16]) {
        let rows = &mut rows[..16];
        // SAFETY: `detect` found AVX-512.
        unsafe {
            let mut quads = [_mm512_setzero_ps(); 16];
            for at in [0, 4, 8, 12] {
                let [a, b, c, d] = [rows[at].0, rows[at + 1].0, rows[at + 2].0, rows[at + 3].0];
                let (ab_low, ab_high) = (_mm512_unpacklo_ps(a, b), _mm512_unpackhi_ps(a, b));
                let (cd_low, cd_high) = (_mm512_unpacklo_ps(c, d), _mm512_unpackhi_ps(c, d));
                quads[at] = _mm512_shuffle_ps::<0x44>(ab_low, cd_low);
                quads[at + 1] = _mm512_shuffle_ps::<0xee>(ab_low, cd_low);
                quads[at + 2] = _mm512_shuffle_ps::<0x44>(ab_high, cd_high);
                quads[at + 3] = _mm512_shuffle_ps::<0xee>(ab_high, cd_high);
            }
            for i in 0..4 {
                let [a, b, c, d] = [quads[i], quads[i + 4], quads[i + 8], quads[i + 12]];
                let (ab_even, ab_odd) = (_mm512_shuffle_f32x4::<0x88>(a, b), _mm512_shuffle_f32x4::<0xdd>(a, b));
                let (cd_even, cd_odd) = (_mm512_shuffle_f32x4::<0x88>(c, d), _mm512_shuffle_f32x4::<0xdd>(c, d));
                rows[i] = F32x16(_mm512_shuffle_f32x4::<0x88>(ab_even, cd_even));
                rows[i + 4] = F32x16(_mm512_shuffle_f32x4::<0x88>(ab_odd, cd_odd));
                rows[i + 8] = F32x16(_mm512_shuffle_f32x4::<0xdd>(ab_even, cd_even));
                rows[i + 12] = F32x16(_mm512_shuffle_f32x4::<0xdd>(ab_odd, cd_odd));
            }
        }
    }
}

operators!(F32x16: Add add _mm512_add_ps, Sub sub _mm512_sub_ps, Mul mul _mm512_mul_ps, Div div _mm512_div_ps);
operators!(I32x16: Add add _mm512_add_epi32, Sub sub _mm512_sub_epi32, Mul mul _mm512_mullo_epi32);
operators!(I32x16: BitAnd bitand _mm512_and_si512, BitOr bitor _mm512_or_si512, BitXor bitxor _mm512_xor_si512);
operators!(Lanes: BitAnd bitand _kand_mask16, BitOr bitor _kor_mask16, BitXor bitxor _kxor_mask16);

impl Neg for F32x16 {
    type Output = Self;
    intrinsics! { fn neg(self) -> Self { Self(_mm512_xor_ps(self.0, _mm512_set1_ps(-0.0))) } }
}

impl Not for Lanes {
    type Output = Self;
    intrinsics! { fn not(self) -> Self { Self(_knot_mask16(self.0)) } }
}

impl Mask for Lanes {
    intrinsics! { fn bits(self) -> u32 { _cvtmask16_u32(self.0) } }
}

impl Floats for F32x16 {
    type Ints = I32x16;
    type Mask = Lanes;

    intrinsics! {
        fn store(self, to: &mut [f32]) { _mm512_storeu_ps(to[..16].as_mut_ptr(), self.0) }
        fn store_partial(self, to: &mut [f32]) { _mm512_mask_storeu_ps(to.as_mut_ptr(), prefix(to.len()), self.0) }
        fn mul_add(self, factor: Self, addend: Self) -> Self {
            Self(_mm512_fmadd_ps(self.0, factor.0, addend.0))
        }
        fn mul_sub(self, factor: Self, subtrahend: Self) -> Self {
            Self(_mm512_fmsub_ps(self.0, factor.0, subtrahend.0))
        }
        fn neg_mul_add(self, factor: Self, addend: Self) -> Self {
            Self(_mm512_fnmadd_ps(self.0, factor.0, addend.0))
        }
        fn max(self, other: Self) -> Self { Self(_mm512_max_ps(self.0, other.0)) }
        fn min(self, other: Self) -> Self { Self(_mm512_min_ps(self.0, other.0)) }
        fn abs(self) -> Self { Self(_mm512_andnot_ps(_mm512_set1_ps(-0.0), self.0)) }
        fn sqrt(self) -> Self { Self(_mm512_sqrt_ps(self.0)) }
        fn round(self) -> Self { Self(_mm512_roundscale_ps::<{ _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC }>(self.0)) }
        fn floor(self) -> Self { Self(_mm512_roundscale_ps::<{ _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC }>(self.0)) }
        fn ceil(self) -> Self { Self(_mm512_roundscale_ps::<{ _MM_FROUND_TO_POS_INF | _MM_FROUND_NO_EXC }>(self.0)) }
        fn trunc(self) -> Self { Self(_mm512_roundscale_ps::<{ _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC }>(self.0)) }
        fn eq(self, other: Self) -> Lanes { Lanes(_mm512_cmp_ps_mask::<_CMP_EQ_OQ>(self.0, other.0)) }
        fn lt(self, other: Self) -> Lanes { Lanes(_mm512_cmp_ps_mask::<_CMP_LT_OQ>(self.0, other.0)) }
        fn le(self, other: Self) -> Lanes { Lanes(_mm512_cmp_ps_mask::<_CMP_LE_OQ>(self.0, other.0)) }
        fn is_nan(self) -> Lanes { Lanes(_mm512_cmp_ps_mask::<_CMP_UNORD_Q>(self.0, self.0)) }
        fn round_to_i32(self) -> I32x16 { I32x16(_mm512_cvtps_epi32(self.0)) }
        fn to_bits(self) -> I32x16 { I32x16(_mm512_castps_si512(self.0)) }
        fn select(mask: Lanes, if_true: Self, if_false: Self) -> Self {
            Self(_mm512_mask_blend_ps(mask.0, if_false.0, if_true.0))
        }
        fn reduce_sum(self) -> f32 { _mm512_reduce_add_ps(self.0) }
        fn reduce_max(self) -> f32 { _mm512_reduce_max_ps(self.0) }
        fn reverse(self) -> Self {
            Self(_mm512_permutexvar_ps(_mm512_set_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15), self.0))
        }
    }

    #[inline(always)]
    fn interleave(self, other: Self) -> (Self, Self) {
        let low = self.pick(other, [0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23]);
        (low, self.pick(other, [8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31]))
    }

    #[inline(always)]
    fn deinterleave(self, other: Self) -> (Self, Self) {
        let even = self.pick(other, [0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30]);
        (even, self.pick(other, [1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31]))
    }
}

impl Ints for I32x16 {
    type Floats = F32x16;
    type Mask = Lanes;

    intrinsics! {
        fn store_u8(self, to: &mut [u8]) {
            let bytes = _mm512_cvtusepi32_epi8(_mm512_max_epi32(self.0, _mm512_setzero_si512()));
            _mm_storeu_si128(to[..16].as_mut_ptr().cast(), bytes)
        }
        fn shl(self, count: u32) -> Self { Self(_mm512_sll_epi32(self.0, _mm_cvtsi32_si128(count as i32))) }
        fn shr(self, count: u32) -> Self { Self(_mm512_sra_epi32(self.0, _mm_cvtsi32_si128(count as i32))) }
        fn shr_logical(self, count: u32) -> Self { Self(_mm512_srl_epi32(self.0, _mm_cvtsi32_si128(count as i32))) }
        fn max(self, other: Self) -> Self { Self(_mm512_max_epi32(self.0, other.0)) }
        fn min(self, other: Self) -> Self { Self(_mm512_min_epi32(self.0, other.0)) }
        fn eq(self, other: Self) -> Lanes { Lanes(_mm512_cmpeq_epi32_mask(self.0, other.0)) }
        fn lt(self, other: Self) -> Lanes { Lanes(_mm512_cmplt_epi32_mask(self.0, other.0)) }
        fn to_f32(self) -> F32x16 { F32x16(_mm512_cvtepi32_ps(self.0)) }
        fn bits_to_f32(self) -> F32x16 { F32x16(_mm512_castsi512_ps(self.0)) }
        fn select(mask: Lanes, if_true: Self, if_false: Self) -> Self {
            Self(_mm512_mask_blend_epi32(mask.0, if_false.0, if_true.0))
        }
    }
}
