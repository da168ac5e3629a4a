pub type Result<T> = std::result::Result<T, Fault>;

pub struct Fault {
    pub code: Code,
    pub detail: String,
}

macro_rules! codes {
    ($($variant:ident = $number:literal $name:literal,)*) => {
        /// The driver's error codes.
        #[derive(Clone, Copy, PartialEq)]
        pub enum Code {
            $($variant = $number,)*
        }

        pub fn name_of_code(number: u32) -> Option<&'static std::ffi::CStr> {
            match number {
                0 => Some(c"CUDA_SUCCESS"),
                $($number => Some($name),)*
                _ => None,
            }
        }
    };
}

codes! {
    InvalidValue = 1 c"CUDA_ERROR_INVALID_VALUE",
    OutOfMemory = 2 c"CUDA_ERROR_OUT_OF_MEMORY",
    NotInitialized = 3 c"CUDA_ERROR_NOT_INITIALIZED",
    NoDevice = 100 c"CUDA_ERROR_NO_DEVICE",
    InvalidDevice = 101 c"CUDA_ERROR_INVALID_DEVICE",
    InvalidContext = 201 c"CUDA_ERROR_INVALID_CONTEXT",
    InvalidPtx = 218 c"CUDA_ERROR_INVALID_PTX",
    InvalidHandle = 400 c"CUDA_ERROR_INVALID_HANDLE",
    NotFound = 500 c"CUDA_ERROR_NOT_FOUND",
    IllegalAddress = 700 c"CUDA_ERROR_ILLEGAL_ADDRESS",
    Assert = 710 c"CUDA_ERROR_ASSERT",
    MisalignedAddress = 716 c"CUDA_ERROR_MISALIGNED_ADDRESS",
    LaunchFailed = 719 c"CUDA_ERROR_LAUNCH_FAILED",
    NotSupported = 801 c"CUDA_ERROR_NOT_SUPPORTED",
}

impl Code {
    /// Whether the caller is at fault, and not the machine that is being simulated.
    pub fn is_a_bug(self) -> bool {
        !matches!(self, Code::OutOfMemory | Code::NoDevice | Code::InvalidDevice)
    }
}

impl Fault {
    pub fn within(self, place: impl std::fmt::Display) -> Fault {
        Fault { code: self.code, detail: format!("{place}: {}", self.detail) }
    }
}

macro_rules! fault {
    ($code:ident, $($format:tt)*) => {
        $crate::fault::Fault { code: $crate::fault::Code::$code, detail: format!($($format)*) }
    };
}
pub(crate) use fault;
