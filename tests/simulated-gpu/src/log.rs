//! The file that `SIMULATED_GPU_LOG` names. It has a line for each fault, even one that the program went on to ignore,
//! and for the first launch of each kernel.

use std::io::Write;

pub fn record(kind: &str, text: &str) {
    let Some(path) = std::env::var_os("SIMULATED_GPU_LOG") else { return };
    let file = std::fs::OpenOptions::new().create(true).append(true).open(path);
    // One write, so that the lines of several processes do not mix.
    if let Err(error) = file.and_then(|mut file| file.write_all(format!("{kind} {text}\n").as_bytes())) {
        eprintln!("simulated GPU: cannot write to SIMULATED_GPU_LOG: {error}");
    }
}
