//! Why the GPU cannot be used.

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("no CUDA driver was found; install NVIDIA's driver, or use the device `cpu`")]
    NoDriver,
    #[error("NVRTC was not found; run `pip install 'unjit[cuda]'`, or set UNJIT_NVRTC to the path of libnvrtc")]
    NoCompiler,
    #[error("cuBLAS was not found; set UNJIT_CUBLAS to the path of libcublas, or unset UNJIT_CUDA_BLAS")]
    NoBlas,
    #[error("{variable} names a library that cannot be opened ({cause}); correct it or unset it")]
    WrongPath { variable: &'static str, cause: String },
    #[error("{library} lacks {function}; install a release for CUDA 12 or later")]
    MissingFunction { library: &'static str, function: &'static str },
    #[error(
        "the driver supports CUDA {}.{}, which is too old for NVRTC {compiler}; update the driver, \
         or set UNJIT_NVRTC to the path of an older libnvrtc",
        driver / 1000,
        driver % 1000 / 10
    )]
    OldDriver { driver: i32, compiler: i32 },
    #[error("this GPU's compute capability is {}.{}, and unjit needs 7.5 or more; use the device `cpu`", .0 / 10, .0 % 10)]
    OldDevice(i32),
    #[error(
        "there is no device cuda:{ordinal}, as the driver sees {count} GPUs; check CUDA_VISIBLE_DEVICES, or use `cpu`"
    )]
    NoDevice { ordinal: usize, count: usize },
    #[error(
        "the CUDA driver cannot start, as after a fork of a process that has used CUDA (CUDA_ERROR_NOT_INITIALIZED); \
         start workers with `spawn`, or fork first"
    )]
    NotStarted,
    #[error("the GPU has no room for {0} more bytes; use smaller inputs, or free what else is on it")]
    OutOfMemory(usize),
    #[error("the stream is being captured; call the model outside the capture, since it makes CUDA graphs of its own")]
    Capturing,
    #[error("the per-thread default stream is not supported; pass a stream that has a handle of its own")]
    PerThreadStream,
    #[error(
        "a kernel failed an assertion, as on an index out of range in a call with a stream (CUDA_ERROR_ASSERT); \
         start the process again, and make that call with no stream to see the error"
    )]
    FailedAssertion,
    #[error("NVRTC refused a kernel, which is a bug in unjit; use the device `cpu`, and report this:\n{0}")]
    Compilation(String),
    #[error("{function} failed with {status}")]
    Failed { function: &'static str, status: String },
}

pub type Result<T, E = Error> = std::result::Result<T, E>;
