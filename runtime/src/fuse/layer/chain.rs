//! Finds what follows a product and can go into its weights, its bias and its epilogue.

use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};

use unjit_cpu::gemm::Activation;
use unjit_graph::ops::{DenseOp, ElementwiseOp, TensorOp};
use unjit_graph::{DType, MAX_RANK, Primitive, ValueId};

use super::{Kind, Layer, Replay, float32};
use crate::fuse::{At, Editor};
use crate::ir::Op;
use crate::ops::dense::ConvSettings;
use crate::{Result, Scalar, Tensor, Value};

/// With fewer outputs than this, a plain product's vectors are fuller than a packed one's.
const FEWEST_PACKED_OUTPUTS: usize = 3;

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
    let Some(mut chain) = Chain::start(e, at) else { return Ok(()) };
    while chain.fold_terms(e).is_some() {}
    let (folded_nodes, mut inputs) = (chain.nodes.len(), vec![e.node(at).inputs[0]]);
    // A sum takes its strides from its first operand, which may be the residual.
    if !e.is_observed(chain.value(e)) {
        inputs.extend(chain.take_residual(e));
    }
    let activation = chain.take_activation(e).unwrap_or_default();
    let Some(replay) = Replay::record(e, &chain.nodes, &inputs) else { return Ok(()) };

    let last = chain.nodes[chain.nodes.len() - 1];
    let Chain { product, weight, scales, shifts, ranks, .. } = chain;
    let scales = scales.iter().any(|&scale| scale != 1.0).then_some(scales);
    let mut details: Vec<u64> = scales.iter().flatten().map(|scale| scale.to_bits().into()).collect();
    let kind = match product {
        Product::Linear => Kind::Linear(e.packed.get(&[&weight], &details, || Ok(OnceLock::new()))?),
        Product::Convolution(settings) => {
            details.extend([settings.groups as u64, settings.output_padding.is_some().into()]);
            Kind::Convolution(settings, e.packed.get(&[&weight], &details, || Ok(OnceLock::new()))?)
        }
        Product::Scale => Kind::Scale(Arc::default()),
    };
    let (bias, has_residual) = (shifts.iter().any(|&shift| shift != 0.0).then_some(shifts), inputs.len() > 1);
    let keeps_strides = e.is_observed(e.output(last));
    let layer =
        Layer { kind, weight, scales, bias, has_residual, activation, ranks, keeps_strides, replay, folded_nodes };
    e.replace(last, Op::Fused(Arc::new(layer)), inputs);
    e.attribute_to(last, at);
    Ok(())
}

enum Product {
    Linear,
    Convolution(Box<ConvSettings>),
    Scale,
}

/// A product, and the nodes after it that have been taken so far.
struct Chain {
    product: Product,
    weight: Tensor,
    scales: Vec<f32>,
    shifts: Vec<f32>,
    ranks: RangeInclusive<usize>,
    nodes: Vec<At>,
}

/// An elementwise op that alone reads a value, with the node that stores its result if it works in place.
struct Step {
    op: ElementwiseOp,
    inputs: Vec<ValueId>,
    nodes: Vec<At>,
}

impl Step {
    fn after(e: &Editor, value: ValueId) -> Option<Step> {
        let at = *e.users(value).iter().min()?;
        let Op::Primitive(Primitive::Elementwise(op)) = e.node(at).op else { return None };
        let step = Step::at(e, op, at);
        (step.reads(e, value) == e.use_count(value)).then_some(step)
    }

    fn at(e: &Editor, op: ElementwiseOp, at: At) -> Step {
        let inputs = e.node(at).inputs.clone();
        let stores =
            |user: &At| matches!(e.node(*user).op, Op::Updated) && e.node(*user).inputs == [inputs[0], e.output(at)];
        Step { op, nodes: std::iter::once(at).chain(e.only_user(e.output(at)).filter(stores)).collect(), inputs }
    }

    fn reads(&self, e: &Editor, value: ValueId) -> usize {
        self.nodes.iter().flat_map(|&at| &e.node(at).inputs).filter(|&&input| input == value).count()
    }

    /// The operand beside `value`, if there are two.
    fn other(&self, value: ValueId) -> Option<ValueId> {
        let [first, second] = self.inputs[..] else { return None };
        (first != second).then_some(if first == value { second } else { first })
    }
}

