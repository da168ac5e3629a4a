//! Short ways to make errors.

macro_rules! invalid {
    ($($message:tt)*) => { unjit::Error::new(unjit::ErrorKind::Invalid, format_args!($($message)*)) };
}

macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err(invalid!($($message)*));
        }
    };
}
