//! A launch as data, which can be made now, or later as a node of a graph.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::ptr::{null_mut, without_provenance_mut};
use std::sync::Arc;

use crate::api::{Api, KernelNode};
use crate::library::Handle;
use crate::routines::Routine;
use crate::{Addresses, Grid, Result, Stream};

pub(crate) enum Command {
    Kernel(KernelLaunch),
    Routine { routine: Arc<Routine>, addresses: Addresses, workspace: u64 },
}

#[derive(PartialEq)]
pub(crate) struct KernelLaunch {
    pub function: Handle,
    pub grid: Grid,
    pub arguments: Vec<u8>,
}

impl KernelLaunch {
    /// The node points into this launch, and into this function's frame.
    pub fn with_node<R>(&self, work: impl FnOnce(&KernelNode) -> R) -> R {
        let [end, buffer, buffer_size] = [0, 1, 2].map(without_provenance_mut::<c_void>);
        let mut size = self.arguments.len();
        let mut extra = [buffer, self.arguments.as_ptr().cast_mut().cast(), buffer_size, (&raw mut size).cast(), end];
        work(&KernelNode {
            function: self.function,
            grid: [self.grid.blocks, 1, 1],
            block: [self.grid.threads, 1, 1],
            shared_bytes: 0,
            pointers: null_mut(),
            extra: extra.as_mut_ptr(),
            unused: [0; 2],
        })
    }
}

impl Command {
    /// What it runs, whatever the arguments.
    pub fn identity(&self) -> usize {
        match self {
            Command::Kernel(launch) => launch.function,
            Command::Routine { routine, .. } => Arc::as_ptr(routine).addr(),
        }
    }

    /// For two commands of one identity.
    pub fn has_arguments_of(&self, other: &Command) -> bool {
        match (self, other) {
            (Command::Kernel(own), Command::Kernel(other)) => own == other,
            (Command::Routine { addresses, workspace, .. }, Command::Routine { addresses: a, workspace: w, .. }) => {
                (addresses, workspace) == (a, w)
            }
            _ => false,
        }
    }

    /// # Safety
    /// The device's context is current, and the command touches only memory that it may when it runs.
    pub unsafe fn launch(&self, api: &Api, stream: Stream) -> Result<()> {
        // SAFETY: the caller vouches for the arguments, which have been copied when these return.
        unsafe {
            match self {
                Command::Kernel(launch) => launch.with_node(|&KernelNode { function, grid, block, extra, .. }| {
                    call!(api, cuLaunchKernel(function, grid[0], 1, 1, block[0], 1, 1, 0, stream, null_mut(), extra))
                }),
                Command::Routine { routine, addresses, workspace } => routine.launch(stream, addresses, *workspace),
            }
        }
    }
}
