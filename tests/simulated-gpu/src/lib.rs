//! A stand-in for the CUDA driver. It runs a launch when something waits for it, a block at a time, and each
//! instruction for all of a block's threads together. So it cannot show speed.

#[allow(unsafe_code)]
mod api;
mod decode;
mod driver;
mod execute;
mod fault;
mod graphs;
mod kernel;
mod launch;
mod log;
mod memory;
mod ptx;
mod streams;
mod work;
