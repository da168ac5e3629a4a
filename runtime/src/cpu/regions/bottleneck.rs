//! The block of a mobile network, a few lines at a time, so that the expanded image is never whole in memory.

use unjit_kernels::conv::{self, Stage};

use super::{PackedLayer, float32};
use crate::backend::{Bottleneck, ConvShape, Ending, Kernel, WeightCache};
use crate::cpu::Cpu;
use crate::cpu::dense::{image, pixels};
use crate::{Buffer, Context, Result, Value};

/// A first layer with no more inputs makes far more than it reads, and has too few for Winograd's algorithm.
const MOST_STEM_INPUTS: usize = 8;

pub(super) struct PackedBottleneck {
    expand: Option<PackedLayer>,
    depthwise: PackedLayer,
    ending: Ending<PackedLayer>,
}

impl PackedBottleneck {
    pub fn new(cpu: Cpu, block: &Bottleneck, cache: &WeightCache) -> Option<Self> {
        let pack = |layer| PackedLayer::new(cpu, layer, cache);
        let expand = match &block.expand {
            Some(layer) if layer.is_pointwise() || layer.weight.sizes()[1] <= MOST_STEM_INPUTS => Some(pack(layer)?),
            Some(_) => return None,
            None => None,
        };
        let ending = match &block.ending {
            Ending::Image => Ending::Image,
            Ending::Projection(layer) => Ending::Projection(pack(layer)?),
            Ending::ImageAndMean => Ending::ImageAndMean,
        };
        Some(Self { expand, depthwise: pack(&block.depthwise)?, ending })
    }

    /// The shapes of the block's convolutions for an input of these sizes, if it fits them all.
    fn shapes(&self, input: &[usize]) -> Option<Shapes> {
        let expand = match &self.expand {
            Some(expand) => Some(expand.layer.shape(input)?),
            None => None,
        };
        let depthwise = self.depthwise.layer.shape(expand.as_ref().map_or(input, |shape| &shape.sizes))?;
        let project = match &self.ending {
            Ending::Projection(project) => Some(project.layer.shape(&depthwise.sizes)?),
            _ => None,
        };
        Some(Shapes { expand, depthwise, project })
    }
}

struct Shapes {
    expand: Option<ConvShape>,
    depthwise: ConvShape,
    project: Option<ConvShape>,
}

fn stage<'a>(cx: &Context, packed: &'a PackedLayer, shape: &ConvShape) -> Result<Stage<'a>> {
    cx.count_flops(shape.flops(packed.layer.weight.numel()));
    Ok(Stage { filter: packed.filter(cx)?, bias: packed.bias()?, activation: packed.activation })
}

impl Kernel for PackedBottleneck {
    fn run(&self, cx: &Context, arguments: &[&Value]) -> Result<Option<Value>> {
        let (Some(x), residual) = (float32(arguments[0]), arguments.get(1).copied()) else { return Ok(None) };
        let Some(shapes) = self.shapes(x.sizes()) else { return Ok(None) };
        let last = shapes.project.as_ref().unwrap_or(&shapes.depthwise);
        if !PackedLayer::can_add(residual, &last.sizes) {
            return Ok(None);
        }

        let x = self.depthwise.cpu.as_pixels(x)?;
        let Some(input) = pixels(&x) else { return Ok(None) };
        let expand = match self.expand.as_ref().zip(shapes.expand.as_ref()) {
            Some((expand, shape)) => Some((stage(cx, expand, shape)?, &shape.window)),
            None => None,
        };
        let depthwise = stage(cx, &self.depthwise, &shapes.depthwise)?;
        let block = conv::Bottleneck { input, expand, depthwise, window: &shapes.depthwise.window };
        let mut out = Buffer::new(&last.sizes)?;
        match &self.ending {
            Ending::Image => block.convolve(cx.threads, &mut out, &mut []),
            Ending::Projection(project) => {
                let residual = project.residual(residual)?;
                block.project(cx.threads, project.filter(cx)?, &mut out, &project.epilogue(residual.as_ref())?);
                cx.count_flops(last.flops(project.layer.weight.numel()));
            }
            Ending::ImageAndMean => {
                let (batch, channels) = (last.sizes[0], last.sizes[1]);
                let mut means = Buffer::new(&[batch, channels])?;
                block.convolve(cx.threads, &mut out, &mut means);
                return Ok(Some((image(out, &last.sizes)?, image(means, &[batch, channels, 1, 1])?).into()));
            }
        }
        Ok(Some(image(out, &last.sizes)?.into()))
    }
}