fn number(e: &Editor, id: ValueId) -> Option<f32> {
    let scalar = match e.constant(id)? {
        Value::Tensor(tensor) if tensor.rank() == 0 => tensor.item().ok()?,
        other => other.as_scalar()?,
    };
    (!matches!(scalar, Scalar::Complex(_) | Scalar::Bool(_)))
        .then(|| scalar.to::<f32>())
        .filter(|number| !number.is_nan())
}

/// A constant float32 tensor or None.
fn optional_terms<'e>(e: &'e Editor, id: ValueId) -> Option<Option<&'e Tensor>> {
    e.constant(id).and_then(|value| if value.is_none() { Some(None) } else { float32(value).map(Some) })
}

impl Chain {
    fn start(e: &Editor, at: At) -> Option<Chain> {
        let (Op::Primitive(Primitive::Dense(op)), inputs) = (&e.node(at).op, &e.node(at).inputs) else { return None };
        let constant = |index: usize| {
            e.constant(inputs[index]).and_then(float32).filter(|x| x.numel() > 0 && !x.repeats_elements())
        };
        let (product, weight, outputs) = match op {
            DenseOp::Linear | DenseOp::MatMul => {
                let weight = constant(1).filter(|weight| weight.rank() == 2)?;
                let weight = if *op == DenseOp::MatMul { weight.transpose(0, 1).ok()? } else { weight.clone() };
                let outputs = Some(weight.sizes()[0]).filter(|&outputs| outputs >= FEWEST_PACKED_OUTPUTS)?;
                (Product::Linear, weight, outputs)
            }
            DenseOp::Convolution | DenseOp::TransposedConvolution => {
                let settings: Vec<_> = inputs[3..].iter().map(|&id| e.constant(id)).collect::<Option<_>>()?;
                let (settings, weight) = (ConvSettings::new(&settings).ok()?, constant(1)?);
                let [_, outputs] = settings.channels(weight.sizes()).ok()?;
                (Product::Convolution(Box::new(settings)), weight.clone(), outputs)
            }
            DenseOp::BatchNorm => {
                let channels = constant(3)?.numel();
                (Product::Scale, e.cx.full(&[channels, 1, 1], 1.0, DType::F32).ok()?, channels)
            }
        };
        let (scales, shifts) = (vec![1.0; outputs], vec![0.0; outputs]);
        let mut chain = Chain { product, weight, scales, shifts, ranks: 1..=MAX_RANK, nodes: vec![at] };
        match op {
            DenseOp::MatMul => {}
            DenseOp::BatchNorm => chain.fold_batch_norm(e, at)?,
            _ => {
                if let Some(bias) = optional_terms(e, inputs[2])? {
                    chain.shifts = e.cx.to_vec(bias).ok().filter(|_| bias.sizes() == [outputs])?;
                }
            }
        }
        Some(chain)
    }

    fn value(&self, e: &Editor) -> ValueId {
        e.output(self.nodes[self.nodes.len() - 1])
    }

    /// Takes a batch norm, or arithmetic with a constant for each channel.
    fn fold_terms(&mut self, e: &Editor) -> Option<()> {
        let value = self.value(e);
        if let Some(at) = e.only_user(value).filter(|&at| e.node(at).op.is(DenseOp::BatchNorm)) {
            self.fold_batch_norm(e, at)?;
            self.nodes.push(at);
            return Some(());
        }
        let step = Step::after(e, value)?;
        let (terms, rank) = self.per_channel(e, step.other(value)?)?;
        let (leads, in_place) = (step.inputs[0] == value, step.nodes.len() > 1);
        // With the constant first, it would decide the strides.
        if !leads && (in_place || e.is_observed(value)) {
            return None;
        }
        let affine: fn(f32) -> [f32; 2] = match step.op {
            ElementwiseOp::Add => |term| [1.0, term],
            ElementwiseOp::Sub if leads => |term| [1.0, -term],
            ElementwiseOp::Mul => |term| [term, 0.0],
            ElementwiseOp::Div if leads => |term| [1.0 / term, 0.0],
            _ => return None,
        };
        self.fold(terms.into_iter().map(affine), rank..=MAX_RANK)?;
        self.nodes.extend(step.nodes);
        Some(())
    }

    fn fold_batch_norm(&mut self, e: &Editor, at: At) -> Option<()> {
        let [_, weight, bias, mean, variance, eps] = e.inputs_of(at, DenseOp::BatchNorm)?;
        let (affine, statistics) = (
            [optional_terms(e, weight)?, optional_terms(e, bias)?],
            [optional_terms(e, mean)??, optional_terms(e, variance)??],
        );
        let terms = e.cx.batch_norm_terms(affine, statistics, e.get(eps)?, DType::F32).ok()?;
        let [scales, shifts] =
            terms.map(|terms| e.cx.to_vec::<f32>(&terms).ok().filter(|terms| terms.len() == self.scales.len()));
        let ranks = match self.product {
            Product::Linear => 2..=2,
            Product::Convolution(_) => self.weight.rank()..=MAX_RANK,
            Product::Scale => 2..=MAX_RANK,
        };
        self.fold(scales?.into_iter().zip(shifts?).map(Into::into), ranks)
    }

