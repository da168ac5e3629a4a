//! From CUDA C to what a driver loads, with NVRTC. It needs no driver.
#![allow(unsafe_code)]

use std::ffi::{CString, c_char};
use std::ptr::null;
use std::sync::OnceLock;

use crate::cache::Cache;
use crate::library::{Handle, Wanted, keep_open};
use crate::{Error, Result};

type Strings = *const *const c_char;

functions! {
    struct Nvrtc {
        fn nvrtcCompileProgram(program: Handle, count: i32, options: Strings);
        fn nvrtcCreateProgram(
            program: &mut Handle, source: *const c_char, name: *const c_char, count: i32,
            headers: Strings, names: Strings,
        );
        fn nvrtcDestroyProgram(program: &mut Handle);
        fn nvrtcGetCUBIN(program: Handle, image: *mut u8);
        fn nvrtcGetCUBINSize(program: Handle, len: &mut usize);
        fn nvrtcGetNumSupportedArchs(count: &mut i32);
        fn nvrtcGetPTX(program: Handle, text: *mut u8);
        fn nvrtcGetPTXSize(program: Handle, len: &mut usize);
        fn nvrtcGetProgramLog(program: Handle, text: *mut u8);
        fn nvrtcGetProgramLogSize(program: Handle, len: &mut usize);
        fn nvrtcGetSupportedArchs(capabilities: *mut i32);
        fn nvrtcVersion(major: &mut i32, minor: &mut i32);
    }
}

impl Nvrtc {
    fn failure(&self, function: &'static str, status: i32) -> Error {
        Error::Failed { function, status: format!("status {status}") }
    }
}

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

/// Opens NVRTC, if possible one for CUDA `major`, and returns it with its major and minor version.
fn open(major: i32) -> Result<&'static (Nvrtc, (i32, i32))> {
    static OPEN: OnceLock<(Nvrtc, (i32, i32))> = OnceLock::new();
    if let Some(open) = OPEN.get() {
        return Ok(open);
    }
    let wanted = Wanted { title: "NVRTC", stem: "nvrtc", versions: &[major, 13, 12], variable: "UNJIT_NVRTC" };
    let library = wanted.open()?.ok_or(Error::NoCompiler)?;
    let (nvrtc, mut version) = (Nvrtc::of(&library)?, (0, 0));
    // SAFETY: it writes only to these variables.
    unsafe { call!(nvrtc, nvrtcVersion(&mut version.0, &mut version.1)) }?;
    // NVRTC opens this by name when it compiles, and release 13.0 does not look in its own folder.
    _ = keep_open(&library.path.with_file_name(format!("libnvrtc-builtins.so.{}.{}", version.0, version.1)));
    Ok(OPEN.get_or_init(|| (nvrtc, version)))
}

/// `driver` is a version as the driver gives it: 12040 for CUDA 12.4.
pub(crate) fn target_for(driver: i32, capability: i32) -> Result<Target> {
    let (&(ref nvrtc, (compiler, _)), mut count) = (open(driver / 1000)?, 0);
    // SAFETY: NVRTC is open, and `known` has room for as many numbers as it said.
    let known = unsafe {
        call!(nvrtc, nvrtcGetNumSupportedArchs(&mut count))?;
        let mut known = vec![0; count.max(0) as usize];
        call!(nvrtc, nvrtcGetSupportedArchs(known.as_mut_ptr()))?;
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

struct Program {
    nvrtc: &'static Nvrtc,
    handle: Handle,
}

impl Program {
    /// One of the program's outputs, given NVRTC's two functions for it.
    fn read(
        &self,
        size: unsafe extern "C" fn(Handle, &mut usize) -> i32,
        get: unsafe extern "C" fn(Handle, *mut u8) -> i32,
    ) -> Result<Vec<u8>> {
        let check =
            |status| if status == 0 { Ok(()) } else { Err(self.nvrtc.failure("reading NVRTC's output", status)) };
        let mut len = 0;
        // SAFETY: the program is alive, and `bytes` has room for as many as NVRTC said.
        unsafe {
            check(size(self.handle, &mut len))?;
            let mut bytes = vec![0u8; len];
            check(get(self.handle, bytes.as_mut_ptr())).map(|()| bytes)
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: the program is alive, and is not used again.
        unsafe { (self.nvrtc.nvrtcDestroyProgram)(&mut self.handle) };
    }
}

/// Compiles with no cache.
pub fn compile(source: &str, target: Target) -> Result<Compiled> {
    let (nvrtc, version) = open(13)?;
    // It leaves out the parts of NVRTC's own header that no kernel uses, which saves a quarter of the time.
    let minimal = (*version >= (12, 4)).then_some("--minimal");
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
        let mut handle = 0;
        call!(nvrtc, nvrtcCreateProgram(&mut handle, source.as_ptr(), c"kernel.cu".as_ptr(), 0, null(), null()))?;
        (Program { nvrtc, handle }, (nvrtc.nvrtcCompileProgram)(handle, options.len() as i32, options.as_ptr()))
    };
    let log = program.read(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)?;
    let log = String::from_utf8_lossy(&log).trim_end_matches(['\0', '\n']).to_owned();
    let image = match target {
        _ if status != 0 => return Err(Error::Compilation(log)),
        Target::Cubin(_) => program.read(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)?,
        Target::Ptx => program.read(nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)?,
    };
    Ok(Compiled { image, log })
}

pub(crate) fn compile_cached(source: &str, target: Target) -> Result<Vec<u8>> {
    let make = || Ok(compile(source, target)?.image);
    match Cache::of_user() {
        Some(cache) => cache.get(&format!("{:?} {target:?} {OPTIONS:?}\n{source}", open(13)?.1), make),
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
