//! Convolutions that write straight into their channels of a concatenation.

use smallvec::SmallVec;

use super::{PackedLayer, float32};
use crate::backend::{ConvShape, Kernel, Layer, WeightCache};
use crate::cpu::Cpu;
use crate::cpu::dense::{image, pixels};
use crate::{Buffer, Context, Dims, Result, Tensor, Value};

pub(super) struct ChannelConcat {
    cpu: Cpu,
    layers: Vec<Option<PackedLayer>>,
}

/// One part in one call.
struct Part<'a> {
    input: &'a Tensor,
    convolution: Option<(&'a PackedLayer, ConvShape)>,
}

impl Part<'_> {
    fn sizes(&self) -> &[usize] {
        self.convolution.as_ref().map_or(self.input.sizes(), |(_, shape)| &shape.sizes)
    }
}

impl ChannelConcat {
    pub fn new(cpu: Cpu, parts: &[Option<Layer>], cache: &WeightCache) -> Option<Self> {
        let pack = |part: &Option<Layer>| match part {
            Some(layer) => PackedLayer::new(cpu, layer, cache).map(Some),
            None => Some(None),
        };
        Some(Self { cpu, layers: parts.iter().map(pack).collect::<Option<_>>()? })
    }

    /// The parts and the sizes of the result, if the arguments are float32 and differ only in their channels.
    fn parts<'a>(&'a self, arguments: &[&'a Value]) -> Option<(SmallVec<[Part<'a>; 4]>, Dims)> {
        let part = |(layer, argument): (&'a Option<PackedLayer>, &&'a Value)| {
            let input = float32(argument).filter(|input| input.rank() > 1)?;
            let convolution = match layer {
                Some(packed) => Some((packed, packed.layer.shape(input.sizes())?)),
                None => None,
            };
            Some(Part { input, convolution })
        };
        let parts: SmallVec<[Part; 4]> = self.layers.iter().zip(arguments).map(part).collect::<Option<_>>()?;
        let mut sizes = Dims::from_slice(parts.first()?.sizes());
        sizes[1] = parts.iter().map(|part| part.sizes()[1]).fold(0, usize::saturating_add);
        let agree = parts.iter().all(|part| part.sizes()[0] == sizes[0] && part.sizes()[2..] == sizes[2..]);
        agree.then_some((parts, sizes))
    }
}

impl Kernel for ChannelConcat {
    fn run(&self, cx: &Context, arguments: &[&Value]) -> Result<Option<Value>> {
        let Some((parts, sizes)) = self.parts(arguments) else { return Ok(None) };
        let (mut out, channels, mut first) = (Buffer::new(&sizes)?, sizes[1], 0);
        for part in parts {
            let out = &mut out[first..];
            match &part.convolution {
                Some((packed, shape)) => {
                    packed.convolve_into(cx, part.input, &packed.epilogue(None)?, shape, out, channels)?
                }
                None => {
                    let input = self.cpu.as_pixels(part.input)?;
                    let Some(input) = pixels(&input) else { return Ok(None) };
                    input.copy_in_parallel(cx.threads, out, channels);
                }
            }
            first += part.sizes()[1];
        }
        Ok(Some(image(out, &sizes)?.into()))
    }
}
