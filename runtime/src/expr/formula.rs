//! Writes a [`Program`](super::Program)'s instructions in the notation of arithmetic.

use std::cell::RefCell;
use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

use indexmap::IndexSet;
use unjit_graph::ops::ElementwiseOp as Op;
use unjit_graph::{DType, Float};

use super::program::{Action, Instruction};
use crate::{Element, Fault, Scalar};

/// The instructions so far. One that is asked for twice is there once.
#[derive(Default)]
pub struct Code(RefCell<IndexSet<Instruction>>);

impl Code {
    pub fn push(&self, dtype: DType, action: Action) -> Real<'_> {
        let (at, _) = self.0.borrow_mut().insert_full(Instruction { dtype, action });
        Real { code: self, at, dtype }
    }

    pub fn finish(self) -> IndexSet<Instruction> {
        self.0.into_inner()
    }
}

/// The value of one instruction.
#[derive(Clone, Copy)]
pub struct Real<'a> {
    code: &'a Code,
    pub at: usize,
    pub dtype: DType,
}

/// A value, or a constant that takes the dtype of the value that it meets.
pub trait Argument<'a>: Copy {
    fn beside(self, other: Real<'a>) -> Real<'a>;
}

impl<'a> Argument<'a> for Real<'a> {
    fn beside(self, _: Real<'a>) -> Real<'a> {
        self
    }
}

impl<'a> Argument<'a> for f64 {
    fn beside(self, other: Real<'a>) -> Real<'a> {
        other.constant(self)
    }
}

impl<'a> Real<'a> {
    /// A constant of this value's dtype.
    pub fn constant(self, value: f64) -> Self {
        let action = if self.dtype.is_float() { Action::Float(Float(value)) } else { Action::Int(value as i64) };
        self.code.push(self.dtype, action)
    }

    pub fn truth(self, value: bool) -> Self {
        self.code.push(DType::Bool, Action::Int(value.into()))
    }

    fn scalar(self) -> Option<Scalar> {
        match self.code.0.borrow()[self.at].action {
            Action::Int(value) => Some(value.into()),
            Action::Float(Float(value)) => Some(value.into()),
            _ => None,
        }
    }

    /// The value, if it is a constant.
    pub fn known(self) -> Option<f64> {
        self.scalar().map(Scalar::to)
    }

    pub fn to(self, dtype: DType) -> Self {
        let action = match self.scalar().map(|value| with_element!(dtype, T => value.to::<T>().to_scalar())) {
            _ if dtype == self.dtype => return self,
            Some(Scalar::Float(value)) => Action::Float(Float(value)),
            Some(whole) => Action::Int(whole.to()),
            None => Action::Convert(self.at),
        };
        self.code.push(dtype, action)
    }

    /// `op` of this value and `rest`, which have its dtype.
    pub fn apply(self, op: Op, rest: &[Self]) -> Self {
        self.apply_as(self.dtype, op, rest)
    }

    fn apply_as(self, dtype: DType, op: Op, rest: &[Self]) -> Self {
        let arguments = std::iter::once(self).chain(rest.iter().copied()).map(|argument| argument.at);
        self.code.push(dtype, Action::Apply(op, arguments.collect()))
    }

    pub fn ge(self, other: impl Argument<'a>) -> Self {
        other.beside(self).le(self)
    }

    pub fn gt(self, other: impl Argument<'a>) -> Self {
        other.beside(self).lt(self)
    }

    pub fn is_nan(self) -> Self {
        self.ne(self)
    }

    pub fn is_infinite(self) -> Self {
        self.abs().eq(f64::INFINITY)
    }

    pub fn is_finite(self) -> Self {
        self.abs().lt(f64::INFINITY)
    }

    /// This value, but `other` where `condition` holds.
    pub fn unless(self, condition: Self, other: impl Argument<'a>) -> Self {
        condition.apply_as(self.dtype, Op::Where, &[other.beside(self), self])
    }

    /// Fails the `Map` where this condition holds.
    pub fn fails(self, fault: Fault) {
        self.code.push(DType::Bool, Action::Fail(self.at, fault));
    }
}

macro_rules! functions {
    (
        unary: $($unary:ident $unary_op:ident),*;
        binary: $($binary:ident $binary_op:ident),*;
        comparisons: $($test:ident $test_op:ident),*;
    ) => {
        impl<'a> Real<'a> {
            $(pub fn $unary(self) -> Self {
                self.apply(Op::$unary_op, &[])
            })*
            $(pub fn $binary(self, other: impl Argument<'a>) -> Self {
                self.apply(Op::$binary_op, &[other.beside(self)])
            })*
            $(pub fn $test(self, other: impl Argument<'a>) -> Self {
                self.apply_as(DType::Bool, Op::$test_op, &[other.beside(self)])
            })*
        }
    };
}

functions! {
    unary: abs Abs, sqrt Sqrt, exp Exp, exp2 Exp2, expm1 Expm1, ln Log, log1p Log1p, sin Sin, cos Cos, sinh Sinh,
        cosh Cosh, tanh Tanh, asinh Asinh, round Round;
    binary: max Maximum, min Minimum, pow Pow, hypot Hypot, atan2 Atan2, copy_sign CopySign;
    comparisons: eq Equal, ne NotEqual, lt Less, le LessEqual;
}

macro_rules! operators {
    ($($operator:ident $method:ident $op:ident),*) => {$(
        impl<'a, A: Argument<'a>> $operator<A> for Real<'a> {
            type Output = Self;
            fn $method(self, other: A) -> Self {
                self.apply(Op::$op, &[other.beside(self)])
            }
        }

        impl<'a> $operator<Real<'a>> for f64 {
            type Output = Real<'a>;
            fn $method(self, other: Real<'a>) -> Real<'a> {
                other.constant(self).$method(other)
            }
        }
    )*};
}

operators!(Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, BitAnd bitand LogicalAnd, BitOr bitor LogicalOr);

impl Neg for Real<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        self.apply(Op::Neg, &[])
    }
}

impl Not for Real<'_> {
    type Output = Self;
    fn not(self) -> Self {
        self.apply(Op::LogicalNot, &[])
    }
}
