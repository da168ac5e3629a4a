//! The notation that rules are written in: `(gradient * x).sum(dims, true, ())`.
//!
//! Each method runs its op at once, through the tape. After an error they do nothing, and the error is returned as soon
//! as a result is read, so a formula needs no `?` at each step.

use std::cell::RefCell;

use smallvec::SmallVec;
use unjit_graph::ops::methods::{Elementwise, View};
use unjit_graph::ops::{Accepts, ContainerOp, Emit, TensorOp};
use unjit_graph::{DType, Primitive};

use super::tape::Tape;
use crate::{Dims, Error, FromValue, Ints, Result, Tensor, Value};

/// Holds the values of one rule until that ends.
pub(super) struct Scope<'t> {
    pub tape: &'t Tape<'t>,
    values: RefCell<Vec<Value>>,
    error: RefCell<Option<Error>>,
}

/// A value in a [`Scope`]. The traits in [`unjit_graph::ops::methods`] give it a method for each primitive.
#[derive(Clone, Copy)]
pub(super) struct Var<'t> {
    pub scope: &'t Scope<'t>,
    index: usize,
}

/// A [`Var`], or a Rust value: `()` is None, and an array is a list.
pub(super) trait IntoVar {
    fn into_value(self) -> Value;

    fn index_in(self, scope: &Scope) -> usize
    where
        Self: Sized,
    {
        let value = self.into_value();
        let mut values = scope.values.borrow_mut();
        values.push(value);
        values.len() - 1
    }
}

impl<'t> Scope<'t> {
    pub fn new(tape: &'t Tape<'t>) -> Self {
        Scope { tape, values: RefCell::new(Vec::with_capacity(16)), error: RefCell::default() }
    }

