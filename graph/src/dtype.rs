//! Element types, and PyTorch's rules for combining them.

use serde::{Deserialize, Serialize};

/// The kinds of number, ordered so that a later one can hold an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Category {
    Bool,
    Integer,
    Float,
    Complex,
    Quantized,
}

macro_rules! dtypes {
    ($($variant:ident = $name:literal, $code:literal, $size:literal, $category:ident;)*) => {
        /// The type of a tensor's elements.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum DType {
            $(#[serde(rename = $name)] $variant,)*
        }

        impl DType {
            pub const ALL: &[DType] = &[$(DType::$variant),*];

            /// The name that PyTorch and NumPy use.
            pub fn name(self) -> &'static str {
                match self { $(DType::$variant => $name),* }
            }

            /// The int that stands for this dtype in TorchScript, and so in graphs.
            pub fn code(self) -> i64 {
                match self { $(DType::$variant => $code),* }
            }

            /// Bytes in one element.
            #[inline]
            pub fn size(self) -> usize {
                match self { $(DType::$variant => $size),* }
            }

            #[inline]
            pub fn category(self) -> Category {
                match self { $(DType::$variant => Category::$category),* }
            }
        }
    };
}

dtypes! {
    Bool = "bool", 11, 1, Bool;
    U8 = "uint8", 0, 1, Integer;
    I8 = "int8", 1, 1, Integer;
    I16 = "int16", 2, 2, Integer;
    I32 = "int32", 3, 4, Integer;
    I64 = "int64", 4, 8, Integer;
    F16 = "float16", 5, 2, Float;
    BF16 = "bfloat16", 15, 2, Float;
    F32 = "float32", 6, 4, Float;
    F64 = "float64", 7, 8, Float;
    C64 = "complex64", 9, 8, Complex;
    C128 = "complex128", 10, 16, Complex;
    QInt8 = "qint8", 12, 1, Quantized;
    QUInt8 = "quint8", 13, 1, Quantized;
    QInt32 = "qint32", 14, 4, Quantized;
}

impl DType {
    pub fn from_code(code: i64) -> Option<DType> {
        Self::ALL.iter().copied().find(|dtype| dtype.code() == code)
    }

    pub fn from_name(name: &str) -> Option<DType> {
        Self::ALL.iter().copied().find(|dtype| dtype.name() == name)
    }

    #[inline]
    pub fn is_float(self) -> bool {
        self.category() == Category::Float
    }

    #[inline]
    pub fn is_complex(self) -> bool {
        self.category() == Category::Complex
    }

    /// Whether this is bool or an integer type.
    #[inline]
    pub fn is_integral(self) -> bool {
        self.category() <= Category::Integer
    }

    #[inline]
    pub fn is_quantized(self) -> bool {
        self.category() == Category::Quantized
    }

    /// The type of a complex number's parts; any other dtype is its own.
    pub fn real(self) -> DType {
        match self {
            DType::C64 => DType::F32,
            DType::C128 => DType::F64,
            other => other,
        }
    }

    /// The complex type that holds this one.
    pub fn complex(self) -> DType {
        if self.real() == DType::F64 { DType::C128 } else { DType::C64 }
    }

    /// The integer type that a quantized one is stored as; any other dtype is its own.
    #[inline]
    pub fn stored(self) -> DType {
        match self {
            DType::QInt8 => DType::I8,
            DType::QUInt8 => DType::U8,
            DType::QInt32 => DType::I32,
            other => other,
        }
    }

    /// `torch.promote_types`.
    pub fn promote(self, other: DType) -> DType {
        let rank = |dtype: DType| (dtype.category(), dtype.size());
        let (low, high) = if rank(self) <= rank(other) { (self, other) } else { (other, self) };
        match (low, high) {
            (DType::U8, DType::I8) | (DType::I8, DType::U8) => DType::I16,
            (DType::F16, DType::BF16) | (DType::BF16, DType::F16) => DType::F32,
            (DType::F64, DType::C64) => DType::C128,
            _ => high,
        }
    }

    /// `torch.can_cast`: whether an in-place operator may store a result of this type in `target`.
    pub fn can_cast(self, target: DType) -> bool {
        self.category() <= target.category()
    }
}

impl std::fmt::Display for DType {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}
