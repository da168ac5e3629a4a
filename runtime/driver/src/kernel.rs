//! Loads kernels and launches them.
#![allow(unsafe_code)]

use std::ffi::CString;

use bytemuck::Pod;

use crate::command::{Command, KernelLaunch};
use crate::compiler::compile_cached;
use crate::library::Handle;
use crate::{Device, Error, Result};

/// The kernels of one source. They stay loaded as long as the process lives.
#[derive(Clone, Copy)]
pub struct Module {
    device: &'static Device,
    handle: Handle,
}

#[derive(Clone, Copy)]
pub struct Kernel {
    device: &'static Device,
    handle: Handle,
}

impl Device {
    /// Compiles CUDA C, unless the cache on disk has it, and loads it.
    pub fn load(&'static self, source: &str) -> Result<Module> {
        let (image, mut handle) = (compile_cached(source, self.target)?, 0);
        // SAFETY: NVRTC made the image, which tells its own length.
        self.within(|| unsafe { call!(self.api, cuModuleLoadData(&mut handle, image.as_ptr())) })?;
        Ok(Module { device: self, handle })
    }
}

impl Module {
    pub fn kernel(self, name: &str) -> Result<Kernel> {
        let name = CString::new(name).map_err(|error| Error::Compilation(error.to_string()))?;
        let mut handle = 0;
        // SAFETY: the module is loaded, and the name ends in a zero.
        self.device.within(|| unsafe {
            call!(self.device.api, cuModuleGetFunction(&mut handle, self.handle, name.as_ptr()))
        })?;
        Ok(Kernel { device: self.device, handle })
    }
}

/// Blocks of threads, both in one dimension.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Grid {
    pub blocks: u32,
    pub threads: u32,
}

/// A kernel's arguments, laid out as the fields of a C struct. Unlike a list of pointers, its size can be checked.
pub struct Arguments(Vec<u8>);

impl Default for Arguments {
    fn default() -> Self {
        Arguments(Vec::with_capacity(512))
    }
}

impl Arguments {
    /// Adds a number, or a struct or an array of numbers of one type.
    pub fn push<T: Pod>(&mut self, numbers: impl IntoIterator<Item = T>) {
        self.0.resize(self.0.len().next_multiple_of(size_of::<T>()), 0);
        numbers.into_iter().for_each(|number| self.0.extend_from_slice(bytemuck::bytes_of(&number)));
    }
}

impl Kernel {
    /// Queues the kernel.
    ///
    /// # Safety
    /// The arguments must fit the kernel's parameters, and it must touch only memory that it may when it runs.
    pub unsafe fn launch(self, grid: Grid, Arguments(arguments): Arguments) -> Result<()> {
        // SAFETY: the caller vouches for the arguments.
        unsafe { self.device.queue(Command::Kernel(KernelLaunch { function: self.handle, grid, arguments })) }
    }
}
