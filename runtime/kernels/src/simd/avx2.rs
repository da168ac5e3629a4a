//! AVX2 with FMA and F16C.
#![allow(unsafe_code)]

use std::arch::x86_64::*;
use std::ops::{Neg, Not};

use super::{Floats, Ints, Mask, Simd, intrinsics, operators};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Avx2(());

#[derive(Clone, Copy)]
pub struct F32x8(pub(crate) __m256);

#[derive(Clone, Copy)]
pub struct I32x8(pub(crate) __m256i);

#[derive(Clone, Copy)]
pub struct Lanes(__m256);

impl Avx2 {
    pub(super) fn detect() -> Option<Self> {
        let found =
            is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") && is_x86_feature_detected!("f16c");
        found.then_some(Self(()))
    }

    pub(super) fn within(_wider: super::Avx512) -> Self {
        Self(())
    }

    intrinsics! {
        pub(crate) fn widen_float16(self, bits: &[u16; 8]) -> F32x8 { F32x8(_mm256_cvtph_ps(bytemuck::cast(*bits))) }
        pub(crate) fn narrow_float16(self, x: F32x8) -> [u16; 8] { bytemuck::cast(_mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(x.0)) }
    }

    /// Wraps the result of an intrinsic.
    #[inline(always)]
    pub fn ints(self, raw: __m256i) -> I32x8 {
        I32x8(raw)
    }

    /// Wraps the result of an intrinsic.
    #[inline(always)]
    pub fn floats(self, raw: __m256) -> F32x8 {
        F32x8(raw)
    }
}

#[inline(always)]
fn prefix(count: usize) -> __m256i {
    Avx2(()).first_lanes(count).as_ints()
}

impl Lanes {
    intrinsics! { fn as_ints(self) -> __m256i { _mm256_castps_si256(self.0) } }
}

impl Simd for Avx2 {
    const LANES: usize = 8;
    const REGISTERS: usize = 16;
    type F32 = F32x8;
    type I32 = I32x8;
    type Mask = Lanes;

    intrinsics! {
        fn splat(self, value: f32) -> F32x8 { F32x8(_mm256_set1_ps(value)) }
        fn load(self, from: &[f32]) -> F32x8 { F32x8(_mm256_loadu_ps(from[..8].as_ptr())) }
        fn load_partial(self, from: &[f32]) -> F32x8 {
            if from.len() >= 8 { self.load(from) } else { F32x8(_mm256_maskload_ps(from.as_ptr(), prefix(from.len()))) }
        }
        fn load_u8(self, from: &[u8]) -> I32x8 {
            I32x8(_mm256_cvtepu8_epi32(_mm_loadl_epi64(from[..8].as_ptr().cast())))
        }
        fn load_i8(self, from: &[i8]) -> I32x8 {
            I32x8(_mm256_cvtepi8_epi32(_mm_loadl_epi64(from[..8].as_ptr().cast())))
        }
        fn gather(self, table: &[f32], indices: I32x8) -> F32x8 {
            assert!(!table.is_empty());
            let last = _mm256_set1_epi32(i32::try_from(table.len() - 1).unwrap_or(i32::MAX));
            F32x8(_mm256_i32gather_ps::<4>(table.as_ptr(), _mm256_min_epu32(indices.0, last)))
        }
    }

    #[inline(always)]
    fn vectorize<R>(self, body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2,fma,f16c")]
        fn enabled<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: `detect` found these features.
        unsafe { enabled(body) }
    }

    /// Cheaper than the general form, because only the last round crosses the 128-bit halves.
    #[inline(always)]
    fn transpose(self, rows: &mut [F32x8]) {
        let rows = &mut rows[..8];
        // SAFETY: `detect` found AVX2.
        unsafe {
            let mut quads = [_mm256_setzero_ps(); 8];
            for half in [0, 4] {
                let [a, b, c, d] = [rows[half].0, rows[half + 1].0, rows[half + 2].0, rows[half + 3].0];
                let (ab_low, ab_high) = (_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b));
                let (cd_low, cd_high) = (_mm256_unpacklo_ps(c, d), _mm256_unpackhi_ps(c, d));
                quads[half] = _mm256_shuffle_ps::<0x44>(ab_low, cd_low);
                quads[half + 1] = _mm256_shuffle_ps::<0xee>(ab_low, cd_low);
                quads[half + 2] = _mm256_shuffle_ps::<0x44>(ab_high, cd_high);
                quads[half + 3] = _mm256_shuffle_ps::<0xee>(ab_high, cd_high);
            }
            for i in 0..4 {
                rows[i] = F32x8(_mm256_permute2f128_ps::<0x20>(quads[i], quads[i + 4]));
                rows[i + 4] = F32x8(_mm256_permute2f128_ps::<0x31>(quads[i], quads[i + 4]));
            }
        }
    }
}

