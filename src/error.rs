//! The one error type.

use std::fmt;

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A file cannot be read or written, or is damaged.
    File,
    /// An option, the input list or an argument is wrong.
    Invalid,
    /// PyTorch can do this and unjit cannot.
    Unsupported,
    /// The model raised an exception or failed an assertion.
    Raised,
    /// An allocation failed, or would pass the call's cap.
    OutOfMemory,
    /// The call passed its deadline, or was asked to stop.
    Interrupted,
    /// The GPU, its driver or NVRTC is missing or has failed.
    Device,
}

/// A failure. Its text names the cause, and is safe to print: a model cannot put control characters in it.
#[derive(Clone)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// A result whose error is unjit's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// An error of your own, such as a custom converter returns.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Error {
        Error { kind, message: printable(&message.to_string()) }
    }

    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn within(self, context: impl fmt::Display) -> Error {
        Error::new(self.kind, format_args!("{context}: {}", self.message))
    }
}

/// Escapes whatever would steer a terminal or reorder its text. Line breaks stay.
pub fn printable(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for character in text.chars() {
        let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if reorders || (character.is_control() && character != '\n') {
            plain.extend(character.escape_default());
        } else {
            plain.push(character);
        }
    }
    plain
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// As `Display`, so that an error returned from `main` reads well.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.kind, self.message)
    }
}

impl std::error::Error for Error {}

#[doc(hidden)]
impl From<unjit_runtime::Error> for Error {
    fn from(error: unjit_runtime::Error) -> Error {
        use unjit_runtime::ErrorKind as Runtime;
        let kind = match error.kind() {
            Runtime::Invalid => ErrorKind::Invalid,
            Runtime::Unsupported => ErrorKind::Unsupported,
            Runtime::Device => ErrorKind::Device,
            Runtime::Raised => ErrorKind::Raised,
            Runtime::OutOfMemory => ErrorKind::OutOfMemory,
            Runtime::Interrupted => ErrorKind::Interrupted,
        };
        Error::new(kind, error)
    }
}

pub(crate) fn file_error(cause: impl fmt::Display) -> Error {
    Error::new(ErrorKind::File, cause)
}

macro_rules! invalid {
    ($($message:tt)*) => { $crate::Error::new($crate::ErrorKind::Invalid, format_args!($($message)*)) };
}

macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {{
        let holds: bool = $condition;
        if !holds {
            return Err(invalid!($($message)*));
        }
    }};
}
