//! The Rust types of tensors' elements, and PyTorch's conversions between them.

use bytemuck::{Pod, TransparentWrapper};
use half::{bf16, f16};
use num_complex::{Complex32, Complex64};
use unjit_graph::DType;

use crate::Scalar;

/// An element of a bool tensor. Memory from outside may hold any byte, which Rust's `bool` may not.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Pod, bytemuck::Zeroable, TransparentWrapper)]
#[repr(transparent)]
pub struct Bool(pub u8);

/// The conversions are those of `Tensor.to`: integers wrap, floats truncate, and complex numbers lose their imaginary part.
pub trait Element: Pod + PartialEq + Send + Sync + std::fmt::Debug {
    const DTYPE: DType;

    fn from_i64(value: i64) -> Self;
    fn from_f64(value: f64) -> Self;
    fn to_f64(self) -> f64;

    #[inline]
    fn from_complex(value: Complex64) -> Self {
        Self::from_f64(value.re)
    }

    #[inline]
    fn to_i64(self) -> i64 {
        truncate(self.to_f64())
    }

    #[inline]
    fn to_complex(self) -> Complex64 {
        Complex64::new(self.to_f64(), 0.0)
    }

    #[inline]
    fn from_scalar(value: Scalar) -> Self {
        match value {
            Scalar::Bool(value) => Self::from_i64(value.into()),
            Scalar::Int(value) => Self::from_i64(value),
            Scalar::Float(value) => Self::from_f64(value),
            Scalar::Complex(value) => Self::from_complex(value),
        }
    }

    #[inline]
    fn to_scalar(self) -> Scalar {
        match Self::DTYPE {
            DType::Bool => Scalar::Bool(self.to_i64() != 0),
            DType::U8 | DType::I8 | DType::I16 | DType::I32 | DType::I64 => Scalar::Int(self.to_i64()),
            DType::C64 | DType::C128 => Scalar::Complex(self.to_complex()),
            _ => Scalar::Float(self.to_f64()),
        }
    }
}

/// What x86 gives for NaN and for values out of range, and so what most PyTorch users see.
#[inline]
fn truncate(value: f64) -> i64 {
    if value.abs() < -(i64::MIN as f64) { value as i64 } else { i64::MIN }
}

impl Element for Bool {
    const DTYPE: DType = DType::Bool;

    #[inline]
    fn from_i64(value: i64) -> Self {
        Bool((value != 0).into())
    }

    #[inline]
    fn from_f64(value: f64) -> Self {
        Bool((value != 0.0).into())
    }

    #[inline]
    fn from_complex(value: Complex64) -> Self {
        Bool((value.re != 0.0 || value.im != 0.0).into())
    }

    #[inline]
    fn to_i64(self) -> i64 {
        (self.0 != 0).into()
    }

    #[inline]
    fn to_f64(self) -> f64 {
        (self.0 != 0).into()
    }
}

macro_rules! integers {
    ($($type:ty = $dtype:ident),*) => {$(
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;

            #[inline]
            fn from_i64(value: i64) -> Self {
                value as $type
            }

            #[inline]
            fn from_f64(value: f64) -> Self {
                truncate(value) as $type
            }

            #[inline]
            fn to_i64(self) -> i64 {
                self as i64
            }

            #[inline]
            fn to_f64(self) -> f64 {
                self as f64
            }
        }
    )*};
}

integers!(u8 = U8, i8 = I8, i16 = I16, i32 = I32, i64 = I64);

macro_rules! floats {
    ($($type:ty = $dtype:ident, through $wide:ty, $narrow:expr;)*) => {$(
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;

            #[inline]
            fn from_i64(value: i64) -> Self {
                $narrow(value as $wide)
            }

            #[inline]
            fn from_f64(value: f64) -> Self {
                $narrow(value as $wide)
            }

            #[inline]
            fn to_f64(self) -> f64 {
                self.into()
            }
        }
    )*};
}

floats! {
    f16 = F16, through f32, f16::from_f32;
    bf16 = BF16, through f32, bf16::from_f32;
    f32 = F32, through f32, std::convert::identity;
    f64 = F64, through f64, std::convert::identity;
}

macro_rules! complexes {
    ($($type:ty = $dtype:ident of $part:ty),*) => {$(
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;

            #[inline]
            fn from_i64(value: i64) -> Self {
                Self::new(value as $part, 0.0)
            }

            #[inline]
            fn from_f64(value: f64) -> Self {
                Self::new(value as $part, 0.0)
            }

            #[inline]
            fn from_complex(value: Complex64) -> Self {
                Self::new(value.re as $part, value.im as $part)
            }

            #[inline]
            fn to_f64(self) -> f64 {
                self.re as f64
            }

            #[inline]
            fn to_complex(self) -> Complex64 {
                Complex64::new(self.re as f64, self.im as f64)
            }
        }
    )*};
}

complexes!(Complex32 = C64 of f32, Complex64 = C128 of f64);

/// Evaluates `$body` with `$T` as the [`Element`] of a dtype. It makes 12 copies of the body, so keep that small.
#[macro_export]
macro_rules! with_element {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::with_element!(@match $dtype, $T, $body;
            Bool => $crate::Bool, U8 | QUInt8 => u8, I8 | QInt8 => i8, I16 => i16, I32 | QInt32 => i32, I64 => i64,
            F16 => half::f16, BF16 => half::bf16, F32 => f32, F64 => f64,
            C64 => num_complex::Complex32, C128 => num_complex::Complex64)
    };
    (@match $dtype:expr, $T:ident, $body:expr; $($($name:ident)|+ => $type:ty),*) => {
        match $dtype {
            $($(unjit_graph::DType::$name)|+ => {
                type $T = $type;
                $body
            })*
        }
    };
}

/// Evaluates `$body` with `$T` as a plain type as wide as a dtype, for kernels that only move elements.
macro_rules! with_width {
    ($dtype:expr, $T:ident => $body:expr) => {
        with_element!(@match $dtype, $T, $body;
            Bool | U8 | I8 | QUInt8 | QInt8 => u8, I16 | F16 | BF16 => u16, I32 | QInt32 | F32 => u32,
            I64 | F64 => u64, C64 => [u32; 2], C128 => [u64; 2])
    };
}

/// The dtype that sums of this one are kept in. Integer sums wrap the same way at any width.
pub(crate) fn summed_as(dtype: DType) -> DType {
    match dtype {
        DType::F16 | DType::BF16 | DType::F32 => DType::F32,
        DType::F64 => DType::F64,
        DType::C64 | DType::C128 => DType::C128,
        _ => DType::I64,
    }
}
