//! Compiles the shim against the libtorch that tch found.

use std::env::var;
use std::path::Path;

fn main() {
    // Clippy links nothing, and the shim takes most of a minute to compile.
    if cfg!(clippy) {
        return;
    }
    let libraries = var("DEP_TCH_LIBTORCH_LIB").expect("torch-sys names libtorch's folder");
    println!("cargo:rerun-if-changed=shim");
    cc::Build::new()
        .cpp(true)
        .std("c++20")
        // The time goes to libtorch, and its headers are slow to optimize.
        .opt_level(0)
        .warnings_into_errors(true)
        .flag(format!("-isystem{}", Path::new(&libraries).with_file_name("include").display()))
        .file("shim/shim.cpp")
        .compile("shim");

    // In a wheel the loader lies in `site-packages/unjit`. A development build lies anywhere.
    println!("cargo:rustc-link-arg=-Wl,-rpath,$ORIGIN/../torch/lib");
    if var("PROFILE").as_deref() == Ok("debug") {
        println!("cargo:rustc-link-arg=-Wl,-rpath,{libraries}");
    }
}
