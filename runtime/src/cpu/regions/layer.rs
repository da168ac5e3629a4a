//! Linear layers and convolutions whose weights are packed once. A convolution's result is channels-last.

use std::sync::{Arc, OnceLock};

use unjit_graph::DType;
use unjit_kernels::conv::Filter;
use unjit_kernels::gemm::{self, Epilogue, Matrix, NarrowMatrix, PackedMatrix, gemm};

use super::{float32, release_source};
use crate::backend::{Activation, ConvShape, Kernel, Layer, Product, WeightCache};
use crate::cpu::Cpu;
use crate::cpu::copy::half_format;
use crate::cpu::dense::{ConvWeights, image, pixels};
use crate::{Buffer, Context, Dims, Result, Tensor, Value};

/// With fewer outputs than this, a plain product's vectors are fuller than a packed one's.
const FEWEST_PACKED_OUTPUTS: usize = 3;

/// They are packed on first use, so that a branch which never runs costs nothing.
enum Weights {
    Linear(Arc<OnceLock<LinearWeights>>),
    Convolution(Arc<OnceLock<ConvWeights>>),
}

enum LinearWeights {
    Wide(PackedMatrix),
    Narrow(NarrowMatrix),
}

impl LinearWeights {
    fn new(cx: &Context, layer: &Layer) -> Result<Self> {
        let (weight, scale) = (cx.cast(&layer.weight, DType::F32)?, floats(&layer.scale)?);
        let (sizes, strides) = (weight.sizes(), weight.strides());
        let matrix = Matrix::strided(weight.elements()?, [sizes[1], sizes[0]], [strides[1], strides[0]]);
        // Rounding a half-precision weight a second time, after its scale, is only for the user to allow.
        let format = layer.precision.or(scale.is_none().then_some(layer.weight.dtype())).and_then(half_format);
        let packed = match format.and_then(|format| NarrowMatrix::new(cx.threads, matrix, scale, format)) {
            Some(narrow) => Self::Narrow(narrow),
            None => Self::Wide(PackedMatrix::scaled(cx.threads, matrix, scale)),
        };
        release_source(&layer.weight);
        Ok(packed)
    }

    fn as_right(&self) -> gemm::Right<'_> {
        match self {
            Self::Wide(packed) => packed.into(),
            Self::Narrow(narrow) => narrow.into(),
        }
    }
}

pub(super) struct PackedLayer {
    pub cpu: Cpu,
    pub layer: Layer,
    weights: Weights,
    pub activation: gemm::Activation,
}

fn in_float32(activation: Activation) -> gemm::Activation {
    match activation {
        Activation::Clamp(low, high) => gemm::Activation::Clamp(low as f32, high as f32),
        Activation::LeakyRelu(slope) => gemm::Activation::LeakyRelu(slope as f32),
        Activation::Sigmoid => gemm::Activation::Sigmoid,
        Activation::Tanh => gemm::Activation::Tanh,
        Activation::Silu => gemm::Activation::Silu,
        Activation::Gelu => gemm::Activation::Gelu,
        Activation::GeluTanh => gemm::Activation::GeluTanh,
        Activation::Hardsigmoid => gemm::Activation::Hardsigmoid,
        Activation::Hardswish => gemm::Activation::Hardswish,
    }
}

fn floats(vector: &Option<Tensor>) -> Result<Option<&[f32]>> {
    vector.as_ref().map(Tensor::elements).transpose()
}

impl PackedLayer {
    pub fn new(cpu: Cpu, layer: &Layer, cache: &WeightCache) -> Option<Self> {
        let scale = layer.scale.iter().flat_map(Tensor::to_f64s);
        let mut details: Vec<u64> = scale.map(f64::to_bits).collect();
        let weights = match &layer.product {
            Product::Linear if layer.weight.sizes()[0] < FEWEST_PACKED_OUTPUTS => return None,
            Product::Linear => {
                details.push(layer.precision.unwrap_or(layer.weight.dtype()) as u64);
                Weights::Linear(cache.slot(&[&layer.weight], &details))
            }
            Product::Convolution(settings) => {
                details.extend([settings.groups as u64, settings.output_padding.is_some().into()]);
                Weights::Convolution(cache.slot(&[&layer.weight], &details))
            }
            Product::Scale => Weights::Convolution(Arc::default()),
        };
        let activation = layer.activation.map(in_float32).unwrap_or_default();
        Some(PackedLayer { cpu, layer: layer.clone(), weights, activation })
    }

    pub fn bias(&self) -> Result<Option<&[f32]>> {
        floats(&self.layer.bias)
    }

    /// `residual` comes from [`Self::residual`].
    pub fn epilogue<'a>(&'a self, residual: Option<&'a Tensor>) -> Result<Epilogue<'a>> {
        let residual = residual.and_then(pixels);
        Ok(Epilogue { bias: self.bias()?, residual, activation: self.activation, ..Epilogue::default() })
    }

    /// Whether the epilogue can add this residual, if there is one, to a result of these sizes.
    pub fn can_add(residual: Option<&Value>, sizes: &[usize]) -> bool {
        residual.is_none_or(|residual| float32(residual).is_some_and(|residual| residual.sizes() == sizes))
    }

    /// A convolution's residual, laid out as its result will be.
    pub fn residual(&self, residual: Option<&Value>) -> Result<Option<Tensor>> {
        residual.map(|residual| self.cpu.as_pixels(residual.get()?)).transpose()
    }

