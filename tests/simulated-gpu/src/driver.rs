//! The driver's state, and what its calls do to it.

use std::cell::Cell;
use std::collections::HashMap;

use crate::fault::{Result, fault};
use crate::kernel::Kernel;
use crate::launch::Launch;
use crate::memory::GlobalMemory;
use crate::{decode, execute, log, ptx};

/// No GPU has this compute capability, and so a program knows to load PTX.
const CAPABILITY: [i32; 2] = [99, 0];

thread_local! {
    /// The device whose context is current on this thread.
    pub static CURRENT: Cell<Option<usize>> = const { Cell::new(None) };
}

/// What the program has asked for so far.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Counts {
    pub launches: u64,
    pub uploads: u64,
    pub downloads: u64,
    pub allocations: u64,
    pub synchronizations: u64,
}

struct Module {
    device: usize,
    text: ptx::Module,
    globals: HashMap<String, u64>,
}

struct Function {
    device: usize,
    kernel: Kernel,
    has_run: bool,
}

/// A handle is an index plus one, so that none is null.
#[derive(Default)]
pub struct Driver {
    /// The process that initialised it.
    process: Option<u32>,
    memory: GlobalMemory,
    modules: Vec<Module>,
    functions: Vec<Function>,
    registers: Vec<u64>,
    pub counts: Counts,
}

fn setting(name: &str, default: usize) -> Result<usize> {
    let Ok(text) = std::env::var(name) else { return Ok(default) };
    text.parse().map_err(|_| fault!(InvalidValue, "{name} must be a whole number, not {text:?}"))
}

pub fn version() -> Result<usize> {
    setting("SIMULATED_GPU_DRIVER_VERSION", 13020)
}

/// With few, kernels must loop over their work as they otherwise would only for huge tensors.
fn most_blocks() -> Result<usize> {
    setting("SIMULATED_GPU_BLOCKS", i32::MAX as usize)
}

impl Driver {
    pub fn initialize(&mut self) -> Result<()> {
        self.process = Some(std::process::id());
        if self.device_count()? == 0 { Err(fault!(NoDevice, "there is no device")) } else { Ok(()) }
    }

    pub fn refuse_after_fork(&self) -> Result<()> {
        if self.process.is_some_and(|process| process != std::process::id()) {
            return Err(fault!(NotInitialized, "this process was forked after cuInit"));
        }
        Ok(())
    }

    pub fn device_count(&self) -> Result<usize> {
        if self.process.is_none() {
            return Err(fault!(NotInitialized, "cuInit has not been called"));
        }
        setting("SIMULATED_GPU_DEVICES", 1)
    }

    pub fn device(&self, ordinal: i32) -> Result<usize> {
        let count = self.device_count()?;
        let device = usize::try_from(ordinal).ok().filter(|device| *device < count);
        device.ok_or_else(|| fault!(InvalidDevice, "there is no device {ordinal}"))
    }

    pub fn attribute(&self, attribute: u32, ordinal: i32) -> Result<i32> {
        self.device(ordinal)?;
        match attribute {
            5 => Ok(most_blocks()? as i32),
            75 => Ok(CAPABILITY[0]),
            76 => Ok(CAPABILITY[1]),
            _ => Err(fault!(NotSupported, "the device attribute {attribute} is not simulated")),
        }
    }

    /// The memory as the current device sees it.
    pub fn memory(&mut self) -> Result<&mut GlobalMemory> {
        self.memory.device = CURRENT.get().ok_or_else(|| fault!(InvalidContext, "this thread has no context"))?;
        Ok(&mut self.memory)
    }

    pub fn allocate(&mut self, size: usize) -> Result<u64> {
        let free = setting("SIMULATED_GPU_MEMORY", 4 << 30)?.saturating_sub(self.memory()?.used());
        if size == 0 {
            return Err(fault!(InvalidValue, "an allocation cannot be empty"));
        }
        if size > free.min(GlobalMemory::LARGEST_ALLOCATION) {
            return Err(fault!(OutOfMemory, "{size} bytes are asked for, and {free} are free"));
        }
        self.counts.allocations += 1;
        Ok(self.memory.allocate(size))
    }

    pub fn load_module(&mut self, image: &[u8]) -> Result<usize> {
        let source = str::from_utf8(image).ok().filter(|_| !image.starts_with(b"\x7fELF"));
        let text = ptx::parse(source.ok_or_else(|| fault!(InvalidPtx, "only PTX can be simulated, not a cubin"))?)?;
        let (memory, mut globals) = (self.memory()?, HashMap::new());
        for variable in text.variables.iter().filter(|variable| variable.space == ptx::Space::Global) {
            let mut bytes = variable.initial.clone();
            bytes.resize(variable.size.unwrap_or(bytes.len()), 0);
            let address = memory.allocate(bytes.len());
            memory.upload(address, &bytes).map_err(|violation| fault!(InvalidPtx, "{violation}"))?;
            globals.insert(variable.name.clone(), address);
        }
        self.modules.push(Module { device: self.memory.device, text, globals });
        Ok(self.modules.len())
    }

    pub fn function(&mut self, module: usize, name: &str) -> Result<usize> {
        let module = self.modules.get(module.wrapping_sub(1)).ok_or_else(|| fault!(InvalidHandle, "not a module"))?;
        let entry = module.text.functions.iter().find(|function| function.is_entry && function.name == name);
        let entry = entry.ok_or_else(|| fault!(NotFound, "the module has no kernel {name}"))?;
        let kernel = decode::decode(&module.text, entry, &module.globals).map_err(|fault| fault.within(name))?;
        self.functions.push(Function { device: module.device, kernel, has_run: false });
        Ok(self.functions.len())
    }

    pub fn launch(&mut self, function: usize, launch: &Launch) -> Result<()> {
        let device = self.memory()?.device;
        let function = self.functions.get_mut(function.wrapping_sub(1)).filter(|function| function.device == device);
        let function = function.ok_or_else(|| fault!(InvalidHandle, "not a kernel of the current context"))?;
        let kernel = &function.kernel;
        if !std::mem::replace(&mut function.has_run, true) {
            log::record("kernel", &kernel.name);
        }
        self.counts.launches += 1;
        let outcome = launch.check(kernel, most_blocks()?);
        let outcome = outcome.and_then(|()| execute::run(kernel, launch, &mut self.memory, &mut self.registers));
        self.memory.end_launch();
        outcome.map_err(|fault| fault.within(&kernel.name))
    }
}
