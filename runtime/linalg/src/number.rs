//! What the routines ask of a real or a complex number.

use num_complex::{Complex64, ComplexFloat};
use num_traits::NumAssign;

pub trait Number: faer::traits::ComplexField<Real = f64> + NumAssign + std::ops::Neg<Output = Self> + Copy {
    fn of(real: f64) -> Self;
    fn complex(self) -> Complex64;
    fn conjugate(self) -> Self;
    fn modulus(self) -> f64;

    fn whole(value: usize) -> Self {
        Self::of(value as f64)
    }
}

macro_rules! numbers {
    ($($type:ty),*) => {$(
        impl Number for $type {
            fn of(real: f64) -> Self {
                real.into()
            }

            fn complex(self) -> Complex64 {
                Complex64::new(self.re(), self.im())
            }

            fn conjugate(self) -> Self {
                ComplexFloat::conj(self)
            }

            fn modulus(self) -> f64 {
                ComplexFloat::abs(self)
            }
        }
    )*};
}

numbers!(f64, Complex64);
