//! The seam between matching and running. A pass describes some ops as a [`Region`], and a back end that has a faster
//! way to run them prepares a [`Kernel`].

use std::fmt;

use unjit_graph::DType;
use unjit_kernels::rnn::Cell;

use super::{Backend, CellWeights, Context, Layer, Network, Spectrogram, SpectrogramKernel, WeightCache};
use crate::expr::Expression;
use crate::{Dims, Result, Tensor, Value};

/// Several ops as plain data. It names no device, and its tensors are constants.
pub(crate) enum Region {
    Layer(Layer),
    /// A convolution with no residual, and a map whose first operand is its result. The arguments are the convolution's
    /// input, and then the map's other operands.
    MappedLayer {
        layer: Layer,
        map: Expression,
        operands: usize,
    },
    Bottleneck(Box<Bottleneck>),
    /// A pointwise convolution of a product, one of whose factors may have one pixel for each image. The arguments are
    /// the factors and, if the layer has one, the residual.
    Gated(Layer),
    /// A concatenation of channels. It has an argument for each part: the input of that part's convolution, which has no
    /// residual, or else the part itself.
    Concat(Vec<Option<Layer>>),
    /// The arguments are `x`, and perhaps a residual to add to that first.
    NormOfSum(RowNorm),
    /// The arguments are the input and the state.
    RecurrentCell {
        cell: Cell,
        weights: CellWeights,
    },
    /// The arguments are the input, the batch sizes and the state. Each direction of each layer has weights.
    RecurrentNetwork {
        network: Network,
        weights: Vec<CellWeights>,
    },
}

/// The block of a mobile network, on 2-D images. Its arguments are the input and, if the projection has one, the residual.
pub(crate) struct Bottleneck {
    /// A convolution with one group.
    pub expand: Option<Layer>,
    pub depthwise: Layer,
    pub ending: Ending<Layer>,
}

/// What a [`Bottleneck`] gives.
pub(crate) enum Ending<L> {
    /// The depthwise convolution's result.
    Image,
    /// A pointwise convolution of that.
    Projection(L),
    /// A pair: the image, and its average pixel.
    ImageAndMean,
}

/// A layer norm, or an RMS norm if it is not `centered`.
#[derive(Clone)]
pub(crate) struct RowNorm {
    pub centered: bool,
    /// The last sizes of the input, of which there is at least one. The weight and the bias have them too.
    pub sizes: Dims,
    pub weight: Option<Tensor>,
    pub bias: Option<Tensor>,
    /// None stands for the epsilon of the dtype that it computes in.
    pub epsilon: Option<f64>,
}

/// A back end's way to run one region.
pub(crate) trait Kernel: Send + Sync {
    /// The region's result, which shares nothing with the arguments.
    ///
    /// None declines these arguments, for their dtypes or their sizes. The replaced ops then run, and raise PyTorch's error
    /// if there is one. An error, such as a lack of memory, ends the call.
    fn run(&self, cx: &Context, arguments: &[&Value]) -> Result<Option<Value>>;
}

/// In both methods, None declines the region, whose ops then stay in the graph. `cx` runs ops on constants.
pub(crate) trait RegionKernels {
    /// What it makes of the weights belongs in `weights`, so that a model's plans share it.
    fn prepare(&self, cx: &Context, region: &Region, weights: &WeightCache) -> Result<Option<Box<dyn Kernel>>>;

    /// A spectrogram's kernel is apart from the others, since a call gives it more than values.
    fn prepare_spectrogram(&self, cx: &Context, region: &Spectrogram) -> Result<Option<Box<dyn SpectrogramKernel>>>;
}

/// All that the passes see of the back end that a plan is for.
#[derive(Clone, Copy)]
pub(crate) struct Target<'a> {
    kernels: &'a dyn RegionKernels,
    pub weights: &'a WeightCache,
    /// See [`Layer::precision`].
    pub precision: Option<DType>,
}

impl<'a> Target<'a> {
    pub fn new(backend: &'a dyn Backend, weights: &'a WeightCache, precision: Option<DType>) -> Self {
        Target { kernels: backend, weights, precision }
    }

    pub fn prepare(self, cx: &Context, region: &Region) -> Result<Option<Box<dyn Kernel>>> {
        self.kernels.prepare(cx, region, self.weights)
    }

    pub fn prepare_spectrogram(self, cx: &Context, region: &Spectrogram) -> Result<Option<Box<dyn SpectrogramKernel>>> {
        self.kernels.prepare_spectrogram(cx, region)
    }
}

impl Region {
    /// The dtype that its weights share, which its arguments must have too. None if they differ, or if it has none.
    pub fn weight_dtype(&self) -> Option<DType> {
        let weights: Vec<&Tensor> = match self {
            Region::Layer(layer) | Region::MappedLayer { layer, .. } | Region::Gated(layer) => vec![&layer.weight],
            Region::Bottleneck(block) => {
                let projection = if let Ending::Projection(layer) = &block.ending { Some(layer) } else { None };
                block.expand.iter().chain([&block.depthwise]).chain(projection).map(|layer| &layer.weight).collect()
            }
            Region::Concat(parts) => parts.iter().flatten().map(|layer| &layer.weight).collect(),
            Region::NormOfSum(_) => Vec::new(),
            Region::RecurrentCell { weights, .. } => weights.tensors().collect(),
            Region::RecurrentNetwork { weights, .. } => weights.iter().flat_map(CellWeights::tensors).collect(),
        };
        let dtype = weights.first()?.dtype();
        weights.iter().all(|weight| weight.dtype() == dtype).then_some(dtype)
    }

    /// Whether its result may have other strides than PyTorch's would.
    pub fn changes_layout(&self) -> bool {
        match self {
            Region::Layer(layer) => layer.changes_layout(),
            Region::MappedLayer { .. } | Region::Bottleneck(_) | Region::Gated(_) | Region::Concat(_) => true,
            Region::NormOfSum(_) | Region::RecurrentCell { .. } | Region::RecurrentNetwork { .. } => false,
        }
    }
}

impl fmt::Display for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Region::Layer(layer) => layer.fmt(f),
            Region::MappedLayer { layer, map, .. } => write!(f, "{layer}+map[{map}]"),
            Region::Bottleneck(block) => {
                f.write_str("bottleneck(")?;
                block.expand.iter().try_for_each(|expand| write!(f, "{expand}, "))?;
                match &block.ending {
                    Ending::Image => write!(f, "{})", block.depthwise),
                    Ending::Projection(project) => write!(f, "{}, {project})", block.depthwise),
                    Ending::ImageAndMean => write!(f, "{}, mean)", block.depthwise),
                }
            }
            Region::Gated(layer) => write!(f, "gated({layer})"),
            Region::Concat(parts) => {
                let parts = parts.iter().map(|part| part.as_ref().map_or("_".into(), Layer::to_string));
                write!(f, "concat_channels({})", parts.collect::<Vec<_>>().join(", "))
            }
            Region::NormOfSum(norm) => {
                f.write_str(if norm.centered { "constant_layer_norm" } else { "constant_rms_norm" })
            }
            Region::RecurrentCell { .. } => f.write_str("packed_rnn_cell"),
            Region::RecurrentNetwork { .. } => f.write_str("packed_rnn"),
        }
    }
}