operators!(F32x8: Add add _mm256_add_ps, Sub sub _mm256_sub_ps, Mul mul _mm256_mul_ps, Div div _mm256_div_ps);
operators!(I32x8: Add add _mm256_add_epi32, Sub sub _mm256_sub_epi32, Mul mul _mm256_mullo_epi32);
operators!(I32x8: BitAnd bitand _mm256_and_si256, BitOr bitor _mm256_or_si256, BitXor bitxor _mm256_xor_si256);
operators!(Lanes: BitAnd bitand _mm256_and_ps, BitOr bitor _mm256_or_ps, BitXor bitxor _mm256_xor_ps);

impl Neg for F32x8 {
    type Output = Self;
    intrinsics! { fn neg(self) -> Self { Self(_mm256_xor_ps(self.0, _mm256_set1_ps(-0.0))) } }
}

impl Not for Lanes {
    type Output = Self;
    intrinsics! { fn not(self) -> Self { Self(_mm256_xor_ps(self.0, _mm256_castsi256_ps(_mm256_set1_epi32(-1)))) } }
}

impl Mask for Lanes {
    intrinsics! { fn bits(self) -> u32 { _mm256_movemask_ps(self.0).cast_unsigned() } }
}

impl Floats for F32x8 {
    type Ints = I32x8;
    type Mask = Lanes;

    intrinsics! {
        fn store(self, to: &mut [f32]) { _mm256_storeu_ps(to[..8].as_mut_ptr(), self.0) }
        fn store_partial(self, to: &mut [f32]) {
            if to.len() >= 8 {
                return self.store(to);
            }
            // A masked store takes AMD's CPUs several times as long as these three.
            let (mut lanes, mut next) = (_mm256_castps256_ps128(self.0), to.as_mut_ptr());
            if to.len() & 4 != 0 {
                _mm_storeu_ps(next, lanes);
                (lanes, next) = (_mm256_extractf128_ps::<1>(self.0), next.add(4));
            }
            if to.len() & 2 != 0 {
                _mm_storeu_si64(next.cast(), _mm_castps_si128(lanes));
                (lanes, next) = (_mm_movehl_ps(lanes, lanes), next.add(2));
            }
            if to.len() & 1 != 0 {
                _mm_store_ss(next, lanes);
            }
        }
        fn mul_add(self, factor: Self, addend: Self) -> Self {
            Self(_mm256_fmadd_ps(self.0, factor.0, addend.0))
        }
        fn mul_sub(self, factor: Self, subtrahend: Self) -> Self {
            Self(_mm256_fmsub_ps(self.0, factor.0, subtrahend.0))
        }
        fn neg_mul_add(self, factor: Self, addend: Self) -> Self {
            Self(_mm256_fnmadd_ps(self.0, factor.0, addend.0))
        }
        fn max(self, other: Self) -> Self { Self(_mm256_max_ps(self.0, other.0)) }
        fn min(self, other: Self) -> Self { Self(_mm256_min_ps(self.0, other.0)) }
        fn abs(self) -> Self { Self(_mm256_andnot_ps(_mm256_set1_ps(-0.0), self.0)) }
        fn sqrt(self) -> Self { Self(_mm256_sqrt_ps(self.0)) }
        fn round(self) -> Self { Self(_mm256_round_ps::<{ _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC }>(self.0)) }
        fn floor(self) -> Self { Self(_mm256_round_ps::<{ _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC }>(self.0)) }
        fn ceil(self) -> Self { Self(_mm256_round_ps::<{ _MM_FROUND_TO_POS_INF | _MM_FROUND_NO_EXC }>(self.0)) }
        fn trunc(self) -> Self { Self(_mm256_round_ps::<{ _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC }>(self.0)) }
        fn eq(self, other: Self) -> Lanes { Lanes(_mm256_cmp_ps::<_CMP_EQ_OQ>(self.0, other.0)) }
        fn lt(self, other: Self) -> Lanes { Lanes(_mm256_cmp_ps::<_CMP_LT_OQ>(self.0, other.0)) }
        fn le(self, other: Self) -> Lanes { Lanes(_mm256_cmp_ps::<_CMP_LE_OQ>(self.0, other.0)) }
        fn is_nan(self) -> Lanes { Lanes(_mm256_cmp_ps::<_CMP_UNORD_Q>(self.0, self.0)) }
        fn round_to_i32(self) -> I32x8 { I32x8(_mm256_cvtps_epi32(self.0)) }
        fn to_bits(self) -> I32x8 { I32x8(_mm256_castps_si256(self.0)) }
        fn select(mask: Lanes, if_true: Self, if_false: Self) -> Self {
            Self(_mm256_blendv_ps(if_false.0, if_true.0, mask.0))
        }
        fn reduce_sum(self) -> f32 {
            let four = _mm_add_ps(_mm256_castps256_ps128(self.0), _mm256_extractf128_ps::<1>(self.0));
            let two = _mm_add_ps(four, _mm_movehl_ps(four, four));
            _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)))
        }
        fn reduce_max(self) -> f32 {
            let four = _mm_max_ps(_mm256_castps256_ps128(self.0), _mm256_extractf128_ps::<1>(self.0));
            let two = _mm_max_ps(four, _mm_movehl_ps(four, four));
            _mm_cvtss_f32(_mm_max_ss(two, _mm_movehdup_ps(two)))
        }
        fn reverse(self) -> Self { Self(_mm256_permutevar8x32_ps(self.0, _mm256_set_epi32(0, 1, 2, 3, 4, 5, 6, 7))) }
        fn interleave(self, other: Self) -> (Self, Self) {
            let (low, high) = (_mm256_unpacklo_ps(self.0, other.0), _mm256_unpackhi_ps(self.0, other.0));
            (Self(_mm256_permute2f128_ps::<0x20>(low, high)), Self(_mm256_permute2f128_ps::<0x31>(low, high)))
        }
        fn deinterleave(self, other: Self) -> (Self, Self) {
            let low = _mm256_permute2f128_ps::<0x20>(self.0, other.0);
            let high = _mm256_permute2f128_ps::<0x31>(self.0, other.0);
            (Self(_mm256_shuffle_ps::<0x88>(low, high)), Self(_mm256_shuffle_ps::<0xdd>(low, high)))
        }
    }
}

