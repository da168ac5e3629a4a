//! Gives products to cuBLASLt and convolutions to cuDNN, where those are installed.

mod trust;

use unjit_driver::{Convolution, Element, Epilogue, Library, LibraryActivation, Matrices, Product, Task};
use unjit_graph::DType;

use super::Cuda;
use super::dense::batch_of;
use super::operands::Operands;
use crate::backend::{Activation, ConvShape};
use crate::{Error, Result, Tensor, channels_last_strides};

/// Below this many multiplications in float32, any kernel takes as long as its launch, and ours needs no setting up.
const LEAST_WORK: usize = 1 << 20;

pub(super) fn element_of(dtype: DType) -> Option<Element> {
    match dtype {
        DType::F32 => Some(Element::F32),
        DType::F16 => Some(Element::F16),
        DType::BF16 => Some(Element::BF16),
        _ => None,
    }
}

/// With the activation if the library has it. cuBLASLt's GELU is the tanh form, so it cannot stand for the exact one.
fn epilogue_of(library: Library, operands: Operands) -> Epilogue {
    let activation = match operands.activation {
        Some(Activation::RELU) => Some(LibraryActivation::Relu),
        Some(Activation::GeluTanh) if library == Library::Blas => Some(LibraryActivation::GeluTanh),
        _ => None,
    };
    Epilogue { has_bias: operands.bias.is_some(), has_residual: operands.residual.is_some(), activation }
}

impl Cuda {
    /// Whether a library should be asked for so many multiplications in this dtype.
    fn wants(&self, library: Library, dtype: DType, work: usize) -> Result<bool> {
        let least = if dtype == DType::F32 { LEAST_WORK } else { 1 };
        Ok(element_of(dtype).is_some() && work >= least && self.device.has(library).map_err(Error::of_device)?)
    }

    /// As [`multiply`](Self::multiply). None if that must do it.
    pub(super) fn multiply_in_library(&self, operands: Operands) -> Result<Option<Tensor>> {
        let Operands { input, weight, .. } = operands;
        if !self.wants(Library::Blas, input.dtype(), input.numel().saturating_mul(weight.size(-1)?))? {
            return Ok(None);
        }
        let result = self.output(input.dtype(), &batch_of(input, weight).1)?;
        Ok(self.run_in_library(&result, operands, |operands| self.product_task(operands))?.then_some(result))
    }

    /// The weight and the residual are channels-last, as the result is, and there is a bias. None if unjit's kernels
    /// must do it.
    pub(super) fn convolve_in_library(&self, operands: Operands, shape: &ConvShape) -> Result<Option<Tensor>> {
        let dtype = operands.input.dtype();
        if shape.transposed || !self.wants(Library::Dnn, dtype, shape.flops(operands.weight.numel()) / 2)? {
            return Ok(None);
        }
        let operands = Operands { input: &self.channels_last_as(operands.input, dtype)?, ..operands };
        let result = self.output_with(dtype, &shape.sizes, channels_last_strides(&shape.sizes))?;
        Ok(self.run_in_library(&result, operands, |operands| self.convolution_task(operands, shape))?.then_some(result))
    }

    /// Tries the library's own activation first, and then a kernel of ours after it.
    fn run_in_library(
        &self,
        result: &Tensor,
        operands: Operands,
        task_of: impl Fn(Operands) -> Option<Task>,
    ) -> Result<bool> {
        let run = |task: &Task| Ok::<_, Error>(self.trusts(task)? && self.launch_task(task, result, operands)?);
        if let Some(task) = task_of(operands).filter(|task| task.epilogue().activation.is_some())
            && run(&task)?
        {
            return Ok(true);
        }
        let has_run = task_of(Operands { activation: None, ..operands }).map_or(Ok(false), |task| run(&task))?;
        if let Some(activation) = operands.activation.filter(|_| has_run) {
            self.activate(result, activation)?;
        }
        Ok(has_run)
    }

    /// None for batches whose matrices are not evenly spaced.
    fn product_task(&self, operands: Operands) -> Option<Task> {
        let Operands { input, weight, .. } = operands;
        let &[batch] = &batch_of(input, weight).0.axes[..] else { return None };
        let matrices = |x: &Tensor, step| {
            Some(Matrices { sizes: *x.sizes().last_chunk()?, strides: *x.strides().last_chunk()?, step })
        };
        Some(Task::Product(Product {
            element: element_of(input.dtype())?,
            precision: self.precision,
            epilogue: epilogue_of(Library::Blas, operands),
            count: batch.size,
            input: matrices(input, batch.strides[0])?,
            weight: matrices(weight, batch.strides[1])?,
        }))
    }

    fn convolution_task(&self, operands: Operands, shape: &ConvShape) -> Option<Task> {
        let axes = shape.window.axes;
        Some(Task::Convolution(Convolution {
            element: element_of(operands.input.dtype())?,
            precision: self.precision,
            epilogue: epilogue_of(Library::Dnn, operands),
            images: shape.sizes[0],
            groups: shape.groups,
            inputs: operands.input.sizes()[1],
            outputs: shape.sizes[1],
            input: axes.map(|axis| axis.input),
            output: axes.map(|axis| axis.output),
            kernel: axes.map(|axis| axis.kernel),
            stride: axes.map(|axis| axis.stride),
            dilation: axes.map(|axis| axis.dilation),
            padding: axes.map(|axis| axis.padding),
        }))
    }
}
