//! Conversions between float32 and the two formats of 16 bits.

use half::f16;
use half::slice::HalfFloatSliceExt;

use crate::simd::with_vectors;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Half {
    Float16,
    BFloat16,
}

/// The bits of the nearest bfloat16, in the upper half of a word.
#[inline(always)]
fn rounded_bits(x: f32) -> u32 {
    let bits = x.to_bits();
    (if x.is_nan() { bits | 0x40_0000 } else { bits.wrapping_add(0x7FFF + (bits >> 16 & 1)) }) & 0xFFFF_0000
}

/// In all of these, the two slices are as long as each other.
impl Half {
    /// The largest finite number that the format holds.
    pub fn largest(self) -> f32 {
        if self == Half::Float16 { f16::MAX.into() } else { half::bf16::MAX.into() }
    }

    pub fn widen(self, bits: &[u16], out: &mut [f32]) {
        if self == Half::BFloat16 {
            let widen = |bits: u16| f32::from_bits(u32::from(bits) << 16);
            return with_vectors(
                #[inline(always)]
                || out.iter_mut().zip(bits).for_each(|(out, &x)| *out = widen(x)),
            );
        }
        let done = x86::widen(bits, out);
        bytemuck::cast_slice::<_, f16>(&bits[done..]).convert_to_f32_slice(&mut out[done..]);
    }

    pub fn narrow(self, floats: &[f32], out: &mut [u16]) {
        if self == Half::BFloat16 {
            let narrow = |x: f32| (rounded_bits(x) >> 16) as u16;
            return with_vectors(
                #[inline(always)]
                || out.iter_mut().zip(floats).for_each(|(out, &x)| *out = narrow(x)),
            );
        }
        let done = x86::narrow(floats, out);
        bytemuck::cast_slice_mut::<_, f16>(&mut out[done..]).convert_from_f32_slice(&floats[done..]);
    }

    /// Rounds each to the nearest number that the format holds.
    pub fn round(self, floats: &[f32], out: &mut [f32]) {
        let mut bits = [0; 256];
        for (floats, out) in floats.chunks(bits.len()).zip(out.chunks_mut(bits.len())) {
            self.narrow(floats, &mut bits[..floats.len()]);
            self.widen(&bits[..floats.len()], out);
        }
    }
}

/// The `half` crate makes a call for each eight numbers here, which is five times slower. These return how many they did.
#[cfg(target_arch = "x86_64")]
mod x86 {
    use crate::simd::{Floats, Isa, Simd};

    pub fn widen(bits: &[u16], out: &mut [f32]) -> usize {
        let Some(s) = Isa::best().as_avx2() else { return 0 };
        let vectors = bits.as_chunks().0.iter().zip(out.chunks_exact_mut(8));
        s.vectorize(
            #[inline(always)]
            || {
                for (bits, out) in vectors {
                    s.widen_float16(bits).store(out);
                }
            },
        );
        bits.len() / 8 * 8
    }

    pub fn narrow(floats: &[f32], out: &mut [u16]) -> usize {
        let Some(s) = Isa::best().as_avx2() else { return 0 };
        let vectors = floats.chunks_exact(8).zip(out.as_chunks_mut().0);
        s.vectorize(
            #[inline(always)]
            || {
                for (floats, out) in vectors {
                    *out = s.narrow_float16(s.load(floats));
                }
            },
        );
        floats.len() / 8 * 8
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod x86 {
    pub fn widen(_: &[u16], _: &mut [f32]) -> usize {
        0
    }

    pub fn narrow(_: &[f32], _: &mut [u16]) -> usize {
        0
    }
}

#[cfg(test)]
mod tests {
    use half::bf16;

    use super::*;

    #[test]
    fn every_kind_of_float_rounds_as_the_half_crate_does() {
        let ties =
            (0..=u32::from(u16::MAX)).flat_map(|high| [0, 0x1000, 0x3000, 0x8000, 0x8001].map(|low| high << 16 | low));
        let floats: Vec<_> = ties.skip(3).map(f32::from_bits).collect();
        let references: [fn(f32) -> f32; 2] = [|x| f16::from_f32(x).into(), |x| bf16::from_f32(x).into()];
        for (format, reference) in [Half::Float16, Half::BFloat16].into_iter().zip(references) {
            let mut rounded = vec![0.0; floats.len()];
            format.round(&floats, &mut rounded);
            for (&x, got) in floats.iter().zip(rounded) {
                assert!(got.to_bits() == reference(x).to_bits() || x.is_nan() && got.is_nan(), "{format:?} {x:e}");
            }
        }
    }
}