impl Ints for I32x8 {
    type Floats = F32x8;
    type Mask = Lanes;

    intrinsics! {
        fn store_u8(self, to: &mut [u8]) {
            let words = _mm_packs_epi32(_mm256_castsi256_si128(self.0), _mm256_extracti128_si256::<1>(self.0));
            _mm_storel_epi64(to[..8].as_mut_ptr().cast(), _mm_packus_epi16(words, words))
        }
        fn shl(self, count: u32) -> Self { Self(_mm256_sll_epi32(self.0, _mm_cvtsi32_si128(count as i32))) }
        fn shr(self, count: u32) -> Self { Self(_mm256_sra_epi32(self.0, _mm_cvtsi32_si128(count as i32))) }
        fn shr_logical(self, count: u32) -> Self { Self(_mm256_srl_epi32(self.0, _mm_cvtsi32_si128(count as i32))) }
        fn max(self, other: Self) -> Self { Self(_mm256_max_epi32(self.0, other.0)) }
        fn min(self, other: Self) -> Self { Self(_mm256_min_epi32(self.0, other.0)) }
        fn eq(self, other: Self) -> Lanes { Lanes(_mm256_castsi256_ps(_mm256_cmpeq_epi32(self.0, other.0))) }
        fn lt(self, other: Self) -> Lanes { Lanes(_mm256_castsi256_ps(_mm256_cmpgt_epi32(other.0, self.0))) }
        fn to_f32(self) -> F32x8 { F32x8(_mm256_cvtepi32_ps(self.0)) }
        fn bits_to_f32(self) -> F32x8 { F32x8(_mm256_castsi256_ps(self.0)) }
        fn select(mask: Lanes, if_true: Self, if_false: Self) -> Self {
            Self(_mm256_blendv_epi8(if_false.0, if_true.0, mask.as_ints()))
        }
    }
}
