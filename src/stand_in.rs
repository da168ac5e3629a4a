//! What the Python module needs for a model to stand in for one of PyTorch's. Any release may change it.

use unjit_runtime::{self as runtime, Threads};

pub use crate::change::{change, mode_flags};
use crate::retype::{Others, retype};
use crate::{DType, Instance, Model, Result, Tensor, import};

/// The modules that PyTorch saved in training mode, unless a mode has been set since.
pub fn saved_in_training(model: &Model) -> &[String] {
    &model.saved_in_training
}

/// The names of a module's own parameters, and of its buffers.
pub fn parameters_and_buffers(model: &Model, module: &str) -> [Vec<String>; 2] {
    [false, true].map(|is_buffer| model.fields(module, |field, _| field.is_weight && field.is_buffer == is_buffer))
}

/// The saved graph of a method.
pub fn method_text(model: &Model, method: &str) -> Result<String> {
    Ok(model.program().functions[model.resolve(method)?.function.index()].graph.to_string())
}

/// Whether a call of the method may draw random numbers.
pub fn draws_random_numbers(model: &Model, method: &str) -> Result<bool> {
    Ok(model.core.draws_random_numbers(model.resolve(method)?)?)
}

/// Changes the float parameters and buffers of a module, and nothing else. Returns None if they have that dtype.
pub fn retype_weights(instance: &Instance, module: &str, dtype: DType) -> Result<Option<Instance>> {
    retype(instance, module, dtype, Others::None)
}

/// An instance that goes on from this one with other settings.
pub fn with_settings(instance: &Instance, threads: usize, default_dtype: DType) -> Result<Instance> {
    let core = &instance.model().core;
    import::check_default_dtype(core.program(), default_dtype)?;
    let (threads, default_dtype) = (Threads::new(threads), default_dtype.internal());
    let options = runtime::Options { threads, default_dtype, ..core.options() };
    Ok(instance.succeeded_by(core.with_options(&instance.state, options)?))
}

pub fn default_dtype(model: &Model) -> DType {
    DType::of(model.core.options().default_dtype).unwrap_or(DType::F32)
}

pub fn precision(model: &Model) -> DType {
    model.core.options().precision.and_then(DType::of).unwrap_or(DType::F32)
}

/// The model with these extra files too.
pub fn with_extra_files(model: &Model, files: Vec<(String, Vec<u8>)>) -> Result<Model> {
    let mut program = model.program().clone();
    program.extra_files.extend(files.into_iter().map(|(name, bytes)| (name, bytes.into())));
    model.with_program(program)
}

/// The very tensor that an attribute stood for. It shows later writes to that tensor, whatever the attribute is then.
pub struct Held {
    tensor: runtime::Held,
    pub dtype: DType,
}

impl Held {
    /// None if the attribute is not a tensor now, or is a quantized one.
    pub fn attribute(instance: &Instance, name: &str) -> Result<Option<Held>> {
        let tensor = instance.model().core.hold(&instance.state, name)?;
        Ok(tensor.and_then(|tensor| Some(Held { dtype: DType::of(tensor.dtype)?, tensor })))
    }

    /// Equal for two that hold one tensor.
    pub fn identity(&self) -> usize {
        self.tensor.identity()
    }

    /// Whether it was expanded, and so cannot be written.
    pub fn repeats_elements(&self) -> bool {
        self.tensor.repeats_elements
    }

    /// The sizes and the strides of what [`elements`](Self::elements) gives.
    pub fn layout(&self) -> (&[usize], &[usize]) {
        (&self.tensor.sizes, &self.tensor.strides)
    }

    /// The elements as they are now in the instance that it came from, and whether they are those of a constant. Those
    /// are not copied, so nothing may write to them.
    pub fn elements(&self, instance: &Instance) -> Result<(Tensor<'static>, bool)> {
        let elements = instance.model().core.elements(&instance.state, &self.tensor)?;
        let is_constant = elements.is_frozen();
        Ok((Tensor::of(elements)?, is_constant))
    }
}
