//! Products and convolutions by cuBLASLt and cuDNN. What a library needs for one shape is made once, as a [`Routine`].
#![allow(unsafe_code)]

mod blas;
mod dnn;
mod task;

use std::sync::{Arc, OnceLock};

use hashlink::LruCache;
use parking_lot::Mutex;
pub use task::*;

use crate::command::Command;
use crate::{Device, Error, Result, Stream};

const MOST_ROUTINES: usize = 4096;
/// The libraries choose kernels that count on this of every address.
const ALIGNMENT: u64 = 16;

type Launcher = dyn Fn(Stream, &Addresses, u64) -> Result<()> + Send + Sync;

pub(crate) struct Routine {
    workspace_len: usize,
    /// It takes the stream, the operands and the workspace, and is as unsafe as [`launch`](Self::launch).
    launcher: Box<Launcher>,
}

impl Routine {
    /// # Safety
    /// The device's context is current, and the addresses hold what the task describes until it has run.
    pub unsafe fn launch(&self, stream: Stream, addresses: &Addresses, workspace: u64) -> Result<()> {
        (self.launcher)(stream, addresses, workspace)
    }
}

pub(crate) struct Routines {
    /// The major version of CUDA that the driver supports.
    cuda: i32,
    blas: OnceLock<Result<Option<blas::Blas>>>,
    dnn: OnceLock<Result<Option<dnn::Dnn>>>,
    /// Each has been launched once with no error. None stands for a task that its library refuses.
    known: Mutex<LruCache<Task, Option<Arc<Routine>>>>,
}

impl Routines {
    pub fn new(cuda: i32) -> Routines {
        Routines { cuda, blas: OnceLock::new(), dnn: OnceLock::new(), known: Mutex::new(LruCache::new(MOST_ROUTINES)) }
    }
}

/// Opens a library at its first use. One that is there and does not work costs a warning, and speed.
fn opened<T>(
    slot: &OnceLock<Result<Option<T>>>,
    library: Library,
    open: impl FnOnce() -> Result<Option<T>>,
) -> Result<Option<&T>> {
    let outcome = slot.get_or_init(|| match open() {
        Err(error @ (Error::Failed { .. } | Error::MissingFunction { .. })) => {
            library.warn(error);
            Ok(None)
        }
        outcome => outcome,
    });
    outcome.as_ref().map(Option::as_ref).map_err(Error::clone)
}

impl Device {
    fn blas(&'static self) -> Result<Option<&'static blas::Blas>> {
        opened(&self.routines.blas, Library::Blas, || self.within(|| blas::Blas::open(self.routines.cuda)))
    }

    fn dnn(&'static self) -> Result<Option<&'static dnn::Dnn>> {
        opened(&self.routines.dnn, Library::Dnn, || self.within(dnn::Dnn::open))
    }

    /// Whether it is installed, wanted, and has started.
    pub fn has(&'static self, library: Library) -> Result<bool> {
        Ok(match library {
            Library::Blas => self.blas()?.is_some(),
            Library::Dnn => self.dnn()?.is_some(),
        })
    }

    /// Queues the task. False if its library is missing, or refuses it.
    ///
    /// # Safety
    /// The addresses hold what the task describes until it has run. The result shares no memory with an operand.
    pub unsafe fn run_in_library(&'static self, task: &Task, addresses: Addresses) -> Result<bool> {
        let Addresses { result, input, weight, bias, residual } = addresses;
        if !(result | input | weight | bias | residual).is_multiple_of(ALIGNMENT) {
            return Ok(false);
        }
        let known = self.routines.known.lock().get(task).cloned();
        let is_new = known.is_none();
        let routine = known.unwrap_or_else(|| self.within(|| self.make_routine(task)).ok().flatten().map(Arc::new));
        let remember = |routine| self.routines.known.lock().insert(task.clone(), routine);
        let Some(routine) = routine else {
            remember(None);
            return Ok(false);
        };
        let workspace = match (routine.workspace_len > 0).then(|| self.allocate(routine.workspace_len)).transpose() {
            Err(Error::OutOfMemory(_)) => return Ok(false),
            outcome => outcome?,
        };
        let workspace = workspace.as_ref().map_or(0, crate::Memory::address);
        let command = Command::Routine { routine: routine.clone(), addresses, workspace };
        if !is_new {
            // SAFETY: the caller vouches for the operands, and only later work reuses the workspace.
            return unsafe { self.queue(command) }.map(|()| true);
        }
        // A library may refuse a task only when it is launched, so the first launch is not held back.
        self.flush()?;
        // SAFETY: as above.
        let works = self.submit(|stream| unsafe { command.launch(self.api, stream) }).is_ok();
        remember(works.then_some(routine));
        Ok(works)
    }

    fn make_routine(&'static self, task: &Task) -> Result<Option<Routine>> {
        match task {
            Task::Product(product) => self.blas()?.map_or(Ok(None), |blas| blas.routine(product)),
            Task::Convolution(convolution) => self.dnn()?.map_or(Ok(None), |dnn| dnn.routine(convolution)),
        }
    }
}
