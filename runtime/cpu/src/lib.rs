//! The SIMD kernels and the thread pool of unjit.

pub mod fft;
pub mod gemm;
pub mod math;
pub mod pool;
pub mod quantized;
pub mod scratch;
pub mod simd;

pub use pool::Threads;
