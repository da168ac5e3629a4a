//! The driver's state, and what its calls do to it.

use std::cell::Cell;
use std::collections::HashMap;

use crate::fault::{Fault, Result, fault};
use crate::graphs::Graphs;
use crate::kernel::Kernel;
use crate::launch::Launch;
use crate::memory::{GlobalMemory, Violation};
use crate::streams::{Mark, Streams};
use crate::work::Work;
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
    /// These two count the work of graphs too.
    pub kernels: u64,
    pub library_calls: u64,
    /// Of kernels and library calls, outside graphs.
    pub launches: u64,
    pub graph_launches: u64,
    pub graphs_made: u64,
    pub nodes_changed: u64,
    pub uploads: u64,
    pub downloads: u64,
    pub allocations: u64,
    pub waits: u64,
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
    pub streams: Streams,
    pub graphs: Graphs,
    pub counts: Counts,
    /// None until somebody asks for them.
    pub queued_kernels: Option<String>,
}

fn setting(name: &str, default: usize) -> Result<usize> {
    let Ok(text) = std::env::var(name) else { return Ok(default) };
    text.parse().map_err(|_| fault!(InvalidValue, "{name} must be a whole number, not {text:?}"))
}

pub fn version() -> Result<usize> {
    setting("SIMULATED_GPU_DRIVER_VERSION", 13020)
}

pub fn capacity() -> Result<usize> {
    setting("SIMULATED_GPU_MEMORY", 4 << 30)
}

pub fn refused(what: &str, address: u64) -> impl FnOnce(Violation) -> Fault {
    move |violation| fault!(InvalidValue, "{what} at {address:#x}: {violation}")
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
            16 => Ok(setting("SIMULATED_GPU_MULTIPROCESSORS", 4)? as i32),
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

    pub fn free_bytes(&mut self) -> Result<usize> {
        Ok(capacity()?.saturating_sub(self.memory()?.used()))
    }

    /// It waits for the whole device, as the real one does.
    pub fn free(&mut self, address: u64) -> Result<()> {
        let finished = self.finish_all();
        finished.and(self.memory.free(address).map_err(refused("free", address)))
    }

    pub fn allocate(&mut self, size: usize) -> Result<u64> {
        let free = self.free_bytes()?;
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

    /// Checks a launch of a kernel.
    pub fn kernel_work(&mut self, function: usize, launch: Launch) -> Result<Work> {
        let (device, function) = (self.memory()?.device, function.wrapping_sub(1));
        let found = self.functions.get(function).filter(|function| function.device == device);
        let kernel = &found.ok_or_else(|| fault!(InvalidHandle, "not a kernel of the current context"))?.kernel;
        launch.check(kernel, most_blocks()?).map_err(|fault| fault.within(&kernel.name))?;
        Ok(Work::Kernel { function, launch })
    }

    /// The index of a stream of the current context.
    pub fn stream(&mut self, handle: usize) -> Result<usize> {
        let device = self.memory()?.device;
        self.streams.find(device, handle)
    }

    /// Queues work that is no part of a graph, unless the stream captures it.
    pub fn launch(&mut self, stream: usize, work: Work) -> Result<()> {
        let index = self.stream(stream)?;
        self.counts.launches += u64::from(self.streams.captured(index).is_none());
        self.queue(stream, work)
    }

    pub fn queue(&mut self, stream: usize, work: Work) -> Result<()> {
        let stream = self.stream(stream)?;
        match &work {
            _ if self.streams.captured(stream).is_some() => {}
            Work::Kernel { function, launch } => {
                self.counts.kernels += 1;
                let (name, blocks) = (&self.functions[*function].kernel.name, launch.grid.iter().product::<usize>());
                self.queued_kernels.iter_mut().for_each(|lines| *lines += &format!("{name} {blocks}\n"));
            }
            Work::Library { .. } => self.counts.library_calls += 1,
            Work::Upload { .. } | Work::Copy { .. } => {}
        }
        self.streams.push(stream, Some(work), None)
    }

    pub fn finish_stream(&mut self, stream: usize) -> Result<()> {
        let stream = self.stream(stream)?;
        self.streams.push(stream, None, None)?;
        self.finish(vec![self.streams.end(stream)])
    }

    pub fn finish_all(&mut self) -> Result<()> {
        let device = self.memory()?.device;
        self.finish(self.streams.ends(device))
    }

    /// After a fault the rest of that work is dropped. Unlike a real context, this one can then be used again.
    fn finish(&mut self, marks: Vec<Mark>) -> Result<()> {
        let mut due = Vec::new();
        marks.into_iter().for_each(|mark| self.streams.take_up_to(mark, &mut due));
        let only_counts = !due.is_empty() && setting("SIMULATED_GPU_ONLY_COUNTS", 0)? != 0;
        due.into_iter().try_for_each(|work| match work {
            Work::Kernel { .. } | Work::Library { .. } if only_counts => Ok(()),
            work => self.run(work),
        })
    }

    fn run(&mut self, work: Work) -> Result<()> {
        match work {
            Work::Kernel { function, launch } => {
                let Function { kernel, has_run, .. } = &mut self.functions[function];
                if !std::mem::replace(has_run, true) {
                    log::record("kernel", &kernel.name);
                }
                let outcome = execute::run(kernel, &launch, &mut self.memory, &mut self.registers);
                self.memory.end_launch();
                outcome.map_err(|fault| fault.within(&kernel.name))
            }
            Work::Upload { target, bytes } => self.memory.upload(target, &bytes).map_err(refused("upload", target)),
            Work::Copy { target, source, len } => {
                self.memory.copy(target, source, len).map_err(refused("copy to or from memory", target))
            }
            Work::Library { ranges, compute } => {
                let read = |&[address, len]: &[u64; 2]| match len {
                    0 => Ok(Vec::new()),
                    _ => self.memory.download(address, len as usize).map_err(refused("a library's operand", address)),
                };
                let mut contents = ranges.iter().map(read).collect::<Result<Vec<_>>>()?;
                compute(&mut contents);
                let (Some(&[target, _]), Some(bytes)) = (ranges.last(), contents.pop()) else { return Ok(()) };
                self.run(Work::Upload { target, bytes })
            }
        }
    }
}