    /// Follows each channel by a `[scale, shift]`, unless a term would not be finite.
    fn fold(&mut self, terms: impl Iterator<Item = [f32; 2]>, ranks: RangeInclusive<usize>) -> Option<()> {
        let folded = self.scales.iter().zip(&self.shifts).zip(terms);
        let (scales, shifts): (Vec<_>, Vec<_>) =
            folded.map(|((scale, shift), [by, plus])| (scale * by, shift * by + plus)).unzip();
        let ranks = *self.ranks.start().max(ranks.start())..=*self.ranks.end().min(ranks.end());
        scales
            .iter()
            .chain(&shifts)
            .all(|term| term.is_finite())
            .then(|| (self.scales, self.shifts, self.ranks) = (scales, shifts, ranks))
    }

    /// A constant's value for each channel, if it varies along no other dimension, and its rank.
    fn per_channel(&self, e: &Editor, id: ValueId) -> Option<(Vec<f32>, usize)> {
        let channels = self.scales.len();
        if let Some(number) = number(e, id) {
            return Some((vec![number; channels], 0));
        }
        let terms = float32(e.constant(id)?).filter(|terms| terms.numel() == channels)?;
        let from_end = match self.product {
            Product::Linear => 1,
            Product::Convolution(_) if terms.rank() <= self.weight.rank() => self.weight.rank() - 1,
            _ => return None,
        };
        let fits = terms.sizes()[terms.rank().checked_sub(from_end)?] == channels;
        e.cx.to_vec(terms).ok().filter(|_| fits).map(|values| (values, terms.rank()))
    }

    fn take_residual(&mut self, e: &Editor) -> Option<ValueId> {
        let step = Step::after(e, self.value(e)).filter(|step| step.op == ElementwiseOp::Add)?;
        let residual = step.other(self.value(e))?;
        self.nodes.extend(step.nodes);
        Some(residual)
    }

    fn take_activation(&mut self, e: &Editor) -> Option<Activation> {
        use ElementwiseOp::*;
        let Some(step) = Step::after(e, self.value(e)) else { return self.take_self_gate(e) };
        let bound = |index: usize, absent| {
            if e.constant(step.inputs[index])?.is_none() { Some(absent) } else { number(e, step.inputs[index]) }
        };
        let activation = match step.op {
            Relu => Activation::RELU,
            Hardtanh | Clamp => {
                let (low, high) = (bound(1, f32::NEG_INFINITY)?, bound(2, f32::INFINITY)?);
                (low <= high && (low.is_finite() || high.is_finite())).then_some(Activation::Clamp(low, high))?
            }
            LeakyRelu => Activation::LeakyRelu(number(e, step.inputs[1])?),
            Sigmoid => Activation::Sigmoid,
            Tanh => Activation::Tanh,
            Silu => Activation::Silu,
            Gelu => Activation::Gelu,
            GeluTanh => Activation::GeluTanh,
            Hardsigmoid => Activation::Hardsigmoid,
            Hardswish => Activation::Hardswish,
            _ => return None,
        };
        self.nodes.extend(step.nodes);
        Some(activation)
    }

    /// `x * sigmoid(x)` and `x * hardsigmoid(x)`, as older models spell them.
    fn take_self_gate(&mut self, e: &Editor) -> Option<Activation> {
        let value = self.value(e);
        let gate = *e.users(value).iter().min()?;
        let activation =
            [(ElementwiseOp::Sigmoid, Activation::Silu), (ElementwiseOp::Hardsigmoid, Activation::Hardswish)];
        let (_, activation) = activation.into_iter().find(|(op, _)| e.node(gate).op.is(*op))?;
        let product = e.only_user(e.output(gate)).filter(|&at| e.node(at).op.is(ElementwiseOp::Mul))?;
        let step = Step::at(e, ElementwiseOp::Mul, product);
        if step.other(e.output(gate)) != Some(value) || step.reads(e, value) + 1 != e.use_count(value) {
            return None;
        }
        self.nodes.extend(std::iter::once(gate).chain(step.nodes));
        Some(activation)
    }
}
