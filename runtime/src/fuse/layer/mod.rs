//! Linear layers and convolutions with constant float32 weights: packed once, and with the steps around them fused in.
//!
//! A convolution's result stays channels-last wherever the program cannot see its strides.

mod blocks;
mod chain;
mod concat;
mod mapped;
mod pooling;

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};

use super::replay::Replay;
pub(super) use blocks::{fuse_bottleneck, fuse_gate};
pub(super) use chain::{fuse_layer, read_rank_upstream};
pub(super) use concat::fuse_concat;
pub(super) use mapped::fuse_map_epilogue;
pub(super) use pooling::free_pool_layout;
use unjit_cpu::conv::Filter;
use unjit_cpu::gemm::{Activation, Epilogue, Matrix, Packed, gemm};
use unjit_graph::DType;

use crate::backend::ConvShape;
use crate::host::Host;
use crate::host::dense::{ConvWeights, image, pixels};
use crate::ir::Fused;
use crate::ops::Args;
use crate::ops::dense::ConvSettings;
use crate::{Buffer, Context, Dims, Result, Tensor, Value};

/// Weights are packed on first use, so that a branch which never runs costs nothing.
enum Kind {
    /// The weight has a row for each output.
    Linear(Arc<OnceLock<Packed>>),
    Convolution(Box<ConvSettings>, Arc<OnceLock<ConvWeights>>),
    /// A batch norm by itself: a depthwise convolution whose weight has one tap.
    Scale(Arc<OnceLock<ConvWeights>>),
}

/// `activation(product(x) * scales + bias + residual)`. Its arguments are `x` and, if it has one, the residual.
struct Layer {
    kind: Kind,
    weight: Tensor,
    scales: Option<Vec<f32>>,
    bias: Option<Vec<f32>>,
    has_residual: bool,
    activation: Activation,
    /// The ranks of `x` for which the scales and the bias mean what the replaced nodes did.
    ranks: RangeInclusive<usize>,
    keeps_strides: bool,
    replay: Replay,
    /// How many of the replaced nodes come before the residual.
    folded_nodes: usize,
}

fn host(cx: &Context) -> Host {
    Host { threads: cx.threads }
}

fn float32(value: &Value) -> Option<&Tensor> {
    value.as_tensor().filter(|x| x.dtype() == DType::F32)
}

impl Layer {
    fn epilogue<'a>(&'a self, residual: Option<Matrix<'a>>) -> Epilogue<'a> {
        let activation = if self.has_residual && residual.is_none() { Activation::Identity } else { self.activation };
        Epilogue { bias: self.bias.as_deref(), residual, activation, ..Epilogue::default() }
    }