    fn conv_weights(&self, cx: &Context) -> Result<&ConvWeights> {
        let Weights::Convolution(packed) = &self.weights else { bail!("a linear layer has no filter") };
        if let Some(weights) = packed.get() {
            return Ok(weights);
        }
        let Layer { product, weight, scale, .. } = &self.layer;
        let (groups, transposed) = match product {
            Product::Convolution(settings) => (settings.groups, settings.output_padding.is_some()),
            _ => (weight.numel(), false),
        };
        let weights =
            ConvWeights::new(cx.threads, &cx.contiguous_as(weight, DType::F32)?, groups, transposed, floats(scale)?)?;
        release_source(weight);
        Ok(packed.get_or_init(|| weights))
    }

    pub fn filter(&self, cx: &Context) -> Result<&Filter> {
        match self.conv_weights(cx)? {
            ConvWeights::Plain(filter) => Ok(filter),
            ConvWeights::Transposed(_) => bail!("a transposed convolution has no plain filter"),
        }
    }

    /// Writes the result's pixels `stride` apart.
    pub fn convolve_into(
        &self,
        cx: &Context,
        x: &Tensor,
        epilogue: &Epilogue,
        shape: &ConvShape,
        out: &mut [f32],
        stride: usize,
    ) -> Result<()> {
        cx.count_flops(shape.flops(self.layer.weight.numel()));
        self.conv_weights(cx)?.convolve(&self.cpu, &self.cpu.as_pixels(x)?, shape, out, stride, epilogue)
    }

    fn convolve(&self, cx: &Context, x: &Tensor, residual: Option<&Value>) -> Result<Option<Tensor>> {
        let Layer { product, weight, ranks, keeps_strides, .. } = &self.layer;
        let is_scale = matches!(product, Product::Scale);
        let is_unbatched = !is_scale && x.rank() + 1 == weight.rank();
        // Scaling alone does not pay for a change of layout.
        if !ranks.contains(&x.rank()) || is_scale && pixels(x).is_none() || is_unbatched && residual.is_some() {
            return Ok(None);
        }
        let batch = if is_unbatched { &x.unsqueeze(0)? } else { x };
        let shape = self.layer.shape(batch.sizes());
        let Some(shape) = shape.filter(|shape| Self::can_add(residual, &shape.sizes)) else { return Ok(None) };

        let (residual, mut out) = (self.residual(residual)?, Buffer::new(&shape.sizes)?);
        self.convolve_into(cx, batch, &self.epilogue(residual.as_ref())?, &shape, &mut out, shape.sizes[1])?;
        let mut result = image(out, &shape.sizes)?;
        if is_unbatched {
            result = result.select(0, 0)?;
        }
        if *keeps_strides {
            result = if is_scale {
                cx.laid_out_like(result, &[x])?
            } else {
                cx.laid_out_as_convolved(result, x, weight, shape.groups)?
            };
        }
        Ok(Some(result))
    }

    fn multiply(
        &self,
        cx: &Context,
        x: &Tensor,
        residual: Option<&Value>,
        packed: &OnceLock<LinearWeights>,
    ) -> Result<Option<Tensor>> {
        let Layer { weight, ranks, .. } = &self.layer;
        let (outputs, inputs) = (weight.sizes()[0], weight.sizes()[1]);
        if !ranks.contains(&x.rank()) || x.sizes().last() != Some(&inputs) {
            return Ok(None);
        }
        let (rows, mut sizes) = (x.numel() / inputs, Dims::from_slice(x.sizes()));
        sizes[x.rank() - 1] = outputs;
        if !Self::can_add(residual, &sizes) {
            return Ok(None);
        }

        let weights = match packed.get() {
            Some(weights) => weights,
            None => {
                let weights = LinearWeights::new(cx, &self.layer)?;
                packed.get_or_init(|| weights)
            }
        };
        let (mut x_copy, mut residual_copy, mut out) = (None, None, Buffer::new(&sizes)?);
        let residual = match residual {
            Some(residual) => Some(rows_of(cx, residual.get()?, [rows, outputs], &mut residual_copy)?),
            None => None,
        };
        let epilogue = Epilogue { residual, ..self.epilogue(None)? };
        gemm(
            cx.threads,
            rows_of(cx, x, [rows, inputs], &mut x_copy)?,
            weights.as_right(),
            &mut out,
            outputs,
            &epilogue,
        );
        cx.count_flops(out.len().saturating_mul(2 * inputs));
        Tensor::new(out, &sizes).map(Some)
    }
}

/// A tensor as a matrix of these sizes, by way of `copy` if its strides demand that.
fn rows_of<'t>(
    cx: &Context,
    x: &'t Tensor,
    [rows, columns]: [usize; 2],
    copy: &'t mut Option<Tensor>,
) -> Result<Matrix<'t>> {
    if x.rank() == 2 && x.strides()[1] == 1 {
        return Ok(Matrix::new(x.elements()?, rows, columns, x.strides()[0]));
    }
    let dense = if x.is_contiguous() { x } else { copy.insert(cx.contiguous(x)?) };
    Ok(Matrix::new(dense.elements()?, rows, columns, columns))
}

impl Kernel for PackedLayer {
    fn run(&self, cx: &Context, arguments: &[&Value]) -> Result<Option<Value>> {
        let (Some(x), residual) = (float32(arguments[0]), arguments.get(1).copied()) else { return Ok(None) };
        let result = match &self.weights {
            Weights::Linear(packed) => self.multiply(cx, x, residual, packed)?,
            Weights::Convolution(_) => self.convolve(cx, x, residual)?,
        };
        Ok(result.map(Value::from))
    }
}