    pub fn var(&'t self, value: impl IntoVar) -> Var<'t> {
        Var { scope: self, index: value.index_in(self) }
    }

    /// The value, or else None, with the error kept for later.
    pub fn var_or_error(&'t self, result: Result<impl IntoVar>) -> Var<'t> {
        match result {
            Ok(value) => self.var(value),
            Err(error) => {
                self.error.borrow_mut().get_or_insert(error);
                self.var(())
            }
        }
    }

    /// A tensor of zeros that takes no memory, since it repeats one element.
    pub fn zeros(&'t self, sizes: &[usize], dtype: DType) -> Var<'t> {
        self.var_or_error(Tensor::scalar(0, dtype).and_then(|zero| zero.expand(sizes)))
    }

    /// The int64 vector of 0 to `length - 1`.
    pub fn count_to(&'t self, length: usize) -> Var<'t> {
        self.var_or_error(Tensor::from_fn(length, |at| at as i64))
    }

    /// The identity matrix.
    pub fn eye(&'t self, side: usize, dtype: DType) -> Var<'t> {
        self.count_to(side).unsqueeze(1).eq(self.count_to(side)).to(dtype)
    }

    /// Drops the values. No var may be used again.
    pub fn clear(&self) {
        self.values.borrow_mut().clear();
    }
}

impl<'t> Var<'t> {
    pub fn check(self) -> Result<()> {
        self.scope.error.borrow().clone().map_or(Ok(()), Err)
    }

    pub fn get<T: for<'v> FromValue<'v>>(self) -> Result<T> {
        self.check()?;
        self.scope.values.borrow()[self.index].get()
    }

    pub fn tensor(self) -> Result<Tensor> {
        self.get()
    }

    pub fn text(self) -> Result<String> {
        self.get::<Value>()?.get::<&str>().map(str::to_owned)
    }

    pub fn is_none(self) -> bool {
        self.scope.values.borrow()[self.index].is_none()
    }

    /// Whether it is a tensor that nothing but this var can reach.
    pub fn is_unshared(self) -> bool {
        self.scope.values.borrow()[self.index].as_tensor().is_some_and(Tensor::is_unshared)
    }

    pub fn shape(self) -> Result<Dims> {
        Ok(Dims::from_slice(self.tensor()?.sizes()))
    }

    pub fn element_type(self) -> Result<DType> {
        Ok(self.tensor()?.dtype())
    }

    /// Whether any element is other than zero.
    pub fn has_any(self) -> Result<bool> {
        self.scope.tape.cx.any(&self.tensor()?)
    }

    /// The items of a tuple.
    pub fn unpack<const N: usize>(self) -> [Self; N] {
        std::array::from_fn(|index| self.emit(ContainerOp::GetItem.into(), &[self.scope.var(index)]))
    }

    pub fn copied(self) -> Self {
        self.emit(TensorOp::Clone.into(), &[self.scope.var(())])
    }

    /// `reshape`, which adds nothing to the tape if the sizes are these already.
    pub fn with_sizes(self, sizes: &[usize]) -> Self {
        if self.tensor().is_ok_and(|x| x.sizes() == sizes) { self } else { self.reshape(sizes) }
    }

    /// The conjugates, with no copy of real numbers.
    pub fn conjugated(self) -> Self {
        if self.tensor().is_ok_and(|x| x.dtype().is_complex()) { self.conj() } else { self }
    }

    /// The conjugate transpose of each matrix.
    pub fn adjoint(self) -> Self {
        self.conjugated().transpose(-2, -1)
    }
}

impl Emit for Var<'_> {
    fn emit(self, op: Primitive, rest: &[Self]) -> Self {
        let result = self.check().and_then(|()| {
            let values = self.scope.values.borrow();
            let arguments: SmallVec<[&Value; 8]> = [self].iter().chain(rest).map(|var| &values[var.index]).collect();
            self.scope.tape.evaluate(&op.into(), &arguments)
        });
        self.scope.var_or_error(result)
    }
}

impl<T: IntoVar> Accepts<T> for Var<'_> {
    fn accept(self, input: T) -> Self {
        self.scope.var(input)
    }
}

impl IntoVar for Var<'_> {
    fn into_value(self) -> Value {
        self.scope.values.borrow()[self.index].clone()
    }

    fn index_in(self, _: &Scope) -> usize {
        self.index
    }
}

macro_rules! values {
    ($($type:ty),*) => {$(
        impl IntoVar for $type {
            fn into_value(self) -> Value {
                self.into()
            }
        }
    )*};
}

values!((), bool, i64, usize, f64, DType, &str, String, Tensor, &Tensor, Value, &Value, &[usize], Dims, Ints);

impl IntoVar for i32 {
    fn into_value(self) -> Value {
        Value::Int(self.into())
    }
}

impl<T: IntoVar> IntoVar for Option<T> {
    fn into_value(self) -> Value {
        self.map_or(Value::None, T::into_value)
    }
}

impl<T: IntoVar> IntoVar for Vec<T> {
    fn into_value(self) -> Value {
        Value::list(self.into_iter().map(T::into_value))
    }
}

impl<T: IntoVar, const N: usize> IntoVar for [T; N] {
    fn into_value(self) -> Value {
        Value::list(self.map(T::into_value))
    }
}

/// Gives a type that is [`Emit`] the operators `+ - * /` and `-`, with a float on either side.
macro_rules! arithmetic {
    ($type:ident) => {
        arithmetic!($type, Add add, Sub sub, Mul mul, Div div);

        impl std::ops::Neg for $type<'_> {
            type Output = Self;

            fn neg(self) -> Self {
                self.emit(unjit_graph::ops::ElementwiseOp::Neg.into(), &[])
            }
        }
    };
    ($type:ident, $($operator:ident $method:ident),*) => {$(
        impl<T> std::ops::$operator<T> for $type<'_>
        where
            Self: Accepts<T>,
        {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.emit(unjit_graph::ops::ElementwiseOp::$operator.into(), &[self.accept(other)])
            }
        }

        impl<'t> std::ops::$operator<$type<'t>> for f64 {
            type Output = $type<'t>;

            fn $method(self, other: $type<'t>) -> $type<'t> {
                other.accept(self).emit(unjit_graph::ops::ElementwiseOp::$operator.into(), &[other])
            }
        }
    )*};
}

pub(super) use arithmetic;

arithmetic!(Var);
