//! From CUDA C to what a driver loads, with NVRTC. It needs no driver.
#![allow(unsafe_code)]

use std::ffi::{CString, c_char};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use cudarc::nvrtc::sys::{self, nvrtcProgram, nvrtcResult};

use crate::cache::Cache;
use crate::library::{Wanted, keep_open};
use crate::{Error, Result};

const FUNCTIONS: &[&str] = &[
    "nvrtcCompileProgram",
    "nvrtcCreateProgram",
    "nvrtcDestroyProgram",
    "nvrtcGetCUBIN",
    "nvrtcGetCUBINSize",
    "nvrtcGetNumSupportedArchs",
    "nvrtcGetPTX",
    "nvrtcGetPTXSize",
    "nvrtcGetProgramLog",
    "nvrtcGetProgramLogSize",
    "nvrtcGetSupportedArchs",
    "nvrtcVersion",
];

/// Products and sums round apart, as PyTorch's separate operators do; a kernel that wants them fused calls `fma`.
const OPTIONS: [&str; 4] = ["--std=c++17", "--fmad=false", "--device-as-default-execution-space", "--ptxas-options=-v"];
/// The least compute capability that the kernels are written for.
const OLDEST_CAPABILITY: i32 = 75;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// Machine code for a compute capability, as 86 for 8.6.
    Cubin(i32),
    /// For a GPU that NVRTC does not know. Its driver finishes the compilation.
    Ptx,
}

pub struct Compiled {
    /// A cubin, or PTX that ends in a zero byte.
    pub image: Vec<u8>,
    /// Warnings, and for a cubin each kernel's registers and spills.
    pub log: String,
}

fn check(function: &'static str, status: nvrtcResult) -> Result<()> {
    if status == nvrtcResult::NVRTC_SUCCESS {
        return Ok(());
    }
    Err(Error::Failed { function, status: format!("status {}", status as u32) })
}

/// Opens NVRTC, if possible one for CUDA `major`, and returns its major and minor version.
fn open(major: i32) -> Result<(i32, i32)> {
    static VERSION: OnceLock<(i32, i32)> = OnceLock::new();
    if let Some(version) = VERSION.get() {
        return Ok(*version);
    }
    let nvrtc = Wanted {
        title: "NVRTC",
        stem: "nvrtc",
        variable: "UNJIT_NVRTC",
        functions: FUNCTIONS,
        is_present: sys::is_culib_present,
        handle: sys::culib,
        absence: Error::NoCompiler,
    };
    let path = nvrtc.open(major)?;
    let mut version = (0, 0);
    // SAFETY: the function exists, and writes only to these variables.
    check("nvrtcVersion", unsafe { sys::nvrtcVersion(&mut version.0, &mut version.1) })?;
    // NVRTC opens this by name when it compiles, and release 13.0 does not look in its own folder.
    if let Some(path) = path {
        _ = keep_open(&path.with_file_name(format!("libnvrtc-builtins.so.{}.{}", version.0, version.1)));
    }
    Ok(*VERSION.get_or_init(|| version))
}

/// `driver` is a version as the driver gives it: 12040 for CUDA 12.4.
pub(crate) fn target_for(driver: i32, capability: i32) -> Result<Target> {
    let (compiler, mut count) = (open(driver / 1000)?.0, 0);
    // SAFETY: NVRTC is open, and `known` has room for as many numbers as it said.
    let known = unsafe {
        check("nvrtcGetNumSupportedArchs", sys::nvrtcGetNumSupportedArchs(&mut count))?;
        let mut known = vec![0; count.max(0) as usize];
        check("nvrtcGetSupportedArchs", sys::nvrtcGetSupportedArchs(known.as_mut_ptr()))?;
        known
    };
    choose_target(driver, capability, compiler, &known)
}

fn choose_target(driver: i32, capability: i32, compiler: i32, known: &[i32]) -> Result<Target> {
    match capability {
        _ if driver / 1000 < compiler => Err(Error::OldDriver { driver, compiler }),
        ..OLDEST_CAPABILITY => Err(Error::OldDevice(capability)),
        _ if known.contains(&capability) => Ok(Target::Cubin(capability)),
        _ => Ok(Target::Ptx),
    }
}

