//! Four lanes in plain Rust, for any CPU.

use std::array::from_fn;

use bytemuck::cast;

use super::Lanes;

#[derive(Clone, Copy, Debug)]
pub struct Portable;

type Vector = [i32; 4];

impl Lanes for Portable {
    const WIDTH: usize = 4;
    const TILE_VECTORS: usize = 2;
    type Vector = Vector;

    #[inline(never)]
    fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        body()
    }

    #[inline(always)]
    fn splat(self, bits: u32) -> Vector {
        [bits.cast_signed(); 4]
    }

    #[inline(always)]
    fn dot_bytes(self, sums: Vector, unsigned: Vector, signed: Vector) -> Vector {
        let (a, b): ([u8; 16], [i8; 16]) = (cast(unsigned), cast(signed));
        let product = |i: usize| i32::from(a[i]) * i32::from(b[i]);
        from_fn(|i| sums[i].wrapping_add(product(4 * i) + product(4 * i + 1) + product(4 * i + 2) + product(4 * i + 3)))
    }

    #[inline(always)]
    fn dot_words(self, sums: Vector, a: Vector, b: Vector) -> Vector {
        let (a, b): ([i16; 8], [i16; 8]) = (cast(a), cast(b));
        let product = |i: usize| i32::from(a[i]) * i32::from(b[i]);
        from_fn(|i| sums[i].wrapping_add(product(2 * i)).wrapping_add(product(2 * i + 1)))
    }

    #[inline(always)]
    fn pair(self, a: Vector, b: Vector) -> [Vector; 4] {
        let (a, b): ([u8; 16], [u8; 16]) = (cast(a), cast(b));
        cast::<[[i16; 2]; 16], _>(from_fn(|i| [a[i].into(), b[i].into()]))
    }

    #[inline(always)]
    fn rescale(self, sums: Vector, bias: Vector, multiplier: Vector) -> Vector {
        let (bias, multiplier): ([f32; 4], [f32; 4]) = (cast(bias), cast(multiplier));
        from_fn(|i| ((sums[i] as f32 + bias[i]) * multiplier[i]).round_ties_even() as i32)
    }

    #[inline(always)]
    fn to_real(self, sums: Vector, bias: Vector, multiplier: Vector) -> Vector {
        let (bias, multiplier): ([f32; 4], [f32; 4]) = (cast(bias), cast(multiplier));
        cast::<[f32; 4], _>(from_fn(|i| sums[i] as f32 * multiplier[i] + bias[i]))
    }

    #[inline(always)]
    fn narrow(self, values: [Vector; 4], zero_point: u8, low: u8) -> Vector {
        let values: [i32; 16] = cast(values);
        cast(values.map(|value| value.saturating_add(zero_point.into()).clamp(low.into(), 255) as u8))
    }

    #[inline(always)]
    fn straighten(self, bytes: Vector) -> Vector {
        bytes
    }
}
