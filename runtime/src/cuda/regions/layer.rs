//! Linear layers and convolutions, with their scales folded into their weights. A convolution's result is channels-last.

use std::sync::{Arc, OnceLock};

use half::f16;
use unjit_driver::Element;
use unjit_graph::DType;

use super::{fitting_residual, tensor_of};
use crate::backend::{ConvShape, Kernel, Layer, Product, WeightCache};
use crate::cuda::Cuda;
use crate::cuda::format::format_of;
use crate::cuda::layers::FOUR;
use crate::cuda::libraries::element_of;
use crate::cuda::operands::Operands;
use crate::tensor::with_memory_limit;
use crate::{Buffer, Context, Dims, Result, Tensor, Value, channels_last_strides, contiguous_strides, dense_strides};

/// A type of its own, which keeps it apart from what else is made of the same tensor.
struct FoldedWeight(Tensor);

/// A layer's constants in one dtype. They are made on first use, so that what never runs costs nothing.
struct Constants {
    dtype: DType,
    weight: Arc<OnceLock<FoldedWeight>>,
    bias: OnceLock<Option<Tensor>>,
}

pub(super) struct FoldedLayer {
    cuda: Cuda,
    layer: Layer,
    /// The libraries take the layer's own dtype, unless the scale makes a constant too large for that.
    stored: Option<Constants>,
    /// Our kernels take float32.
    wide: Constants,
}

fn get_or_make<T>(slot: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match slot.get() {
        Some(made) => Ok(made),
        None => with_memory_limit(None, make).map(|made| slot.get_or_init(|| made)),
    }
}

fn may_overflow(layer: &Layer) -> bool {
    let largest = |x: &Tensor| x.to_f64s().into_iter().map(f64::abs).fold(0.0, f64::max);
    let weight = layer.scale.iter().map(|scale| largest(scale) * largest(&layer.weight));
    layer.weight.dtype() == DType::F16
        && weight.chain(layer.bias.iter().map(largest)).any(|size| size > f16::MAX.into())
}

impl FoldedLayer {
    /// A batch norm by itself is better off in the map around it.
    pub fn new(cuda: Cuda, layer: &Layer, cache: &WeightCache) -> Option<Self> {
        format_of(layer.weight.dtype())?;
        let form = match &layer.product {
            Product::Linear => [0, 0],
            Product::Convolution(settings) => [settings.groups as u64, settings.output_padding.is_some().into()],
            Product::Scale => return None,
        };
        let constants = |dtype: DType| {
            let scale = layer.scale.iter().flat_map(Tensor::to_f64s).map(f64::to_bits);
            let details: Vec<_> = scale.chain(form).chain([dtype.code() as u64]).collect();
            Constants { dtype, weight: cache.slot(&[&layer.weight], &details), bias: OnceLock::new() }
        };
        Some(FoldedLayer {
            cuda: Cuda { precision: layer.precision.and_then(element_of).unwrap_or(Element::F32), ..cuda },
            layer: layer.clone(),
            stored: (!may_overflow(layer)).then(|| constants(layer.weight.dtype())),
            wide: constants(DType::F32),
        })
    }

    fn has_depthwise_kernel(&self) -> bool {
        self.layer.is_depthwise() && self.layer.weight.rank() <= 4 && self.layer.weight.sizes()[0].is_multiple_of(FOUR)
    }

    /// The groups of a transposed convolution, whose weight has the inputs first.
    fn transposed_groups(&self) -> Option<usize> {
        let Product::Convolution(settings) = &self.layer.product else { return None };
        settings.output_padding.as_ref().map(|_| settings.groups)
    }

    /// The weight times the scale, with the dimension that a kernel walks along innermost.
    fn fold(&self, dtype: DType) -> Result<Tensor> {
        let (weight, sizes) = (&self.layer.weight, self.layer.weight.sizes());
        let strides = match self.layer.product {
            Product::Linear if self.layer.scale.is_none() && weight.dtype() == dtype && weight.is_dense() => {
                return Ok(weight.clone());
            }
            Product::Linear => contiguous_strides(sizes),
            _ if self.has_depthwise_kernel() || self.transposed_groups().is_some() => {
                dense_strides(sizes, [0].into_iter().chain((1..sizes.len()).rev()))
            }
            _ => channels_last_strides(sizes),
        };
        let Some(scale) = &self.layer.scale else { return self.cuda.constant_with(weight, dtype, strides) };
        let (scale, wide) = (scale.elements::<f32>()?, self.cuda.constant_as(weight, DType::F32)?);
        let (mut scaled, taps) = (Buffer::<f32>::new(sizes)?, sizes[2..].iter().product());
        for (filter, (to, from)) in scaled.chunks_mut(taps).zip(wide.elements::<f32>()?.chunks(taps)).enumerate() {
            let (first, second) = (filter / sizes[1], filter % sizes[1]);
            let output =
                self.transposed_groups().map_or(first, |groups| first / (sizes[0] / groups) * sizes[1] + second);
            to.iter_mut().zip(from).for_each(|(to, from)| *to = from * scale[output]);
        }
        self.cuda.constant_with(&Tensor::new(scaled, sizes)?, dtype, strides)
    }

