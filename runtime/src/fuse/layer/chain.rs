//! Finds what follows a product and can go into its scale, its bias and its epilogue.

use std::ops::RangeInclusive;

use unjit_graph::ops::arguments::dense;
use unjit_graph::ops::{DenseOp, ElementwiseOp, TensorOp};
use unjit_graph::{DType, MAX_RANK, Primitive, ValueId};

use super::activation::activation_after;
use super::follower::Follower;
use crate::backend::{ConvSettings, Layer, Product, Region};
use crate::fuse::{At, Editor};
use crate::ir::Op;
use crate::{Result, Tensor};

/// Scripted batch norms check their input's rank. Asking the convolution's input instead leaves the result one user.
pub(in crate::fuse) fn read_rank_upstream(e: &mut Editor, at: At) -> Result<()> {
    if let Some([value]) = e.inputs_of(at, TensorOp::Rank)
        && let Some(node) = e.producer(value).map(|producer| e.node(producer))
        && (node.op.is(DenseOp::Convolution) || node.op.is(DenseOp::TransposedConvolution))
    {
        e.replace(at, TensorOp::Rank.into(), vec![node.inputs[0]]);
    }
    Ok(())
}

pub(in crate::fuse) fn fuse_layer(e: &mut Editor, at: At) -> Result<()> {
    let Some(mut chain) = Chain::start(e, at)? else { return Ok(()) };
    while chain.fold_terms(e).is_some() {}
    let (x, mut layer) = (e.node(at).inputs[0], chain.layer(e)?);
    let (mut nodes, mut arguments) = (chain.nodes, vec![x]);

    let affine = nodes[nodes.len() - 1];
    let (sum, residual) = residual_after(e, e.output(affine)).unzip();
    if let Some(sum) = sum {
        // The layer by itself is the fallback for a residual that broadcasts, and for a back end that adds none.
        if !e.fuse(Region::Layer(layer.clone()), &nodes, vec![x])? {
            return Ok(());
        }
        e.attribute_to(affine, at);
        nodes = [vec![affine], sum].concat();
    }
    layer.has_residual = residual.is_some();
    arguments.extend(residual);

    if let Some((activation, own_nodes)) = activation_after(e, e.output(nodes[nodes.len() - 1])) {
        layer.activation = Some(activation);
        nodes.extend(own_nodes);
    }
    let last = nodes[nodes.len() - 1];
    layer.keeps_strides = e.shows_strides(e.output(last));
    if e.fuse(Region::Layer(layer), &nodes, arguments)? {
        e.attribute_to(last, at);
    }
    Ok(())
}

/// The nodes of the sum that alone reads the value, and its other term.
fn residual_after(e: &Editor, value: ValueId) -> Option<(Vec<At>, ValueId)> {
    // A sum takes its strides from its first term, which may be the residual.
    let sum = Follower::after(e, value).filter(|sum| sum.op == ElementwiseOp::Add && !e.shows_strides(value))?;
    let residual = sum.other(value)?;
    Some((sum.nodes, residual))
}

/// A product, and the nodes after it that have gone into its scales and shifts.
struct Chain {
    product: Product,
    weight: Tensor,
    /// These two have one for each output channel.
    scales: Vec<f64>,
    shifts: Vec<f64>,
    ranks: RangeInclusive<usize>,
    nodes: Vec<At>,
}

/// A constant tensor of floats that a kernel can pack.
fn weight_of(e: &Editor, value: ValueId) -> Option<Tensor> {
    e.get::<Tensor>(value)
        .filter(|weight| weight.dtype().is_float() && weight.numel() > 0 && !weight.repeats_elements())
}

