//! The device's side of [`faults`].

use unjit_graph::DType;

use super::Cuda;
use super::launch::tasks;
use super::source::Source;
use crate::backend::CopyKernels;
use crate::tensor::faults;
use crate::{Result, Tensor};

pub(super) static FAULTS: Source =
    Source { name: "faults", files: &[include_str!("kernels/faults.cu")], variants: &[] };

impl Cuda {
    /// For a kernel that is about to be queued. A kernel clears it, as an upload could be no part of a graph.
    pub(super) fn fault_word(&self) -> Result<Tensor> {
        faults::word(|| {
            let word = self.output(DType::I32, &[])?;
            self.copy(&word, &Tensor::from_slice(&[0i32], &[])?).map(|()| word)
        })
    }

    /// Runs one call. Where nothing will wait for it, the faults that the host has not seen fail an assertion.
    pub fn checked<R>(&self, call: impl FnOnce() -> Result<R>) -> Result<R> {
        faults::checked(|| {
            let result = call()?;
            if self.device.callers_stream().is_some()
                && let Some(word) = faults::take_unread()
            {
                let one_thread = unjit_driver::Grid { threads: 1, ..tasks(1) };
                self.launch(self.kernel(&FAULTS, "", "assert_no_fault")?, one_thread, &[&word])?;
            }
            Ok(result)
        })
    }
}
