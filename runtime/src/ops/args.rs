//! Hands an op's arguments to a plain typed function.

use unjit_graph::Primitive;
use unjit_graph::ops::Arguments;

use crate::{Context, Error, FromValue, Result, Value};

/// An op's arguments, with their parameters' names for error messages.
#[derive(Clone, Copy)]
pub(crate) struct Args<'a> {
    pub values: &'a [&'a Value],
    pub names: &'static [&'static str],
}

/// One of them.
#[derive(Clone, Copy)]
pub(crate) struct Argument<'a> {
    pub value: &'a Value,
    name: Option<&'static str>,
}

impl<'a> Argument<'a> {
    #[inline]
    pub fn get<T: FromValue<'a>>(self) -> Result<T> {
        self.value.get().map_err(|error| self.blame(error))
    }

    #[cold]
    fn blame(self, error: Error) -> Error {
        match self.name {
            Some(name) => Error::new(error.kind(), format_args!("argument `{name}`: {error}")),
            None => error,
        }
    }
}

impl<'a> Args<'a> {
    pub fn of(op: impl Into<Primitive>, values: &'a [&'a Value]) -> Self {
        Args { values, names: op.into().signature().parameters }
    }

    #[inline]
    fn at(self, index: usize) -> Argument<'a> {
        Argument {
            value: self.values.get(index).copied().unwrap_or(&Value::None),
            name: self.names.get(index).copied(),
        }
    }

    #[inline]
    pub fn get<T: FromValue<'a>>(self, index: usize) -> Result<T> {
        self.at(index).get()
    }

    /// The arguments by their names: `let dense::Linear { x, weight, bias } = args.named()`.
    #[inline]
    pub fn named<Named: Arguments<Argument<'a>>>(self) -> Named {
        Named::from_fn(|index| self.at(index))
    }

    /// Calls `function(cx, first, second, ...)`, converting each argument and the result.
    #[inline]
    pub fn call<Parameters>(self, cx: &Context, function: impl Typed<'a, Parameters>) -> Result<Value> {
        function.call(cx, self)
    }
}

pub(crate) trait Typed<'a, Parameters> {
    fn call(self, cx: &Context, args: Args<'a>) -> Result<Value>;
}

macro_rules! typed {
    ([$($done:tt)*] $next:ident $index:tt $($rest:tt)*) => {
        typed!([$($done)*]);
        typed!([$($done)* $next $index] $($rest)*);
    };
    ([$($done:ident $at:tt)*]) => {
        impl<'a, Function, Returned, $($done),*> Typed<'a, ($($done,)*)> for Function
        where
            Function: FnOnce(&Context, $($done),*) -> Result<Returned>,
            Returned: Into<Value>,
            $($done: FromValue<'a>,)*
        {
            #[inline]
            fn call(self, cx: &Context, args: Args<'a>) -> Result<Value> {
                debug_assert_eq!(args.values.len(), [$($at),*].len(), "the function does not take {:?}", args.names);
                self(cx, $(args.get($at)?),*).map(Into::into)
            }
        }
    };
}

typed!([A 0] B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10 L 11 M 12 N 13);