impl Chain {
    fn start(e: &Editor, at: At) -> Result<Option<Chain>> {
        let Op::Primitive(Primitive::Dense(op)) = e.node(at).op else { return Ok(None) };
        let new = |product, weight, outputs| {
            let (scales, shifts) = (vec![1.0; outputs], vec![0.0; outputs]);
            Chain { product, weight, scales, shifts, ranks: 1..=MAX_RANK, nodes: vec![at] }
        };
        let linear = |weight: Tensor| new(Product::Linear, weight.clone(), weight.sizes()[0]);
        let matrix = |value| weight_of(e, value).filter(|weight| weight.rank() == 2);
        Ok(match (op, &e.node(at).inputs[..]) {
            (DenseOp::Linear, &[_, weight, bias]) => {
                matrix(weight).and_then(|weight| linear(weight).with_bias(e, bias))
            }
            (DenseOp::MatMul, &[_, right]) => matrix(right).map(|right| right.transpose(0, 1)).transpose()?.map(linear),
            (DenseOp::Convolution | DenseOp::TransposedConvolution, &[_, weight, bias, ref settings @ ..]) => {
                constant_settings(e, settings).zip(weight_of(e, weight)).and_then(|(settings, weight)| {
                    // Settings that do not fit the weight are left for the op to refuse.
                    let [_, outputs] = settings.channels(weight.sizes()).ok()?;
                    new(Product::Convolution(Box::new(settings)), weight, outputs).with_bias(e, bias)
                })
            }
            (DenseOp::BatchNorm, &[x, _, _, mean, ..]) => {
                let Some(mean) = weight_of(e, mean) else { return Ok(None) };
                let dtype = e.fact(x).dtype().filter(|dtype| dtype.is_float()).unwrap_or(mean.dtype());
                let ones = e.cx.full(&[mean.numel(), 1, 1], 1.0, dtype)?;
                ones.storage().freeze();
                let mut chain = new(Product::Scale, ones, mean.numel());
                chain.fold_batch_norm(e, at).map(|()| chain)
            }
            _ => None,
        })
    }

    fn with_bias(mut self, e: &Editor, bias: ValueId) -> Option<Chain> {
        if let Some(bias) = e.get::<Option<&Tensor>>(bias)? {
            let fits = bias.sizes() == [self.shifts.len()] && bias.dtype() == self.weight.dtype();
            self.shifts = fits.then(|| bias.to_f64s())?;
        }
        Some(self)
    }

    /// The dtype that a kernel keeps the scales and the shifts in.
    fn working_dtype(&self) -> DType {
        self.weight.dtype().promote(DType::F32)
    }

    /// The layer of the nodes so far.
    fn layer(&self, e: &Editor) -> Result<Layer> {
        let vector = |terms: &[f64], neutral: f64| {
            if terms.iter().all(|&term| term == neutral) {
                return Ok(None);
            }
            let vector = e.cx.cast(&Tensor::from_slice(terms, &[terms.len()])?, self.working_dtype())?;
            vector.storage().freeze();
            Ok(Some(vector))
        };
        Ok(Layer {
            product: self.product.clone(),
            weight: self.weight.clone(),
            scale: vector(&self.scales, 1.0)?,
            bias: vector(&self.shifts, 0.0)?,
            precision: e.target.precision.filter(|_| self.weight.dtype() == DType::F32),
            has_residual: false,
            activation: None,
            ranks: self.ranks.clone(),
            keeps_strides: false,
        })
    }

    /// Takes a batch norm, or arithmetic with a constant for each channel.
    fn fold_terms(&mut self, e: &Editor) -> Option<()> {
        let value = e.output(self.nodes[self.nodes.len() - 1]);
        if let Some(at) = e.only_user(value).filter(|&at| e.node(at).op.is(DenseOp::BatchNorm)) {
            self.fold_batch_norm(e, at)?;
            self.nodes.push(at);
            return Some(());
        }
        let follower = Follower::after(e, value)?;
        let (terms, rank) = self.per_channel(e, follower.other(value)?)?;
        let (leads, in_place) = (follower.inputs[0] == value, follower.nodes.len() > 1);
        // With the constant first, it would decide the strides.
        if !leads && (in_place || e.shows_strides(value)) {
            return None;
        }
        let affine: fn(f64) -> [f64; 2] = match follower.op {
            ElementwiseOp::Add => |term| [1.0, term],
            ElementwiseOp::Sub if leads => |term| [1.0, -term],
            ElementwiseOp::Mul => |term| [term, 0.0],
            ElementwiseOp::Div if leads => |term| [1.0 / term, 0.0],
            _ => return None,
        };
        self.fold(terms.into_iter().map(affine), rank..=MAX_RANK)?;
        self.nodes.extend(follower.nodes);
        Some(())
    }

