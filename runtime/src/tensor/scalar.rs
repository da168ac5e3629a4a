//! Plain numbers.

use num_complex::Complex64;
use unjit_graph::{Category, DType};

use crate::{Element, Result, Tensor, Walk};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    Bool(bool),
    Int(i64),
    Float(f64),
    Complex(Complex64),
}

impl Scalar {
    /// The dtype that `torch.tensor` would give it.
    pub fn default_dtype(self) -> DType {
        match self {
            Scalar::Bool(_) => DType::Bool,
            Scalar::Int(_) => DType::I64,
            Scalar::Float(_) => super::default_dtype(),
            Scalar::Complex(_) => super::default_dtype().complex(),
        }
    }

    pub fn category(self) -> Category {
        self.default_dtype().category()
    }

    /// Converts it as `Tensor.to` would.
    pub fn to<T: Element>(self) -> T {
        T::from_scalar(self)
    }
}

impl From<bool> for Scalar {
    fn from(value: bool) -> Self {
        Scalar::Bool(value)
    }
}

impl From<i64> for Scalar {
    fn from(value: i64) -> Self {
        Scalar::Int(value)
    }
}

impl From<f64> for Scalar {
    fn from(value: f64) -> Self {
        Scalar::Float(value)
    }
}

impl Tensor {
    /// A tensor of rank 0.
    pub fn scalar(value: impl Into<Scalar>, dtype: DType) -> Result<Tensor> {
        let value = value.into();
        with_element!(dtype, T => Tensor::from_slice(&[value.to::<T>()], &[]))
    }

    /// The elements of a constant in row-major order, as real numbers. A constant is on the host, so this cannot fail.
    pub(crate) fn to_f64s(&self) -> Vec<f64> {
        debug_assert!(self.is_on_host());
        let mut numbers = Vec::with_capacity(self.numel());
        with_element!(self.dtype(), T => if let Ok(elements) = self.elements::<T>() {
            Walk::new(self.sizes(), [self.strides()]).for_each(|[at]| numbers.push(elements[at].to_f64()));
        });
        numbers
    }

    /// The one element.
    pub fn item(&self) -> Result<Scalar> {
        ensure!(self.numel() == 1, "a tensor of {} elements is not one number", self.numel());
        if self.dtype().is_quantized() {
            unsupported!("reading a number from a quantized tensor; dequantize it first");
        }
        with_element!(self.dtype(), T => Ok(self.elements::<T>()?[0].to_scalar()))
    }
}
