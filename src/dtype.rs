//! The types of tensors' elements.

use std::fmt;
use std::str::FromStr;

use half::{bf16, f16};
use num_complex::Complex;
use unjit_graph::DType as Internal;

use crate::{Error, Result};

/// A Rust type that a [`Tensor`](crate::Tensor) can hold.
pub trait Element: Sealed + bytemuck::NoUninit + bytemuck::CheckedBitPattern + Send + Sync {
    /// The dtype of tensors of this type.
    const DTYPE: DType;
}

/// Other crates cannot name it, so they cannot add elements.
pub trait Sealed {}

macro_rules! dtypes {
    ($($variant:ident = $type:ty),*) => {
        /// The type of a tensor's elements. It prints and parses as PyTorch's name for it, such as `float32`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("`", stringify!($type), "`")] $variant,)*
        }

        impl DType {
            const ALL: &[DType] = &[$(DType::$variant),*];

            pub(crate) fn internal(self) -> Internal {
                match self { $(DType::$variant => Internal::$variant),* }
            }

            /// None for the quantized dtypes, which stay inside a model.
            pub(crate) fn of(internal: Internal) -> Option<DType> {
                match internal {
                    $(Internal::$variant => Some(DType::$variant),)*
                    _ => None,
                }
            }
        }

        $(
            impl Sealed for $type {}

            impl Element for $type {
                const DTYPE: DType = DType::$variant;
            }
        )*
    };
}

dtypes!(
    Bool = bool, U8 = u8, I8 = i8, I16 = i16, I32 = i32, I64 = i64, F16 = f16, BF16 = bf16, F32 = f32, F64 = f64,
    C64 = Complex<f32>, C128 = Complex<f64>
);

impl DType {
    /// Bytes in one element.
    pub fn size(self) -> usize {
        self.internal().size()
    }

    /// The int that stands for this dtype in TorchScript.
    pub fn code(self) -> i64 {
        self.internal().code()
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.internal().name())
    }
}

impl FromStr for DType {
    type Err = Error;

    fn from_str(name: &str) -> Result<DType> {
        Internal::from_name(name).and_then(DType::of).ok_or_else(|| {
            let known: Vec<_> = DType::ALL.iter().map(DType::to_string).collect();
            invalid!("{name:?} is not a dtype; choose from {}", known.join(", "))
        })
    }
}
