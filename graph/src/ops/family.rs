//! The macros that declare primitives.

/// What a primitive may do besides computing its result. The passes rely on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Pure. The result is new: it shares nothing with the arguments.
    Fresh,
    /// Pure. The result is a number, a string or the like.
    Plain,
    /// Pure. The result may be, hold or share memory with the first argument, or anything that it holds.
    View,
    /// Pure. The result may be, or hold, any argument or anything that one holds.
    Alias,
    /// As `Fresh`, but it draws random numbers.
    Random,
    /// Changes the first argument's elements or header.
    Write,
    /// Changes the container that is its first argument. It may store the others, and return what was stored.
    Mutate,
    /// Prints, raises or seeds; changes no value.
    Observable,
}

impl Effect {
    pub fn is_pure(self) -> bool {
        matches!(self, Effect::Fresh | Effect::Plain | Effect::View | Effect::Alias)
    }
}

/// The saved form of a primitive. None of it may change once it is released.
#[derive(Debug)]
pub struct Signature {
    pub name: &'static str,
    pub parameters: &'static [&'static str],
    pub effect: Effect,
}

/// The inputs of one primitive, as a struct with a field for each parameter. [`arguments`](super::arguments) has them.
pub trait Arguments<T> {
    const OP: crate::Primitive;

    /// `input` gives the input at a position.
    fn from_fn(input: impl FnMut(usize) -> T) -> Self;
}

/// A value of a graph that is being built. It has a method for each primitive; see [`methods`](super::methods).
pub trait Emit: Copy {
    /// Adds the op, with this as its first input, and returns its result.
    fn emit(self, op: crate::Primitive, rest: &[Self]) -> Self;
}

/// Lets a `T` be an input beside an [`Emit`] value.
pub trait Accepts<T> {
    /// `input` as a value of the same graph.
    fn accept(self, input: T) -> Self;
}

/// Declares a family of primitives. Each is `Variant = saved_name(parameters) -> Effect`; the effect defaults to `Fresh`.
macro_rules! family {
    (@effect) => { $crate::Effect::Fresh };
    (@effect $effect:ident) => { $crate::Effect::$effect };
    (
        $(#[$family_doc:meta])*
        $family:ident {
            $($(#[$doc:meta])* $variant:ident = $name:ident($first:ident $(, $parameter:ident)*) $(-> $effect:ident)?,)*
        }
    ) => {
        $(#[$family_doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $family {
            $($(#[$doc])* $variant,)*
        }

        impl $family {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn signature(self) -> &'static $crate::ops::Signature {
                const SIGNATURES: &[$crate::ops::Signature] = &[$($crate::ops::Signature {
                    name: stringify!($name),
                    parameters: &[stringify!($first) $(, stringify!($parameter))*],
                    effect: family!(@effect $($effect)?),
                }),*];
                &SIGNATURES[self as usize]
            }
        }

        pub mod arguments {
            $(
                #[derive(Clone, Copy)]
                pub struct $variant<T> {
                    pub $first: T,
                    $(pub $parameter: T,)*
                }

                impl<T> $crate::ops::Arguments<T> for $variant<T> {
                    const OP: $crate::Primitive = super::$family::$variant.primitive();

                    #[inline]
                    fn from_fn(mut input: impl FnMut(usize) -> T) -> Self {
                        let mut position = 0;
                        let mut next = || {
                            position += 1;
                            input(position - 1)
                        };
                        Self { $first: next() $(, $parameter: next())* }
                    }
                }
            )*
        }

        // Each parameter's name serves as the name of its type too.
        #[allow(non_camel_case_types, clippy::too_many_arguments, clippy::wrong_self_convention)]
        pub trait Methods: $crate::ops::Emit {
            $(
                $(#[$doc])*
                fn $name<$($parameter),*>(self $(, $parameter: $parameter)*) -> Self
                where
                    $(Self: $crate::ops::Accepts<$parameter>,)*
                {
                    self.emit($family::$variant.into(), &[$($crate::ops::Accepts::<$parameter>::accept(self, $parameter)),*])
                }
            )*
        }

        impl<T: $crate::ops::Emit> Methods for T {}
    };
}

/// Joins the families into [`Primitive`](crate::Primitive). Each is `Variant(module::Family)`.
macro_rules! families {
    ($($variant:ident($module:ident::$family:ident),)*) => {
        $(pub use $module::$family;)*

        /// A struct for each primitive, which names its inputs: `let dense::Linear { x, weight, .. } = ...`.
        pub mod arguments {
            $(pub use super::$module::arguments as $module;)*
        }

        /// A trait for each family, with a method for each primitive under its saved name: `x.unsqueeze(0)`.
        pub mod methods {
            $(pub use super::$module::Methods as $variant;)*
        }

        $(impl $family {
            pub const fn primitive(self) -> Primitive {
                Primitive::$variant(self)
            }
        })*

        /// An op with no attributes: it takes a fixed list of arguments and has one result.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Primitive {
            $($variant($family),)*
        }

        $(impl From<$family> for Primitive {
            fn from(op: $family) -> Self {
                Primitive::$variant(op)
            }
        })*

        impl Primitive {
            pub fn all() -> impl Iterator<Item = Primitive> {
                std::iter::empty()$(.chain($family::ALL.iter().copied().map(Primitive::$variant)))*
            }

            pub fn signature(self) -> &'static Signature {
                match self { $(Primitive::$variant(op) => op.signature(),)* }
            }
        }
    };
}