    fn fold_batch_norm(&mut self, e: &Editor, at: At) -> Option<()> {
        let dense::BatchNorm { weight, bias, mean, variance, eps, .. } = e.named_inputs(at)?;
        let channels = self.scales.len();
        let terms = |value| {
            let fits = |terms: &&Tensor| [self.weight.dtype(), self.working_dtype()].contains(&terms.dtype());
            e.get::<&Tensor>(value).filter(fits).filter(|terms| terms.numel() == channels).map(Tensor::to_f64s)
        };
        let terms_or = |value, absent| if e.is_none(value) { Some(vec![absent; channels]) } else { terms(value) };
        let (weight, bias) = (terms_or(weight, 1.0)?, terms_or(bias, 0.0)?);
        let (mean, variance, eps) = (terms(mean)?, terms(variance)?, e.get::<f64>(eps)?);
        let affine = |channel: usize| {
            let scale = weight[channel] / (variance[channel] + eps).sqrt();
            [scale, bias[channel] - mean[channel] * scale]
        };
        let ranks = match self.product {
            Product::Linear => 2..=2,
            Product::Convolution(_) => self.weight.rank()..=MAX_RANK,
            Product::Scale => 2..=MAX_RANK,
        };
        self.fold((0..channels).map(affine), ranks)
    }

    /// Follows each channel by a `[scale, shift]`, unless a term would not be finite.
    fn fold(&mut self, terms: impl Iterator<Item = [f64; 2]>, ranks: RangeInclusive<usize>) -> Option<()> {
        let folded = self.scales.iter().zip(&self.shifts).zip(terms);
        let (scales, shifts): (Vec<_>, Vec<_>) =
            folded.map(|((scale, shift), [by, plus])| (scale * by, shift * by + plus)).unzip();
        let largest = if self.working_dtype() == DType::F64 { f64::MAX } else { f32::MAX.into() };
        if !scales.iter().chain(&shifts).all(|term| term.abs() <= largest) {
            return None;
        }
        self.ranks = *self.ranks.start().max(ranks.start())..=*self.ranks.end().min(ranks.end());
        (self.scales, self.shifts) = (scales, shifts);
        Some(())
    }

    /// A constant's value for each channel, if it varies along no other dimension, and its rank.
    fn per_channel(&self, e: &Editor, constant: ValueId) -> Option<(Vec<f64>, usize)> {
        let channels = self.scales.len();
        if let Some(number) = e.number(constant) {
            return Some((vec![number; channels], 0));
        }
        let terms = e.get::<&Tensor>(constant).filter(|terms| terms.dtype() == self.weight.dtype())?;
        let from_end = match self.product {
            Product::Linear => 1,
            Product::Convolution(_) if terms.rank() <= self.weight.rank() => self.weight.rank() - 1,
            _ => return None,
        };
        let fits = terms.numel() == channels && terms.sizes()[terms.rank().checked_sub(from_end)?] == channels;
        fits.then(|| (terms.to_f64s(), terms.rank()))
    }
}

/// From the inputs of a convolution that follow its bias, if they are valid constants.
fn constant_settings(e: &Editor, inputs: &[ValueId]) -> Option<ConvSettings> {
    let values: Vec<_> = inputs.iter().map(|&input| e.constant(input)).collect::<Option<_>>()?;
    let (&settings, output_padding) = values.split_first_chunk()?;
    ConvSettings::new(settings, output_padding.first().copied()).ok()
}
