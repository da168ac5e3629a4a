//! AVX2, and AVX-512 with VNNI.

use std::arch::x86_64::*;

use super::Lanes;
use crate::simd::{Isa, intrinsics};

#[derive(Clone, Copy, Debug)]
pub struct Avx2(());

#[derive(Clone, Copy, Debug)]
pub struct Vnni(());

impl Avx2 {
    pub fn within(isa: Isa) -> Option<Self> {
        matches!(isa, Isa::Avx2(_) | Isa::Avx512(_)).then_some(Self(()))
    }
}

impl Vnni {
    pub fn within(isa: Isa) -> Option<Self> {
        isa.has_vnni().then_some(Self(()))
    }
}

macro_rules! enter {
    ($features:literal) => {
        #[inline(always)]
        fn enter<R>(self, body: impl FnOnce() -> R) -> R {
            #[target_feature(enable = $features)]
            #[inline(never)]
            fn enabled<R>(body: impl FnOnce() -> R) -> R {
                body()
            }
            // SAFETY: the token comes from an `Isa` that has these features.
            unsafe { enabled(body) }
        }
    };
}

impl Lanes for Avx2 {
    const WIDTH: usize = 8;
    const TILE_VECTORS: usize = 2;
    const SATURATES: bool = true;
    type Vector = __m256i;

    enter!("avx2");

    intrinsics! {
        fn splat(self, bits: u32) -> __m256i { _mm256_set1_epi32(bits.cast_signed()) }

        fn dot_bytes(self, sums: __m256i, unsigned: __m256i, signed: __m256i) -> __m256i {
            self.dot_words(sums, _mm256_maddubs_epi16(unsigned, signed), _mm256_set1_epi16(1))
        }

        fn dot_any_bytes(self, sums: __m256i, unsigned: __m256i, signed: __m256i) -> __m256i {
            let low = _mm256_and_si256(unsigned, _mm256_set1_epi8(0x7f));
            self.dot_bytes(self.dot_bytes(sums, low, signed), _mm256_sub_epi8(unsigned, low), signed)
        }

        fn dot_bytes_twice(self, sums: __m256i, unsigned: [__m256i; 2], signed: [__m256i; 2]) -> __m256i {
            let first = _mm256_maddubs_epi16(unsigned[0], signed[0]);
            let second = _mm256_maddubs_epi16(unsigned[1], signed[1]);
            self.dot_words(sums, _mm256_add_epi16(first, second), _mm256_set1_epi16(1))
        }

        fn dot_words(self, sums: __m256i, a: __m256i, b: __m256i) -> __m256i {
            _mm256_add_epi32(sums, _mm256_madd_epi16(a, b))
        }

        fn pair(self, a: __m256i, b: __m256i) -> [__m256i; 4] {
            let (low, high, zero) = (_mm256_unpacklo_epi8(a, b), _mm256_unpackhi_epi8(a, b), _mm256_setzero_si256());
            [
                _mm256_unpacklo_epi8(low, zero),
                _mm256_unpackhi_epi8(low, zero),
                _mm256_unpacklo_epi8(high, zero),
                _mm256_unpackhi_epi8(high, zero),
            ]
        }

        fn rescale(self, sums: __m256i, bias: __m256i, multiplier: __m256i) -> __m256i {
            let biased = _mm256_add_ps(_mm256_cvtepi32_ps(sums), _mm256_castsi256_ps(bias));
            _mm256_cvtps_epi32(_mm256_mul_ps(biased, _mm256_castsi256_ps(multiplier)))
        }

        fn to_real(self, sums: __m256i, bias: __m256i, multiplier: __m256i) -> __m256i {
            let scaled = _mm256_mul_ps(_mm256_cvtepi32_ps(sums), _mm256_castsi256_ps(multiplier));
            _mm256_castps_si256(_mm256_add_ps(scaled, _mm256_castsi256_ps(bias)))
        }

        fn narrow(self, values: [__m256i; 4], zero_point: u8, low: u8) -> __m256i {
            let zero_point = _mm256_set1_epi16(zero_point.into());
            let first = _mm256_adds_epi16(_mm256_packs_epi32(values[0], values[1]), zero_point);
            let second = _mm256_adds_epi16(_mm256_packs_epi32(values[2], values[3]), zero_point);
            _mm256_max_epu8(_mm256_packus_epi16(first, second), _mm256_set1_epi8(low.cast_signed()))
        }

        fn straighten(self, bytes: __m256i) -> __m256i {
            _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7))
        }
    }
}

