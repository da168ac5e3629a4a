//! One lane in plain Rust, for any CPU.

use std::num::Wrapping;

use super::{Floats, Ints, Mask, Simd};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scalar;

/// Not `f32` itself, whose own `max` and `round` would hide the trait's and mean something else.
#[derive(Clone, Copy)]
pub struct F32x1(pub f32);

type I32x1 = Wrapping<i32>;

macro_rules! inlined {
    ($($method:item)*) => { $(#[inline(always)] $method)* };
}

macro_rules! operators {
    ($($operator:ident $method:ident),*) => {$(
        impl std::ops::$operator for F32x1 {
            type Output = Self;
            inlined! { fn $method(self, other: Self) -> Self { Self(std::ops::$operator::$method(self.0, other.0)) } }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul, Div div);

impl std::ops::Neg for F32x1 {
    type Output = Self;
    inlined! { fn neg(self) -> Self { Self(-self.0) } }
}

impl Mask for bool {
    inlined! { fn bits(self) -> u32 { self.into() } }
}

impl Simd for Scalar {
    const LANES: usize = 1;
    const REGISTERS: usize = 16;
    type F32 = F32x1;
    type I32 = I32x1;
    type Mask = bool;

    #[inline]
    fn vectorize<R>(self, body: impl FnOnce() -> R) -> R {
        body()
    }

    inlined! {
        fn splat(self, value: f32) -> F32x1 { F32x1(value) }
        fn load(self, from: &[f32]) -> F32x1 { F32x1(from[0]) }
        fn load_partial(self, from: &[f32]) -> F32x1 { F32x1(from.first().copied().unwrap_or(0.0)) }
        fn load_u8(self, from: &[u8]) -> I32x1 { Wrapping(from[0].into()) }
        fn load_i8(self, from: &[i8]) -> I32x1 { Wrapping(from[0].into()) }
        fn gather(self, table: &[f32], indices: I32x1) -> F32x1 {
            F32x1(table[(indices.0.cast_unsigned() as usize).min(table.len() - 1)])
        }
    }
}

impl Floats for F32x1 {
    type Ints = I32x1;
    type Mask = bool;

    inlined! {
        fn store(self, to: &mut [f32]) { to[0] = self.0 }
        fn store_partial(self, to: &mut [f32]) { if let Some(first) = to.first_mut() { *first = self.0 } }
        fn mul_add(self, factor: Self, addend: Self) -> Self { self * factor + addend }
        fn mul_sub(self, factor: Self, subtrahend: Self) -> Self { self * factor - subtrahend }
        fn neg_mul_add(self, factor: Self, addend: Self) -> Self { addend - self * factor }
        fn max(self, other: Self) -> Self { if self.0 > other.0 { self } else { other } }
        fn min(self, other: Self) -> Self { if self.0 < other.0 { self } else { other } }
        fn abs(self) -> Self { Self(self.0.abs()) }
        fn sqrt(self) -> Self { Self(self.0.sqrt()) }
        fn round(self) -> Self { Self(self.0.round_ties_even()) }
        fn floor(self) -> Self { Self(self.0.floor()) }
        fn ceil(self) -> Self { Self(self.0.ceil()) }
        fn trunc(self) -> Self { Self(self.0.trunc()) }
        fn eq(self, other: Self) -> bool { self.0 == other.0 }
        fn lt(self, other: Self) -> bool { self.0 < other.0 }
        fn le(self, other: Self) -> bool { self.0 <= other.0 }
        fn is_nan(self) -> bool { self.0.is_nan() }
        fn select(mask: bool, if_true: Self, if_false: Self) -> Self { if mask { if_true } else { if_false } }
        fn round_to_i32(self) -> I32x1 { Wrapping(self.0.round_ties_even() as i32) }
        fn to_bits(self) -> I32x1 { Wrapping(self.0.to_bits().cast_signed()) }
        fn reduce_sum(self) -> f32 { self.0 }
        fn reduce_max(self) -> f32 { self.0 }
        fn interleave(self, other: Self) -> (Self, Self) { (self, other) }
        fn deinterleave(self, other: Self) -> (Self, Self) { (self, other) }
        fn reverse(self) -> Self { self }
    }
}

impl Ints for I32x1 {
    type Floats = F32x1;
    type Mask = bool;

    inlined! {
        fn store_u8(self, to: &mut [u8]) { to[0] = self.0.clamp(0, 255) as u8 }
        fn shl(self, count: u32) -> Self { Wrapping(self.0 << count) }
        fn shr(self, count: u32) -> Self { Wrapping(self.0 >> count) }
        fn shr_logical(self, count: u32) -> Self { Wrapping((self.0.cast_unsigned() >> count).cast_signed()) }
        fn max(self, other: Self) -> Self { Ord::max(self, other) }
        fn min(self, other: Self) -> Self { Ord::min(self, other) }
        fn eq(self, other: Self) -> bool { self == other }
        fn lt(self, other: Self) -> bool { self < other }
        fn select(mask: bool, if_true: Self, if_false: Self) -> Self { if mask { if_true } else { if_false } }
        fn to_f32(self) -> F32x1 { F32x1(self.0 as f32) }
        fn bits_to_f32(self) -> F32x1 { F32x1(f32::from_bits(self.0.cast_unsigned())) }
    }
}
