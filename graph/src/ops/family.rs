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

/// Declares a family of primitives. Each is `Variant = saved_name(parameters) -> Effect`; the effect defaults to `Fresh`.
macro_rules! family {
    (@effect) => { $crate::Effect::Fresh };
    (@effect $effect:ident) => { $crate::Effect::$effect };
    (
        $(#[$family_doc:meta])*
        $family:ident {
            $($(#[$doc:meta])* $variant:ident = $name:ident($($parameter:ident),*) $(-> $effect:ident)?,)*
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
                    parameters: &[$(stringify!($parameter)),*],
                    effect: family!(@effect $($effect)?),
                }),*];
                &SIGNATURES[self as usize]
            }
        }
    };
}

/// Joins the families into [`Primitive`](crate::Primitive). Each is `Variant(module::Family)`.
macro_rules! families {
    ($($variant:ident($module:ident::$family:ident),)*) => {
        $(pub use $module::$family;)*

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
