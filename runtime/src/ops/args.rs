//! Hands an op's arguments to a plain typed function.

use crate::{Context, Error, FromValue, Result, Value};

/// An op's arguments, with their parameters' names for error messages.
#[derive(Clone, Copy)]
pub(crate) struct Args<'a> {
    pub values: &'a [&'a Value],
    pub names: &'static [&'static str],
}

impl<'a> Args<'a> {
    #[inline]
    pub fn get<T: FromValue<'a>>(self, index: usize) -> Result<T> {
        self.values.get(index).copied().unwrap_or(&Value::None).get().map_err(|error| self.blame(index, error))
    }

    #[cold]
    fn blame(self, index: usize, error: Error) -> Error {
        match self.names.get(index) {
            Some(name) => Error::new(error.kind(), format_args!("argument `{name}`: {error}")),
            None => error,
        }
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
