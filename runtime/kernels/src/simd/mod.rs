//! Vectors whose width is chosen at run time, so that each kernel has one body.
//!
//! A kernel is an `#[inline(always)]` function that is generic over [`Simd`]; [`dispatch!`] calls it with the best
//! instruction set of this CPU. Everything that handles vectors must be inlined into it, closures too, or it is
//! compiled without that instruction set and runs many times slower. Dispatch inside a parallel task, not around it.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod isa;
#[cfg(target_arch = "aarch64")]
mod neon;
mod prefetch;
mod scalar;
#[cfg(test)]
mod tests;
mod traits;

pub use isa::Isa;
#[cfg(target_arch = "aarch64")]
pub use neon::Neon;
pub use prefetch::prefetch;
pub use scalar::Scalar;
pub use traits::{Floats, Ints, MAX_LANES, Mask, Simd};
#[cfg(target_arch = "x86_64")]
pub use {avx2::Avx2, avx512::Avx512};

/// Evaluates an expression with a [`Simd`] token: `dispatch!(s => kernel(s, x))` takes the best instruction set, and
/// `dispatch!(isa, s => kernel(s, x))` a given one.
#[macro_export]
#[doc(hidden)]
macro_rules! dispatch {
    ($s:ident => $body:expr) => {
        $crate::simd::dispatch!($crate::simd::Isa::best(), $s => $body)
    };
    ($isa:expr, $s:ident => $body:expr) => {
        match $isa {
            $crate::simd::Isa::Scalar($s) => $crate::simd::Simd::vectorize($s, #[inline(always)] || $body),
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Isa::Avx2($s) => $crate::simd::Simd::vectorize($s, #[inline(always)] || $body),
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Isa::Avx512($s) => $crate::simd::Simd::vectorize($s, #[inline(always)] || $body),
            #[cfg(target_arch = "aarch64")]
            $crate::simd::Isa::Neon($s) => $crate::simd::Simd::vectorize($s, #[inline(always)] || $body),
        }
    };
}
#[doc(inline)]
pub use dispatch;

/// Runs plain loops that the compiler can vectorize. Mark `body` and what it calls `#[inline(always)]`.
///
/// It is for loops that wait on memory, so it is compiled for AVX2 and not again for AVX-512.
#[inline(always)]
pub fn with_vectors<R>(body: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if let Some(s) = Isa::best().as_avx2() {
        return s.vectorize(body);
    }
    body()
}

/// Writes methods whose bodies call the intrinsics of the instruction set that `self` belongs to.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! intrinsics {
    ($($visibility:vis fn $name:ident($($parameters:tt)*) $(-> $result:ty)? $body:block)*) => {$(
        #[inline(always)]
        $visibility fn $name($($parameters)*) $(-> $result)? {
            // SAFETY: a token exists only if the CPU has its instructions, and vectors come only from tokens. Each
            // body that touches memory bounds its access by the slice that it was given.
            unsafe { $body }
        }
    )*};
}

/// Implements binary operators by one intrinsic each.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! operators {
    ($vector:ident: $($operator:ident $method:ident $intrinsic:ident),*) => {$(
        impl std::ops::$operator for $vector {
            type Output = Self;
            intrinsics! { fn $method(self, other: Self) -> Self { Self($intrinsic(self.0, other.0)) } }
        }
    )*};
}
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub(crate) use {intrinsics, operators};
