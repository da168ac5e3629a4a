//! NVRTC needs no GPU, so the kernels' machine code can be checked anywhere.

use unjit_driver::{Target, compile};

/// What is wrong with one source on one GPU, if anything.
fn complaint(text: &str, capability: i32) -> Option<String> {
    let log = match compile(text, Target::Cubin(capability)) {
        Ok(compiled) => compiled.log,
        Err(error) => return Some(error.to_string()),
    };
    let reports: Vec<_> = log.lines().filter(|line| line.contains("spill")).collect();
    let is_clean = reports.iter().all(|line| line.ends_with(" 0 bytes spill stores, 0 bytes spill loads"));
    (reports.is_empty() || !is_clean || log.contains("warning")).then_some(log)
}

fn check_every_kernel(capability: i32) {
    let sources = unjit_runtime::kernel_sources();
    let about = |(name, text): &(String, String)| {
        complaint(text, capability).map(|complaint| format!("{name} for sm_{capability}:\n{complaint}\n\n"))
    };
    let complaints: String = sources.iter().filter_map(about).collect();
    assert!(!sources.is_empty() && complaints.is_empty(), "{complaints}");
}

#[test]
#[ignore = "needs NVRTC; run it under scripts/with-simulated-gpu"]
fn no_kernel_spills_on_sm_90() {
    check_every_kernel(90);
}

#[test]
#[ignore = "needs NVRTC; run it under scripts/with-simulated-gpu"]
fn no_kernel_spills_on_older_gpus() {
    [75, 80].into_iter().for_each(check_every_kernel);
}

#[test]
#[ignore = "needs NVRTC; run it under scripts/with-simulated-gpu"]
fn a_spill_is_noticed() {
    let holding = |count: usize| {
        format!(
            "extern \"C\" __global__ __launch_bounds__(1024) void hold(volatile float* x) {{
                float held[{count}];
                _Pragma(\"unroll\") for (int i = 0; i < {count}; i++) held[i] = x[i];
                _Pragma(\"unroll\") for (int i = 0; i < {count}; i++) x[i] = held[i];
            }}"
        )
    };
    assert_eq!(complaint(&holding(8), 80), None);
    assert!(complaint(&holding(100), 80).is_some_and(|log| log.contains("spill stores")));
}
