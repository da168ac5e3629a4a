//! Launches a kernel on tensors. `kernels/prelude.cu` has the other side of these conventions.
#![allow(unsafe_code)]

use smallvec::SmallVec;
use unjit_driver::{Addresses, Arguments, Device, Grid, Kernel, Task};
use unjit_graph::DType;

use super::Cuda;
use super::operands::Operands;
use crate::tensor::Walk;
use crate::{Dims, Error, Result, Tensor, contiguous_strides};

/// The threads of a block.
pub(super) const BLOCK: usize = 256;
/// Kernels loop over what a grid of this many blocks leaves.
const MOST_BLOCKS: usize = 1 << 20;
/// The most axes of a walk that a kernel takes.
pub(super) const MOST_AXES: usize = 8;

/// For a kernel whose blocks take this many tasks with `FOR_EACH_TASK`.
pub(super) fn tasks(count: usize) -> Grid {
    Grid { blocks: count.min(MOST_BLOCKS) as u32, threads: BLOCK as u32 }
}

/// For a kernel whose threads take this many items with `FOR_EACH`. They must not wait for each other.
pub(super) fn items(count: usize) -> Grid {
    Grid { threads: count.next_multiple_of(32).clamp(32, BLOCK) as u32, ..tasks(count.div_ceil(BLOCK)) }
}

/// | Argument | Parameter |
/// | --- | --- |
/// | `Tensor`, [`Out`] | A pointer to the first element, or null if there is none |
/// | `Option` of those | The same, or null |
/// | `usize`, `i64` | `i64` |
/// | `i32`, `bool` | `int` |
/// | `f32`, `f64` | `float`, `double` |
/// | `[usize; N]`, [`Words`] | A struct of as many `i64` |
/// | A pair | A struct of the two, if each of its fields has 8 bytes |
/// | `Walk<N>`, which must [fit](fits) | `Walk<N>` |
pub(super) trait Argument {
    fn push_to(&self, arguments: &mut Arguments, device: &'static Device) -> Result<()>;
}

/// A tensor that the kernel writes. It must not be one that [is written on the host](Tensor::is_written_on_host).
pub(super) struct Out<'a>(pub &'a Tensor);

#[derive(Default)]
pub(super) struct Words(pub SmallVec<[u64; 48]>);

impl FromIterator<usize> for Words {
    fn from_iter<I: IntoIterator<Item = usize>>(numbers: I) -> Words {
        Words(numbers.into_iter().map(|number| number as u64).collect())
    }
}

macro_rules! numbers {
    ($($type:ty: |$value:ident, $device:pat_param| $number:expr;)*) => {$(
        impl Argument for $type {
            fn push_to(&self, arguments: &mut Arguments, $device: &'static Device) -> Result<()> {
                let $value = self;
                arguments.push([$number]);
                Ok(())
            }
        }
    )*};
}

numbers! {
    Tensor: |x, device| x.device_address(device)?;
    Out<'_>: |x, device| x.0.device_address_to_write(device)?;
    usize: |number, _| *number as u64;
    i64: |number, _| *number;
    i32: |number, _| *number;
    bool: |truth, _| i32::from(*truth);
    f32: |number, _| *number;
    f64: |number, _| *number;
}

impl<T: Argument> Argument for &T {
    fn push_to(&self, arguments: &mut Arguments, device: &'static Device) -> Result<()> {
        T::push_to(self, arguments, device)
    }
}

impl<T: Argument> Argument for Option<T> {
    fn push_to(&self, arguments: &mut Arguments, device: &'static Device) -> Result<()> {
        self.as_ref().map_or(&0usize as &dyn Argument, |value| value).push_to(arguments, device)
    }
}

impl<const N: usize> Argument for [usize; N] {
    fn push_to(&self, arguments: &mut Arguments, _: &'static Device) -> Result<()> {
        arguments.push(self.map(|number| number as u64));
        Ok(())
    }
}

impl Argument for Words {
    fn push_to(&self, arguments: &mut Arguments, _: &'static Device) -> Result<()> {
        arguments.push(self.0.iter().copied());
        Ok(())
    }
}

impl<A: Argument, B: Argument> Argument for (A, B) {
    fn push_to(&self, arguments: &mut Arguments, device: &'static Device) -> Result<()> {
        self.0.push_to(arguments, device)?;
        self.1.push_to(arguments, device)
    }
}

pub(super) fn fits<const N: usize>(walk: &Walk<N>) -> bool {
    walk.axes.len() <= MOST_AXES
}

impl<const N: usize> Argument for Walk<N> {
    fn push_to(&self, arguments: &mut Arguments, _: &'static Device) -> Result<()> {
        if !fits(self) {
            unsupported!("this operator on CUDA with more than {MOST_AXES} dimensions that cannot be merged");
        }
        let axes = self.axes.iter().flat_map(|axis| [axis.size].into_iter().chain(axis.strides));
        let words = [self.axes.len()].into_iter().chain(axes).chain(std::iter::repeat(0));
        arguments.push(words.take(1 + MOST_AXES * (N + 1)).map(|word| word as u64));
        Ok(())
    }
}

impl Cuda {
    /// Queues a kernel, unless the grid is empty.
    pub(super) fn launch(&self, kernel: Kernel, grid: Grid, arguments: &[&dyn Argument]) -> Result<()> {
        if grid.blocks == 0 {
            return Ok(());
        }
        let grid = Grid { blocks: grid.blocks.min(self.device.most_blocks()), ..grid };
        let mut packed = Arguments::default();
        arguments.iter().try_for_each(|argument| argument.push_to(&mut packed, self.device))?;
        // SAFETY: each kernel is launched beside its source, with sizes and strides that stay inside its tensors; the
        // simulated driver checks both. Memory that is dropped from here on is reused only by later work.
        unsafe { kernel.launch(grid, packed) }.map_err(Error::of_device)
    }

    /// Has a library run the task, which describes these tensors. False if it refuses.
    pub(super) fn launch_task(&self, task: &Task, result: &Tensor, operands: Operands) -> Result<bool> {
        let address = |x: Option<&Tensor>| x.map_or(Ok(0), |x| x.device_address(self.device));
        let addresses = Addresses {
            result: result.device_address_to_write(self.device)?,
            input: address(Some(operands.input))?,
            weight: address(Some(operands.weight))?,
            bias: address(operands.bias)?,
            residual: address(operands.residual)?,
        };
        // SAFETY: as for a kernel.
        unsafe { self.device.run_in_library(task, addresses) }.map_err(Error::of_device)
    }

    /// A contiguous tensor on the device for a kernel to fill.
    pub(super) fn output(&self, dtype: DType, sizes: &[usize]) -> Result<Tensor> {
        self.output_with(dtype, sizes, contiguous_strides(sizes))
    }

    /// As [`output`](Self::output), with the sizes and the strides of a dense tensor.
    pub(super) fn output_like(&self, dtype: DType, x: &Tensor) -> Result<Tensor> {
        if x.is_contiguous() {
            self.output(dtype, x.sizes())
        } else {
            self.output_with(dtype, x.sizes(), x.strides().into())
        }
    }

    /// As [`output`](Self::output), with these dense strides.
    pub(super) fn output_with(&self, dtype: DType, sizes: &[usize], strides: Dims) -> Result<Tensor> {
        Tensor::on_device(self.device, dtype, sizes, strides)
    }
}
