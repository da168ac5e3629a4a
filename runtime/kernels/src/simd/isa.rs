//! Which instruction sets this CPU has.

use std::sync::LazyLock;

#[cfg(target_arch = "aarch64")]
use super::Neon;
use super::Scalar;
#[cfg(target_arch = "x86_64")]
use super::{Avx2, Avx512};

/// An instruction set that this CPU has, with the token that proves it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isa {
    Scalar(Scalar),
    #[cfg(target_arch = "x86_64")]
    Avx2(Avx2),
    #[cfg(target_arch = "x86_64")]
    Avx512(Avx512),
    #[cfg(target_arch = "aarch64")]
    Neon(Neon),
}

impl Isa {
    /// The widest set, unless the environment variable `UNJIT_ISA` names another that the CPU has.
    #[inline]
    pub fn best() -> Self {
        static BEST: LazyLock<Isa> = LazyLock::new(|| {
            let cap = std::env::var("UNJIT_ISA").unwrap_or_default();
            let named = Isa::supported().find(|isa| isa.name() == cap);
            named.or(Isa::supported().last()).unwrap_or(Isa::Scalar(Scalar))
        });
        *BEST
    }

    /// Every set of this CPU, narrowest first.
    pub fn supported() -> impl Iterator<Item = Self> {
        [
            Some(Self::Scalar(Scalar)),
            #[cfg(target_arch = "x86_64")]
            Avx2::detect().map(Self::Avx2),
            #[cfg(target_arch = "x86_64")]
            Avx512::detect().map(Self::Avx512),
            #[cfg(target_arch = "aarch64")]
            Neon::detect().map(Self::Neon),
        ]
        .into_iter()
        .flatten()
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Scalar(_) => "scalar",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => "avx2",
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => "avx512",
            #[cfg(target_arch = "aarch64")]
            Self::Neon(_) => "neon",
        }
    }

    /// How many floats a vector holds.
    #[inline]
    pub fn lanes(self) -> usize {
        self.sizes().0
    }

    /// How many vectors fit in registers.
    #[inline]
    pub fn registers(self) -> usize {
        self.sizes().1
    }

    #[inline]
    fn sizes(self) -> (usize, usize) {
        fn sizes_of<S: super::Simd>(_: S) -> (usize, usize) {
            (S::LANES, S::REGISTERS)
        }
        match self {
            Self::Scalar(s) => sizes_of(s),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(s) => sizes_of(s),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(s) => sizes_of(s),
            #[cfg(target_arch = "aarch64")]
            Self::Neon(s) => sizes_of(s),
        }
    }

    /// AVX2, if this set is that or includes it.
    #[cfg(target_arch = "x86_64")]
    #[inline]
    pub(crate) fn as_avx2(self) -> Option<Avx2> {
        match self {
            Self::Scalar(_) => None,
            Self::Avx2(s) => Some(s),
            Self::Avx512(s) => Some(Avx2::within(s)),
        }
    }

    /// Whether this is AVX-512 with the VNNI dot products of bytes.
    pub fn has_vnni(self) -> bool {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => is_x86_feature_detected!("avx512vnni"),
            _ => false,
        }
    }
}