impl Lanes for Vnni {
    const WIDTH: usize = 16;
    const TILE_VECTORS: usize = 4;
    type Vector = __m512i;

    enter!("avx512f,avx512bw,avx512vl,avx512vnni");

    #[inline(always)]
    unsafe fn store_first(self, from: &[u8], to: *mut u8, len: usize) {
        // SAFETY: the token proves the instructions. Each load is within `from`, and each mask has `len` bits set.
        unsafe {
            let (mask, bytes) = (!u64::MAX.unbounded_shl(len as u32), from.as_ptr());
            match from.len() {
                16 => _mm_mask_storeu_epi8(to.cast(), mask as u16, _mm_loadu_si128(bytes.cast())),
                32 => _mm256_mask_storeu_epi8(to.cast(), mask as u32, _mm256_loadu_si256(bytes.cast())),
                _ => _mm512_mask_storeu_epi8(to.cast(), mask, self.load(from)),
            }
        }
    }

    intrinsics! {
        fn splat(self, bits: u32) -> __m512i { _mm512_set1_epi32(bits.cast_signed()) }

        fn dot_bytes(self, sums: __m512i, unsigned: __m512i, signed: __m512i) -> __m512i {
            _mm512_dpbusd_epi32(sums, unsigned, signed)
        }

        fn dot_words(self, sums: __m512i, a: __m512i, b: __m512i) -> __m512i { _mm512_dpwssd_epi32(sums, a, b) }

        fn pair(self, a: __m512i, b: __m512i) -> [__m512i; 4] {
            let (low, high, zero) = (_mm512_unpacklo_epi8(a, b), _mm512_unpackhi_epi8(a, b), _mm512_setzero_si512());
            [
                _mm512_unpacklo_epi8(low, zero),
                _mm512_unpackhi_epi8(low, zero),
                _mm512_unpacklo_epi8(high, zero),
                _mm512_unpackhi_epi8(high, zero),
            ]
        }

        fn rescale(self, sums: __m512i, bias: __m512i, multiplier: __m512i) -> __m512i {
            let biased = _mm512_add_ps(_mm512_cvtepi32_ps(sums), _mm512_castsi512_ps(bias));
            _mm512_cvtps_epi32(_mm512_mul_ps(biased, _mm512_castsi512_ps(multiplier)))
        }

        fn to_real(self, sums: __m512i, bias: __m512i, multiplier: __m512i) -> __m512i {
            let scaled = _mm512_mul_ps(_mm512_cvtepi32_ps(sums), _mm512_castsi512_ps(multiplier));
            _mm512_castps_si512(_mm512_add_ps(scaled, _mm512_castsi512_ps(bias)))
        }

        fn narrow(self, values: [__m512i; 4], zero_point: u8, low: u8) -> __m512i {
            let zero_point = _mm512_set1_epi16(zero_point.into());
            let first = _mm512_adds_epi16(_mm512_packs_epi32(values[0], values[1]), zero_point);
            let second = _mm512_adds_epi16(_mm512_packs_epi32(values[2], values[3]), zero_point);
            _mm512_max_epu8(_mm512_packus_epi16(first, second), _mm512_set1_epi8(low.cast_signed()))
        }

        fn straighten(self, bytes: __m512i) -> __m512i {
            _mm512_permutexvar_epi32(_mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15), bytes)
        }
    }
}
