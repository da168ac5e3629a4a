//! The SIMD kernels and the thread pool of unjit.
