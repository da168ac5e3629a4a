//! Times each kernel, and shows it as a share of this machine's `f32` arithmetic limit.
//!
//! `cargo bench -p unjit-kernels -- [--threads=N] [WORD...]` runs the kernels whose names hold one of the words.

mod conv;
mod fft;
mod gemm;
mod harness;
mod quantized;
mod sequence;

fn main() {
    let bench = harness::Bench::from_arguments();
    fft::run(&bench);
    gemm::run(&bench);
    conv::run(&bench);
    quantized::run(&bench);
    sequence::run(&bench);
}