    /// cuDNN takes no convolution without a bias.
    fn bias(&self, dtype: DType) -> Result<Option<Tensor>> {
        let outputs = [self.layer.weight.sizes()[0]];
        match &self.layer.bias {
            Some(bias) => self.cuda.constant_as(bias, dtype).map(Some),
            None if self.layer.plain_convolution().is_none() => Ok(None),
            None => {
                let zeros = Tensor::from_slice(&[0f32], &[])?.expand(&outputs)?;
                self.cuda.constant_with(&zeros, dtype, contiguous_strides(&outputs)).map(Some)
            }
        }
    }

    fn operands<'a>(
        &'a self,
        constants: &'a Constants,
        input: &'a Tensor,
        residual: Option<&'a Tensor>,
    ) -> Result<Operands<'a>> {
        let FoldedWeight(weight) = get_or_make(&constants.weight, || self.fold(constants.dtype).map(FoldedWeight))?;
        let bias = get_or_make(&constants.bias, || self.bias(constants.dtype))?.as_ref();
        Ok(Operands { input, weight, bias, residual, activation: self.layer.activation })
    }

    /// Runs a library if it will, and otherwise our kernel in float32.
    fn in_library_or_own(
        &self,
        x: &Tensor,
        residual: Option<&Tensor>,
        in_library: impl FnOnce(Operands) -> Result<Option<Tensor>>,
        own: impl FnOnce(Operands) -> Result<Option<Tensor>>,
    ) -> Result<Option<Tensor>> {
        if let Some(stored) = &self.stored
            && let Some(result) = in_library(self.operands(stored, x, residual)?)?
        {
            return Ok(Some(result));
        }
        let widen = |x: &Tensor| self.cuda.cast(x, DType::F32);
        let result = own(self.operands(&self.wide, &widen(x)?, residual.map(widen).transpose()?.as_ref())?)?;
        result.map(|result| self.cuda.cast(&result, x.dtype())).transpose()
    }

    fn multiply(&self, cx: &Context, x: &Tensor, residual: Option<&&Value>) -> Result<Option<Tensor>> {
        let (cuda, [outputs, inputs]) = (self.cuda, [0, 1].map(|dim| self.layer.weight.sizes()[dim]));
        let Some((_, leading)) = x.sizes().split_last().filter(|(last, _)| **last == inputs) else { return Ok(None) };
        let sizes: Dims = leading.iter().copied().chain([outputs]).collect();
        let Some(residual) = fitting_residual(residual, x.dtype(), &sizes) else { return Ok(None) };
        let residual = residual.map(|residual| cuda.contiguous_as(residual, x.dtype())).transpose()?;
        let result = self.in_library_or_own(
            &cx.reshape(x, &[x.numel() / inputs, inputs])?,
            residual.as_ref(),
            |operands| cuda.multiply_in_library(Operands { weight: &operands.weight.transpose(0, 1)?, ..operands }),
            |operands| cuda.multiply(Operands { weight: &operands.weight.transpose(0, 1)?, ..operands }).map(Some),
        )?;
        cx.count_flops(x.numel().saturating_mul(2 * outputs));
        result.map(|result| result.view(&sizes)).transpose()
    }

    fn convolve(&self, cx: &Context, x: &Tensor, residual: Option<&&Value>) -> Result<Option<Tensor>> {
        let Layer { weight, keeps_strides, .. } = &self.layer;
        let is_unbatched = x.rank() + 1 == weight.rank() && residual.is_none();
        let batch = if is_unbatched { &x.unsqueeze(0)? } else { x };
        let Some(shape) = self.layer.shape(batch.sizes()) else { return Ok(None) };
        let Some(residual) = fitting_residual(residual, x.dtype(), &shape.sizes) else { return Ok(None) };
        let Some(mut result) = self.convolve_batch(batch, residual, &shape)? else { return Ok(None) };
        cx.count_flops(shape.flops(weight.numel()));
        if is_unbatched {
            result = result.select(0, 0)?;
        }
        if *keeps_strides {
            cx.laid_out_as_convolved(result, x, weight, shape.groups).map(Some)
        } else {
            Ok(Some(result))
        }
    }

    fn convolve_batch(&self, x: &Tensor, residual: Option<&Tensor>, shape: &ConvShape) -> Result<Option<Tensor>> {
        let cuda = self.cuda;
        if self.has_depthwise_kernel() {
            return cuda.convolve_depthwise(self.operands(&self.wide, x, residual)?, shape);
        }
        self.in_library_or_own(
            x,
            residual.map(|residual| cuda.channels_last_as(residual, x.dtype())).transpose()?.as_ref(),
            |operands| cuda.convolve_in_library(operands, shape),
            |operands| cuda.convolve_plain(operands, shape, channels_last_strides(&shape.sizes)),
        )
    }
}

impl Kernel for FoldedLayer {
    fn run(&self, cx: &Context, arguments: &[&Value]) -> Result<Option<Value>> {
        let x = tensor_of(self.layer.weight.dtype(), arguments[0]).filter(|x| self.layer.ranks.contains(&x.rank()));
        let result = match (x, &self.layer.product) {
            (None, _) => None,
            (Some(x), Product::Linear) => self.multiply(cx, x, arguments.get(1))?,
            (Some(x), _) => self.convolve(cx, x, arguments.get(1))?,
        };
        Ok(result.map(Value::from))
    }
}