struct Program(nvrtcProgram);

impl Program {
    /// One of the program's outputs, given NVRTC's two functions for it.
    fn read(
        &self,
        size: unsafe fn(nvrtcProgram, *mut usize) -> nvrtcResult,
        get: unsafe fn(nvrtcProgram, *mut c_char) -> nvrtcResult,
    ) -> Result<Vec<u8>> {
        let mut len = 0;
        // SAFETY: the program is alive, and `bytes` has room for as many as NVRTC said.
        unsafe {
            check("reading NVRTC's output", size(self.0, &mut len))?;
            let mut bytes = vec![0u8; len];
            check("reading NVRTC's output", get(self.0, bytes.as_mut_ptr().cast())).map(|()| bytes)
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: the program is alive, and is not used again.
        unsafe { sys::nvrtcDestroyProgram(&mut self.0) };
    }
}

/// Compiles with no cache.
pub fn compile(source: &str, target: Target) -> Result<Compiled> {
    // It leaves out the parts of NVRTC's own header that no kernel uses, which saves a quarter of the time.
    let minimal = (open(13)? >= (12, 4)).then_some("--minimal");
    let architecture = match target {
        Target::Cubin(capability) => format!("--gpu-architecture=sm_{capability}"),
        Target::Ptx => format!("--gpu-architecture=compute_{OLDEST_CAPABILITY}"),
    };
    let terminated = |text: &str| CString::new(text).map_err(|error| Error::Compilation(error.to_string()));
    let options =
        OPTIONS.into_iter().chain(minimal).chain([&*architecture]).map(terminated).collect::<Result<Vec<_>>>()?;
    let (source, options): (_, Vec<_>) = (terminated(source)?, options.iter().map(|option| option.as_ptr()).collect());
    // SAFETY: NVRTC is open, and the strings end in zeros and outlive the calls.
    let (program, status) = unsafe {
        let mut handle = null_mut();
        let status = sys::nvrtcCreateProgram(&mut handle, source.as_ptr(), c"kernel.cu".as_ptr(), 0, null(), null());
        check("nvrtcCreateProgram", status)?;
        (Program(handle), sys::nvrtcCompileProgram(handle, options.len() as i32, options.as_ptr()))
    };
    let log = program.read(sys::nvrtcGetProgramLogSize, sys::nvrtcGetProgramLog)?;
    let log = String::from_utf8_lossy(&log).trim_end_matches(['\0', '\n']).to_owned();
    let image = match target {
        _ if status != nvrtcResult::NVRTC_SUCCESS => return Err(Error::Compilation(log)),
        Target::Cubin(_) => program.read(sys::nvrtcGetCUBINSize, sys::nvrtcGetCUBIN)?,
        Target::Ptx => program.read(sys::nvrtcGetPTXSize, sys::nvrtcGetPTX)?,
    };
    Ok(Compiled { image, log })
}

pub(crate) fn compile_cached(source: &str, target: Target) -> Result<Vec<u8>> {
    let make = || Ok(compile(source, target)?.image);
    match Cache::of_user() {
        Some(cache) => cache.get(&format!("{:?} {target:?} {OPTIONS:?}\n{source}", open(13)?), make),
        None => make(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_target_follows_from_the_driver_and_the_gpu() {
        let choose =
            |driver, capability| choose_target(driver, capability, 13, &[75, 80, 90]).map_err(|e| e.to_string());
        assert_eq!(choose(13000, 80), Ok(Target::Cubin(80)));
        assert_eq!(choose(14010, 130), Ok(Target::Ptx));
        assert!(choose(12040, 80).unwrap_err().contains("CUDA 12.4, which is too old for NVRTC 13; update the driver"));
        assert!(choose(13000, 61).unwrap_err().contains("compute capability is 6.1"));
    }
}
