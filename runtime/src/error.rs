//! Why a call failed.

use std::fmt;

use unjit_kernels::limits::Abandoned;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// PyTorch would refuse these arguments too.
    Invalid,
    /// PyTorch can do this and unjit cannot.
    Unsupported,
    /// The model raised an exception or failed an assertion.
    Raised,
    OutOfMemory,
    /// The call passed its deadline, or was asked to stop.
    Interrupted,
    /// The GPU, its driver or NVRTC is missing or has failed.
    Device,
}

/// Boxed, so that results stay small on the path that succeeds.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    site: Option<String>,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    #[cold]
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Error {
        Error(Box::new(Details { kind, message: message.to_string(), site: None }))
    }

    #[cold]
    pub fn of_device(error: unjit_driver::Error) -> Error {
        let is_full = matches!(error, unjit_driver::Error::OutOfMemory(_));
        Error::new(if is_full { ErrorKind::OutOfMemory } else { ErrorKind::Device }, error)
    }

    /// `what` is what needed the memory.
    #[cold]
    pub(crate) fn abandoned(what: &str, why: Abandoned) -> Error {
        let (bytes, fault) = match why {
            Abandoned::Stopped => return Error::new(ErrorKind::Interrupted, "the call was interrupted"),
            Abandoned::OverAllowance(bytes) => {
                (bytes, "passes the call's memory limit; raise it, or use smaller inputs")
            }
            Abandoned::NoMemory(bytes) => (bytes, "does not fit in memory; use smaller inputs"),
        };
        Error::new(ErrorKind::OutOfMemory, format_args!("{what} of {bytes} bytes {fault}"))
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Says where in the model it happened, unless that is known already.
    pub(crate) fn at(mut self, site: impl FnOnce() -> String) -> Error {
        self.0.site.get_or_insert_with(site);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)?;
        self.0.site.iter().try_for_each(|site| write!(f, "\n  {site}"))
    }
}

impl std::error::Error for Error {}

/// An [`ErrorKind::Invalid`] error. The executor adds the operator, its shapes and its source line.
macro_rules! invalid {
    ($($message:tt)*) => { $crate::Error::new($crate::ErrorKind::Invalid, format_args!($($message)*)) };
}

macro_rules! bail {
    ($($message:tt)*) => { return Err(invalid!($($message)*)) };
}

macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {{
        let holds: bool = $condition;
        if !holds {
            bail!($($message)*);
        }
    }};
}

/// Returns an error that reads "unjit does not support ...".
macro_rules! unsupported {
    ($($what:tt)*) => {
        return Err($crate::Error::new(
            $crate::ErrorKind::Unsupported,
            format_args!("unjit does not support {}", format_args!($($what)*)),
        ))
    };
}

pub(crate) trait Speculative<T> {
    /// For work that is only tried, ahead of the ops that must do it. None if those would refuse their arguments, since it
    /// is for them to say so. Any other error, such as a lack of memory, stays one.
    fn unless_refused(self) -> Result<Option<T>>;
}

impl<T> Speculative<T> for Result<T> {
    fn unless_refused(self) -> Result<Option<T>> {
        match self {
            Err(error) if matches!(error.kind(), ErrorKind::Invalid | ErrorKind::Unsupported) => Ok(None),
            other => other.map(Some),
        }
    }
}