    /// The first argument, if it meets this step's assumptions.
    fn input<'v>(&self, values: &[&'v Value]) -> Option<&'v Tensor> {
        float32(values[0]).filter(|x| self.ranks.contains(&x.rank()) && x.numel() > 0)
    }

    /// The residual, if the epilogue can add it to a result of these sizes.
    fn residual<'v>(&self, values: &[&'v Value], sizes: &[usize]) -> Option<&'v Tensor> {
        values.get(1).copied().and_then(float32).filter(|residual| residual.sizes() == sizes)
    }

    /// Adds a residual that the epilogue could not.
    fn complete(&self, cx: &Context, values: &[&Value], result: Tensor, added: bool) -> Result<Value> {
        if self.has_residual && !added {
            self.replay.resume(cx, values, self.folded_nodes, result.into())
        } else {
            Ok(result.into())
        }
    }

    fn linear(&self, cx: &Context, values: &[&Value], x: &Tensor, packed: &OnceLock<Packed>) -> Result<Value> {
        let (outputs, inputs) = (self.weight.sizes()[0], self.weight.sizes()[1]);
        if x.sizes().last() != Some(&inputs) {
            return self.replay.run(cx, values);
        }
        let weights = match packed.get() {
            Some(weights) => weights,
            None => {
                let strides = [self.weight.strides()[1], self.weight.strides()[0]];
                let matrix = Matrix::strided(self.weight.elements()?, [inputs, outputs], strides);
                packed.get_or_init(|| Packed::scaled(cx.threads, matrix, self.scales.as_deref()))
            }
        };
        let (rows, mut sizes) = (x.numel() / inputs, Dims::from_slice(x.sizes()));
        sizes[x.rank() - 1] = outputs;
        let (mut copies, mut out) = ([None, None], Buffer::new(&sizes)?);
        let [x_copy, residual_copy] = &mut copies;
        let residual = self
            .residual(values, &sizes)
            .map(|residual| rows_of(cx, residual, [rows, outputs], residual_copy))
            .transpose()?;
        gemm(cx.threads, rows_of(cx, x, [rows, inputs], x_copy)?, weights, &mut out, outputs, &self.epilogue(residual));
        cx.count_flops(out.len().saturating_mul(2 * inputs));
        self.complete(cx, values, Tensor::new(out, &sizes)?, residual.is_some())
    }

    /// The sizes of the convolution of `x`, unless it lacks a batch dimension or does not fit.
    fn shape(&self, x: &[usize]) -> Option<ConvShape> {
        match &self.kind {
            Kind::Convolution(settings, _) => settings.shape(x, self.weight.sizes()).ok(),
            Kind::Scale(_) if x.get(1) == self.weight.sizes().first() => Some(ConvShape::pointwise(x, x[1])),
            _ => None,
        }
    }

    fn conv_weights(&self, cx: &Context) -> Result<&ConvWeights> {
        let (groups, transposed, packed) = match &self.kind {
            Kind::Convolution(settings, packed) => (settings.groups, settings.output_padding.is_some(), packed),
            Kind::Scale(packed) => (self.weight.numel(), false, packed),
            Kind::Linear(_) => bail!("a linear layer has no filter"),
        };
        if let Some(weights) = packed.get() {
            return Ok(weights);
        }
        let weights =
            ConvWeights::new(cx.threads, &cx.contiguous(&self.weight)?, groups, transposed, self.scales.as_deref())?;
        Ok(packed.get_or_init(|| weights))
    }

    fn filter(&self, cx: &Context) -> Result<&Filter> {
        match self.conv_weights(cx)? {
            ConvWeights::Plain(filter) => Ok(filter),
            ConvWeights::Transposed(_) => bail!("a transposed convolution has no plain filter"),
        }
    }

    /// Writes the result's pixels `stride` apart.
    fn convolve_into(
        &self,
        cx: &Context,
        x: &Tensor,
        epilogue: &Epilogue,
        shape: &ConvShape,
        out: &mut [f32],
        stride: usize,
    ) -> Result<()> {
        let host = host(cx);
        cx.count_flops(shape.flops(self.weight.numel()));
        self.conv_weights(cx)?.convolve(&host, &host.as_pixels(x)?, shape, out, stride, epilogue)
    }

    fn convolve(&self, cx: &Context, values: &[&Value], x: &Tensor) -> Result<Value> {
        let unbatched = matches!(self.kind, Kind::Convolution(..)) && x.rank() + 1 == self.weight.rank();
        let batch = if unbatched { &x.unsqueeze(0)? } else { x };
        // Scaling alone does not pay for a change of layout.
        let pays = !matches!(self.kind, Kind::Scale(_)) || pixels(x).is_some();
        let Some(shape) = self.shape(batch.sizes()).filter(|_| pays) else { return self.replay.run(cx, values) };
        let (residual, mut out) =
            (self.residual(values, &shape.sizes).filter(|_| !unbatched), Buffer::new(&shape.sizes)?);
        let residual = residual.map(|residual| host(cx).as_pixels(residual)).transpose()?;
        self.convolve_into(
            cx,
            batch,
            &self.epilogue(residual.as_ref().and_then(pixels)),
            &shape,
            &mut out,
            shape.sizes[1],
        )?;
        let mut result = image(out, &shape.sizes)?;
        if unbatched {
            result = result.select(0, 0)?;
        }
        if self.keeps_strides {
            result =
                cx.laid_out_like(result, &[x, if matches!(self.kind, Kind::Scale(_)) { x } else { &self.weight }])?;
        }
        self.complete(cx, values, result, residual.is_some())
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

impl Fused for Layer {
    fn run(&self, cx: &Context, args: Args) -> Result<Value> {
        match (self.input(args.values), &self.kind) {
            (None, _) => self.replay.run(cx, args.values),
            (Some(x), Kind::Linear(packed)) => self.linear(cx, args.values, x, packed),
            (Some(x), _) => self.convolve(cx, args.values, x),
        }
    }

    fn changes_layout(&self) -> bool {
        !self.keeps_strides && (self.has_residual || !matches!(self.kind, Kind::Linear(_)))
    }
}

impl fmt::Display for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match &self.kind {
            Kind::Linear(_) => "packed_linear",
            Kind::Convolution(..) => "packed_convolution",
            Kind::Scale(_) => "scale_channels",
        };
        write!(f, "{name}{:?}{}", self.weight.sizes(), if self.has_residual { "+residual" } else { "" })?;
        if self.activation == Activation::Identity { Ok(()) } else { write!(f, "+{}", self.activation.name()) }
    }
}
